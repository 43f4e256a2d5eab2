/* An event behind each default stream's last copy. */
#include "kernels/memcpy.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/hooks.h"

enum { NO_EVENT = GYRE_COPY_EVENTS }; /* the bit for a copy that only the legacy stream can tell about */

static atomic_bool lost_track;

/* The first is the legacy stream's. Threads get one each, for as long as they last. */
static unsigned event_of_thread(void)
{
    static atomic_uint threads;
    static _Thread_local unsigned own;
    return own ? own : (own = threads < NO_EVENT ? gyre_min(++threads, NO_EVENT) : NO_EVENT);
}

void gyre_memcpy_note(bool per_thread)
{
    gyre_device_t *device = gyre_settings.stream_order ? gyre_device_find(gyre_pointer_current_context(), NULL) : NULL;
    if (!device) {
        lost_track = true;
        return;
    }
    unsigned index = per_thread ? event_of_thread() : 0;
    GYRE_LOCK(&device->memcpy_lock);
    CUevent *event = &device->copied[index];
    if (index == NO_EVENT || (!*event && gyre_cuda.cuEventCreate(event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) ||
        gyre_cuda.cuEventRecord(*event, per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY) != CUDA_SUCCESS)
        index = NO_EVENT;
    device->copying |= 1U << index;
}

/* An error fails a message, so it must be the context's and not just this call's. */
static CUresult query(const gyre_device_t *device, int index)
{
    CUresult result = CUDA_ERROR_UNKNOWN;
    for (int tries = 0; tries < 2 && result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY; tries++)
        result = index == NO_EVENT ? gyre_legacy_stream_query() : gyre_cuda.cuEventQuery(device->copied[index]);
    return result;
}

static gyre_status_t check(CUresult result)
{
    return result == CUDA_ERROR_NOT_READY
               ? GYRE_PENDING
               : gyre_cuda_check(result, GYRE_LOG_WARNING,
                                 "waiting for the program's earlier work on the default stream");
}

/* A reset ends a context's copies. After a fault they stay incomplete, for every message that waits. */
static gyre_status_t poll_device(gyre_device_t *device, unsigned also)
{
    gyre_visit_t visit;
    bool live = false;
    if (!(device->copying | also))
        return GYRE_OK;
    CUresult result = gyre_pointer_query_live((uintptr_t)device->flags, device->flags_id, &live);
    if (result != CUDA_SUCCESS)
        return check(result);
    if (!live) {
        device->copying = 0;
        return GYRE_OK;
    }
    if (gyre_context_enter(device->context, &visit) != GYRE_OK)
        return GYRE_ERR_CUDA;
    pthread_mutex_lock(&device->memcpy_lock);
    for (unsigned left = device->copying | also; left && result == CUDA_SUCCESS; left &= left - 1) {
        int index = __builtin_ctz(left);
        result = query(device, index);
        if (result == CUDA_SUCCESS)
            device->copying &= ~(1U << index);
    }
    pthread_mutex_unlock(&device->memcpy_lock);
    gyre_context_leave(&visit);
    return check(result);
}

/* A copy in one context may write another's memory. */
gyre_status_t gyre_memcpy_poll(gyre_device_t *device)
{
    bool blind = gyre_settings.stream_order && (lost_track || !gyre_hooks_are_placed());
    gyre_status_t status = GYRE_OK;
    for (gyre_device_t *next = gyre_device_newest(); next && status == GYRE_OK; next = next->next)
        status = poll_device(next, (unsigned)(blind && next == device) << NO_EVENT);
    return status;
}
