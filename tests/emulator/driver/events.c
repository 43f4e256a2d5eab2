/* Events: marks in streams, with the time at which they were reached. */
#include "tests/emulator/driver/capture.h"

#include "base/clock.h"

enum { EVENT_FLAGS = 0x7, NS_PER_MILLISECOND = 1000000 };

typedef struct {
    gyre_emu_object_t object;
    unsigned flags;
    gyre_emu_mark_t mark; /* zero until it is recorded */
    bool captured;
    uint64_t time_ns;
} event_t;

static CUresult find(CUevent handle, event_t **event)
{
    *event = gyre_emu_object_find(GYRE_EMU_EVENT, handle);
    return *event ? gyre_emu_context_health((*event)->object.context) : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult watch(CUevent handle, event_t **event)
{
    GYRE_EMU_TRY(find(handle, event));
    return (*event)->captured ? CUDA_ERROR_CAPTURED_EVENT : gyre_emu_capture_check_thread();
}

GYRE_EMU_API cuEventCreate(CUevent *handle, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(handle && flags <= EVENT_FLAGS);
    event_t *event = gyre_emu_object_new(GYRE_EMU_EVENT, sizeof *event, gyre_emu_current());
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    event->flags = flags;
    *handle = event->object.handle;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuEventDestroy_v2(CUevent event)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return gyre_emu_object_destroy(GYRE_EMU_EVENT, event);
}
GYRE_EMU_ALIAS(cuEventDestroy, cuEventDestroy_v2);

static CUresult stamp(gyre_emu_task_t *task)
{
    pthread_mutex_lock(&gyre_emu_lock);
    event_t *event = gyre_emu_object_find(GYRE_EMU_EVENT, *(const CUevent *)task->payload);
    if (event && event->mark.number == task->number)
        event->time_ns = gyre_clock_ns();
    pthread_mutex_unlock(&gyre_emu_lock);
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuEventRecord(CUevent handle, CUstream stream_handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    event_t *event;
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(find(handle, &event));
    GYRE_EMU_TRY(gyre_emu_stream_use(stream_handle, &stream));
    if (event->object.context != stream->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    GYRE_EMU_TRY(gyre_emu_submit(stream, gyre_emu_task_new(stamp, &handle, sizeof(CUevent), 0)));
    event->mark = gyre_emu_mark(stream);
    event->captured = stream->capture.status;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuCtxRecordEvent(CUcontext context, CUevent handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    event_t *event;
    GYRE_EMU_TRY(find(handle, &event));
    if (event->object.context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    GYRE_EMU_TRY(gyre_emu_capture_check_context(context));
    event->mark = gyre_emu_mark_all(context);
    event->captured = false;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    return flags ? CUDA_ERROR_NOT_SUPPORTED : cuEventRecord(event, stream);
}

GYRE_EMU_API cuEventQuery(CUevent handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    event_t *event;
    GYRE_EMU_TRY(watch(handle, &event));
    return gyre_emu_poll(event->mark);
}

GYRE_EMU_API cuEventSynchronize(CUevent handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    event_t *event;
    GYRE_EMU_TRY(watch(handle, &event));
    CUcontext context = event->object.context;
    gyre_emu_await(event->mark);
    return context->fault;
}

static CUresult time_of(CUevent handle, uint64_t *time_ns)
{
    event_t *event;
    GYRE_EMU_TRY(watch(handle, &event));
    if (!event->mark.stream || (event->flags & CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_HANDLE;
    *time_ns = event->time_ns;
    return gyre_emu_passed(event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

GYRE_EMU_API cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(milliseconds);
    uint64_t start_ns, end_ns;
    GYRE_EMU_TRY(time_of(start, &start_ns));
    GYRE_EMU_TRY(time_of(end, &end_ns));
    *milliseconds = (float)(int64_t)(end_ns - start_ns) / NS_PER_MILLISECOND;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuEventElapsedTime_v2, cuEventElapsedTime);

GYRE_EMU_API cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(flags == 0);
    event_t *event;
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(find(handle, &event));
    GYRE_EMU_TRY(gyre_emu_stream_use(stream_handle, &stream));
    if (event->captured) /* a capture here cannot spread to a second stream */
        return event->mark.stream == stream->object.handle ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
    GYRE_EMU_TRY(gyre_emu_capture_check_stream(stream));
    gyre_emu_task_t *task = gyre_emu_task_new(NULL, NULL, 0, 0);
    if (task)
        task->after = event->mark;
    return gyre_emu_submit(stream, task);
}
