/* Stream memory operations, and CUDA's user objects. */
#include "kernels/stream.h"

#include "base/log.h"
#include "base/settings.h"

#include <stdatomic.h>
#include <stdlib.h>

static gyre_status_t check(CUresult result)
{
    return gyre_cuda_check(result, GYRE_LOG_WARNING, "enqueuing a call");
}

bool gyre_stream_may_launch(gyre_device_t *device)
{
    return device && gyre_settings.native && gyre_settings.driver != GYRE_DRIVER_STEPPED &&
           gyre_device_arm(device) == GYRE_OK;
}

gyre_status_t gyre_stream_exchange(CUstream stream, const _Atomic uint64_t *word, uint64_t awaited, uint64_t written)
{
    CUstreamBatchMemOpParams operations[] = {
        {CU_STREAM_MEM_OP_WAIT_VALUE_64, (uintptr_t)word, awaited, CU_STREAM_WAIT_VALUE_EQ, {0}},
        {CU_STREAM_MEM_OP_WRITE_VALUE_64, (uintptr_t)word, written, 0, {0}}};
    return check(gyre_cuda.cuStreamBatchMemOp(stream, 2, operations, 0));
}

gyre_status_t gyre_stream_await(CUstream stream, const _Atomic uint64_t *word, uint64_t awaited)
{
    CUstreamBatchMemOpParams operation = {
        CU_STREAM_MEM_OP_WAIT_VALUE_64, (uintptr_t)word, awaited, CU_STREAM_WAIT_VALUE_EQ, {0}};
    return check(gyre_cuda.cuStreamBatchMemOp(stream, 1, &operation, 0));
}

gyre_status_t gyre_stream_write(CUstream stream, const _Atomic uint64_t *word, uint64_t written)
{
    CUstreamBatchMemOpParams operation = {CU_STREAM_MEM_OP_WRITE_VALUE_64, (uintptr_t)word, written, 0, {0}};
    return check(gyre_cuda.cuStreamBatchMemOp(stream, 1, &operation, 0));
}

gyre_status_t gyre_stream_graph(CUstream stream, CUgraph *graph)
{
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = gyre_cuda.cuStreamGetCaptureInfo(stream, &status, NULL, graph, NULL, NULL);
    if (result != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *graph = NULL;
    return check(status == CU_STREAM_CAPTURE_STATUS_INVALIDATED ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : result);
}

gyre_captured_t gyre_stream_last_node(CUstream stream)
{
    int status = CU_STREAM_CAPTURE_STATUS_NONE;
    uint64_t id = 0;
    const CUgraphNode *nodes = NULL;
    size_t count = 0;
    bool is_one = gyre_cuda.cuStreamGetCaptureInfo(stream, &status, &id, NULL, &nodes, &count) == CUDA_SUCCESS &&
                  status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1;
    return is_one ? (gyre_captured_t){id, nodes[0]} : (gyre_captured_t){0};
}

/* A graph may outlive MPI and the component, but not this library. */
struct gyre_hold {
    atomic_int references;
};

static void let_go(void *object)
{
    gyre_hold_t *hold = object;
    if (hold && --hold->references == 0)
        free(hold);
}

gyre_status_t gyre_hold_for(CUgraph graph, gyre_hold_t **hold)
{
    if (!*hold && (*hold = malloc(sizeof **hold)))
        atomic_init(&(*hold)->references, 1);
    if (!*hold)
        return GYRE_ERR_MEMORY;
    CUuserObject object = NULL;
    CUresult result = gyre_cuda.cuUserObjectCreate(&object, *hold, let_go, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (result != CUDA_SUCCESS)
        return check(result);
    (*hold)->references++;
    return check(gyre_cuda.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
}

bool gyre_hold_lasts(const gyre_hold_t *hold)
{
    return hold && hold->references > 1;
}

void gyre_hold_release(gyre_hold_t *hold)
{
    let_go(hold);
}
