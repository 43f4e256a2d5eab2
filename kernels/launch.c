/* Choose how a kernel gets into the stream, and how it says that it is complete.
 *
 * In a small grid every block fences and counts itself, and the last writes the sequence number. A large one leaves
 * that to a trailer, a kernel of one block that starts when the grid has ended, which is cheaper than so many fences.
 */
#include "kernels/launch.h"

#include "base/log.h"
#include "kernels/graphs.h"

/* Blocks from which a trailer pays: in a graph it costs 0.5 us, and as a launch of its own 4 us of the host's time. */
enum { TRAILED_IN_A_GRAPH = 64, TRAILED_ALONE = 1024 };

/* Returns whether the launch leaves its sequence number to a trailer. */
static bool arrange(const gyre_device_t *device, const gyre_launch_t *launch, uint64_t seq, size_t trailed_from)
{
    gyre_grid_t grid = launch->grid;
    bool trailed = launch->kernel < GYRE_KERNEL_TRAILER && (size_t)grid.x * grid.y * grid.z >= trailed_from;
    *launch->parameter = trailed ? (gyre_finish_t){0} : gyre_device_finish(device, seq);
    return trailed;
}

/* A graph starts 3 us sooner than a plain launch. That counts only in an idle stream, and there no kernel is left to
 * write the flag. CUDA_ERROR_NOT_SUPPORTED if it takes a plain launch. */
static CUresult launch_as_graph(gyre_device_t *device, const gyre_launch_t *launch)
{
    if (gyre_seq_finished(device) < device->launched)
        return CUDA_ERROR_NOT_SUPPORTED;
    CUgraphExec graph = gyre_graph_find(device, launch, arrange(device, launch, GYRE_LAST_GRAPH, TRAILED_IN_A_GRAPH));
    if (!graph)
        return CUDA_ERROR_NOT_SUPPORTED;
    atomic_store_explicit(&device->flags->finished, device->launched, memory_order_seq_cst);
    device->graph_seq = device->launched + 1;
    CUresult result = gyre_cuda.cuGraphLaunch(graph, device->stream);
    /* A graph is copied to the GPU when it first runs. */
    return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_ERROR_NOT_SUPPORTED : result;
}

static CUresult launch_in(CUstream stream, const gyre_device_t *device, const gyre_launch_t *launch)
{
    return gyre_cuda.cuLaunchKernel(device->kernels[launch->kernel], launch->grid.x, launch->grid.y, launch->grid.z,
                                    GYRE_THREADS, 1, 1, 0, stream, (void *[]){launch->parameter}, NULL);
}

static CUresult launch_plainly(gyre_device_t *device, const gyre_launch_t *launch, gyre_launched_t *launched)
{
    bool trailed = arrange(device, launch, device->launched + 1, TRAILED_ALONE);
    CUresult result = launch_in(device->stream, device, launch);
    if (result != CUDA_SUCCESS || !trailed)
        return result;
    launched->unsequenced = true;
    gyre_finish_t finish = gyre_device_finish(device, device->launched + 1);
    gyre_launch_t trailer = gyre_trailer(&finish);
    return launch_in(device->stream, device, &trailer);
}

/* After a failure, what has no sequence number must not outlive its call. A stream names its own context. */
static gyre_status_t settle(gyre_device_t *device, gyre_launched_t *launched, gyre_status_t status)
{
    if (status != GYRE_OK && launched->unsequenced) {
        gyre_cuda.cuStreamSynchronize(device->stream);
        launched->unsequenced = false;
    }
    return status;
}

gyre_status_t gyre_launch(gyre_device_t *device, const gyre_launch_t *launch, gyre_launched_t *launched)
{
    if (launched->foreign) {
        *launch->parameter = (gyre_finish_t){0};
        return gyre_cuda_check(launch_in(launched->foreign, device, launch), GYRE_LOG_WARNING, "enqueuing a call");
    }
    gyre_visit_t visit;
    if (gyre_context_enter(device->context, &visit) != GYRE_OK)
        return settle(device, launched, GYRE_ERR_CUDA);
    pthread_mutex_lock(&device->launch_lock);
    CUresult result = launch_as_graph(device, launch);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        result = launch_plainly(device, launch, launched);
    if (result == CUDA_SUCCESS)
        *launched = (gyre_launched_t){.seq = ++device->launched};
    pthread_mutex_unlock(&device->launch_lock);
    gyre_context_leave(&visit);
    return settle(device, launched, gyre_cuda_check(result, GYRE_LOG_WARNING, "launching a kernel"));
}

gyre_status_t gyre_launch_copy(gyre_device_t *device, uint64_t to, uint64_t from, size_t bytes,
                               gyre_launched_t *launched)
{
    gyre_visit_t visit;
    if (gyre_context_enter(device->context, &visit) != GYRE_OK)
        return settle(device, launched, GYRE_ERR_CUDA);
    CUresult result = gyre_cuda.cuMemcpyAsync(to, from, bytes, device->stream);
    launched->unsequenced |= result == CUDA_SUCCESS;
    gyre_context_leave(&visit);
    return settle(device, launched, gyre_cuda_check(result, GYRE_LOG_WARNING, "starting a copy"));
}

gyre_status_t gyre_seq_test(gyre_device_t *device, uint64_t seq)
{
    if (gyre_seq_finished(device) >= seq)
        return GYRE_OK;
    gyre_visit_t visit;
    gyre_status_t entered = gyre_context_enter(device->context, &visit);
    if (entered != GYRE_OK && gyre_context_enter(device->context, &visit) != GYRE_OK)
        return GYRE_ERR_CUDA;
    CUresult result = gyre_cuda.cuStreamQuery(device->stream);
    /* A stream that has failed stays failed. If a second look says otherwise, its kernels may still be running. */
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        result = gyre_cuda.cuStreamQuery(device->stream);
    gyre_context_leave(&visit);
    bool failed = result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
    return failed ? gyre_cuda_check(result, GYRE_LOG_WARNING, "running a kernel") : GYRE_PENDING;
}
