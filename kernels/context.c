/* Enter and leave contexts, and order a call after the legacy default stream. */
#include "kernels/context.h"

#include "base/log.h"
#include "kernels/hooks.h"

gyre_status_t gyre_cuda_check(CUresult result, int level, const char *doing)
{
    if (result == CUDA_SUCCESS)
        return GYRE_OK;
    gyre_log(level, "CUDA failed with %s while %s", gyre_driver_error(result), doing);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? GYRE_ERR_MEMORY : GYRE_ERR_CUDA;
}

gyre_status_t gyre_context_enter(CUcontext context, gyre_visit_t *visit)
{
    CUcontext current = NULL;
    visit->pushed = gyre_cuda.cuCtxGetCurrent(&current) != CUDA_SUCCESS || current != context;
    if (visit->pushed &&
        gyre_cuda_check(gyre_cuda.cuCtxPushCurrent(context), GYRE_LOG_WARNING, "entering a buffer's context"))
        return GYRE_ERR_CUDA;
    gyre_hooks_bypass++;
    visit->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    visit->relaxed = gyre_cuda.cuThreadExchangeStreamCaptureMode(&visit->capture_mode) == CUDA_SUCCESS;
    return GYRE_OK;
}

void gyre_context_leave(gyre_visit_t *visit)
{
    CUcontext context = NULL;
    gyre_hooks_bypass--;
    if (visit->relaxed)
        gyre_cuda.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    if (visit->pushed)
        gyre_cuda_check(gyre_cuda.cuCtxPopCurrent(&context), GYRE_LOG_WARNING, "leaving a buffer's context");
}

CUresult gyre_legacy_stream_query(void)
{
    /* While a blocking stream is captured, touching the legacy stream would ruin the capture. */
    int capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = gyre_cuda.cuStreamIsCapturing(CU_STREAM_LEGACY, &capture);
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ? CUDA_SUCCESS : gyre_cuda.cuStreamQuery(CU_STREAM_LEGACY);
}

static CUresult mark(gyre_order_t *order)
{
    CUresult result = gyre_legacy_stream_query();
    if (result != CUDA_ERROR_NOT_READY)
        return result;
    order->pending = true;
    CUevent event = NULL;
    if (gyre_cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return CUDA_SUCCESS;
    if (gyre_cuda.cuEventRecord(event, CU_STREAM_LEGACY) == CUDA_SUCCESS)
        order->event = event;
    else
        gyre_cuda.cuEventDestroy(event);
    return CUDA_SUCCESS;
}

gyre_status_t gyre_order_mark(CUcontext context, gyre_order_t *order)
{
    *order = (gyre_order_t){.context = context};
    gyre_visit_t visit;
    if (gyre_context_enter(context, &visit) != GYRE_OK)
        return GYRE_ERR_CUDA;
    CUresult result = mark(order);
    gyre_context_leave(&visit);
    return gyre_cuda_check(result, GYRE_LOG_WARNING, "looking for the program's earlier work on the default stream");
}

gyre_status_t gyre_order_poll(gyre_order_t *order)
{
    if (!order->pending)
        return GYRE_OK;
    gyre_visit_t visit;
    if (gyre_context_enter(order->context, &visit) != GYRE_OK) {
        order->pending = false;
        return GYRE_ERR_CUDA;
    }
    CUresult result = order->event ? gyre_cuda.cuEventQuery(order->event) : gyre_legacy_stream_query();
    order->pending = result == CUDA_ERROR_NOT_READY;
    if (order->event && !order->pending)
        gyre_cuda.cuEventDestroy(order->event);
    gyre_context_leave(&visit);
    if (order->pending)
        return GYRE_PENDING;
    return gyre_cuda_check(result, GYRE_LOG_WARNING, "waiting for the program's earlier work on the default stream");
}
