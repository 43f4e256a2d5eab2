/* Default streams and stream capture. */
#include "tests/emulator/driver/capture.h"

#include "tests/emulator/driver/graphs.h"

_Thread_local bool gyre_emu_per_thread_default;

static _Thread_local int thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static uint64_t captures;

static CUresult find_default(gyre_emu_stream_role_t role, gyre_emu_stream_t **stream)
{
    CUcontext context = gyre_emu_current();
    GYRE_EMU_TRY(gyre_emu_context_health(context));
    for (gyre_emu_stream_t *known = gyre_emu_streams; known; known = known->next) {
        if (known->object.context == context && known->role == role && !known->destroyed &&
            (role == GYRE_EMU_LEGACY || pthread_equal(known->creator, pthread_self()))) {
            *stream = known;
            return CUDA_SUCCESS;
        }
    }
    return gyre_emu_stream_new(context, role, stream);
}

CUresult gyre_emu_stream_find(CUstream handle, gyre_emu_stream_t **stream)
{
    if (handle == CU_STREAM_PER_THREAD || (!handle && gyre_emu_per_thread_default))
        return find_default(GYRE_EMU_PER_THREAD, stream);
    if (handle == CU_STREAM_LEGACY || !handle)
        return find_default(GYRE_EMU_LEGACY, stream);
    *stream = gyre_emu_object_find(GYRE_EMU_STREAM, handle);
    return *stream ? gyre_emu_context_health((*stream)->object.context) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult gyre_emu_capture_check_stream(gyre_emu_stream_t *stream)
{
    if (!stream->capture.status)
        return CUDA_SUCCESS;
    stream->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult gyre_emu_capture_check_context(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    for (gyre_emu_stream_t *stream = gyre_emu_streams; stream; stream = stream->next)
        if (stream->object.context == context && gyre_emu_capture_check_stream(stream))
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return result;
}

static bool binds_this_thread(const gyre_emu_stream_t *stream)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED || stream->capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    return pthread_equal(stream->capture.thread, pthread_self()) ||
           (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && stream->capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult gyre_emu_capture_check_thread(void)
{
    CUresult result = CUDA_SUCCESS;
    for (gyre_emu_stream_t *stream = gyre_emu_streams; stream; stream = stream->next)
        if (binds_this_thread(stream) && gyre_emu_capture_check_stream(stream))
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return result;
}

/* The legacy stream cannot be used while a stream that it would wait for is capturing. */
static CUresult check_legacy(const gyre_emu_stream_t *used, bool spoil)
{
    CUresult result = CUDA_SUCCESS;
    for (gyre_emu_stream_t *stream = gyre_emu_streams; used->role == GYRE_EMU_LEGACY && stream; stream = stream->next) {
        if (stream->object.context == used->object.context && stream->capture.status &&
            gyre_emu_stream_blocks(stream)) {
            result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
            if (spoil)
                stream->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        }
    }
    return result;
}

CUresult gyre_emu_stream_use(CUstream handle, gyre_emu_stream_t **stream)
{
    gyre_emu_await_stalls();
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, stream));
    if ((*stream)->capture.status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return check_legacy(*stream, true);
}

static bool is_mode(int mode)
{
    return mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

GYRE_EMU_API cuThreadExchangeStreamCaptureMode(int *mode)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(mode && is_mode(*mode));
    int before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuStreamBeginCapture_v2(CUstream handle, int mode)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(is_mode(mode));
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, &stream));
    if (stream->role == GYRE_EMU_LEGACY)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture.status)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture.status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture.mode = mode;
    stream->capture.id = ++captures;
    stream->capture.thread = pthread_self();
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuStreamBeginCapture, cuStreamBeginCapture_v2);

GYRE_EMU_API cuStreamIsCapturing(CUstream handle, int *status)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(status);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, &stream));
    GYRE_EMU_TRY(check_legacy(stream, false));
    *status = stream->capture.status;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuStreamGetCaptureInfo_v2(CUstream handle, int *status, uint64_t *id, CUgraph *graph,
                                       const CUgraphNode **last, size_t *count)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(status);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, &stream));
    GYRE_EMU_TRY(check_legacy(stream, false));
    *status = stream->capture.status;
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    stream->capture.last = gyre_emu_last_captured(stream);
    if (id)
        *id = stream->capture.id;
    if (graph)
        *graph = stream->object.handle;
    if (last)
        *last = &stream->capture.last;
    if (count)
        *count = stream->capture.last != NULL;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, &stream));
    if (!stream->capture.status)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(stream->capture.thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    if (graph)
        *graph = NULL;
    CUresult result = stream->capture.status == CU_STREAM_CAPTURE_STATUS_INVALIDATED
                          ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                          : gyre_emu_graph_new(stream->object.context, &stream->capture.tasks, graph);
    gyre_emu_tasks_clear(&stream->capture.tasks);
    stream->capture.status = CU_STREAM_CAPTURE_STATUS_NONE;
    return result;
}
