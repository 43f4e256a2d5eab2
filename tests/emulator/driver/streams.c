/* Create streams, wait for them, and run host functions on them. */
#include "tests/emulator/driver/capture.h"

static CUresult create(CUstream *handle, unsigned flags, int priority)
{
    GYRE_EMU_REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
    gyre_emu_await_kernels(gyre_emu_current()); /* as the real driver does now and then */
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_new(gyre_emu_current(), GYRE_EMU_CREATED, &stream));
    stream->flags = flags;
    stream->priority = priority > 0 ? 0 : priority < GYRE_EMU_GREATEST_PRIORITY ? GYRE_EMU_GREATEST_PRIORITY : priority;
    *handle = stream->object.handle;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuStreamCreate(CUstream *stream, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    return create(stream, flags, 0);
}

GYRE_EMU_API cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    return create(stream, flags, priority);
}

GYRE_EMU_API cuStreamDestroy_v2(CUstream stream)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return gyre_emu_object_destroy(GYRE_EMU_STREAM, stream);
}
GYRE_EMU_ALIAS(cuStreamDestroy, cuStreamDestroy_v2);

GYRE_EMU_API cuStreamGetFlags(CUstream handle, unsigned *flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(flags);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, &stream));
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuStreamGetPriority(CUstream handle, int *priority)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(priority);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, &stream));
    *priority = stream->priority;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(context);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_find(handle, &stream));
    *context = stream->object.context;
    return CUDA_SUCCESS;
}

static CUresult watch(CUstream handle, gyre_emu_stream_t **stream)
{
    GYRE_EMU_TRY(gyre_emu_stream_use(handle, stream));
    GYRE_EMU_TRY(gyre_emu_capture_check_stream(*stream));
    return gyre_emu_capture_check_thread();
}

GYRE_EMU_API cuStreamQuery(CUstream handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(watch(handle, &stream));
    return gyre_emu_poll(gyre_emu_mark(stream));
}

GYRE_EMU_API cuStreamSynchronize(CUstream handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(watch(handle, &stream));
    CUcontext context = stream->object.context;
    gyre_emu_await(gyre_emu_mark(stream));
    return context->fault;
}

typedef void (*callback_t)(CUstream stream, CUresult status, void *argument);

typedef struct {
    CUhostFn function;
    callback_t callback;
    CUstream stream;
    void *argument;
} host_call_t;

static CUresult call_host(gyre_emu_task_t *task)
{
    const host_call_t *call = (const host_call_t *)task->payload;
    gyre_emu_in_callback = true;
    if (call->function)
        call->function(call->argument);
    else
        call->callback(call->stream, CUDA_SUCCESS, call->argument);
    gyre_emu_in_callback = false;
    return CUDA_SUCCESS;
}

static CUresult submit_call(host_call_t call)
{
    GYRE_EMU_REQUIRE(call.function || call.callback);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_use(call.stream, &stream));
    return gyre_emu_submit(stream, gyre_emu_task_new(call_host, &call, sizeof call, 0));
}

GYRE_EMU_API cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return submit_call((host_call_t){.function = function, .stream = stream, .argument = argument});
}

GYRE_EMU_API cuStreamAddCallback(CUstream stream, callback_t callback, void *argument, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(flags == 0);
    return submit_call((host_call_t){.callback = callback, .stream = stream, .argument = argument});
}
