/* Does CUDA IPC really work? Each rank maps the memory of every other rank of its node, and reads a mark from it. */
#include "contrib/info/checks.h"

#include <stdlib.h>
#include <string.h>

enum { PROBE_BYTES = 2 << 20 }; /* smaller allocations share a block, and so a handle */

typedef struct {
    bool offered;
    int mark;
    CUuuid uuid;
    CUipcMemHandle handle;
} offer_t;

/* From harmless to worst. */
typedef enum { MAPPED, NO_PEER_ACCESS, HIDDEN, REFUSED, WRONG_DATA } verdict_t;

static CUresult make_offer(const gyre_info_job_t *job, CUdeviceptr *memory, offer_t *offer)
{
    offer->mark = ~job->rank;
    offer->uuid = job->uuid;
    CUresult result = gyre_cuda.cuMemAlloc(memory, PROBE_BYTES);
    if (result == CUDA_SUCCESS)
        result = gyre_cuda.cuMemcpyHtoD(*memory, &offer->mark, sizeof offer->mark);
    if (result == CUDA_SUCCESS)
        result = gyre_cuda.cuCtxSynchronize();
    return result == CUDA_SUCCESS ? gyre_cuda.cuIpcGetMemHandle(&offer->handle, *memory) : result;
}

static verdict_t explain_refusal(const gyre_info_job_t *job, const CUuuid *wanted)
{
    for (int ordinal = 0; ordinal < job->gpu_count; ordinal++) {
        CUdevice gpu = 0;
        CUuuid uuid;
        int can = 1;
        if (gyre_cuda.cuDeviceGet(&gpu, ordinal) != CUDA_SUCCESS ||
            gyre_cuda.cuDeviceGetUuid(&uuid, gpu) != CUDA_SUCCESS || memcmp(&uuid, wanted, sizeof uuid) != 0)
            continue;
        if (gpu != job->gpu)
            gyre_cuda.cuDeviceCanAccessPeer(&can, job->gpu, gpu);
        return can ? REFUSED : NO_PEER_ACCESS;
    }
    return HIDDEN;
}

static verdict_t try_offer(const gyre_info_job_t *job, const offer_t *offer, CUresult *result)
{
    CUdeviceptr mapping = 0;
    int mark = 0;
    *result = gyre_cuda.cuIpcOpenMemHandle(&mapping, offer->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (*result != CUDA_SUCCESS)
        return explain_refusal(job, &offer->uuid);
    *result = gyre_cuda.cuMemcpyDtoH(&mark, mapping, sizeof mark);
    gyre_cuda.cuIpcCloseMemHandle(mapping);
    if (*result != CUDA_SUCCESS)
        return REFUSED;
    return mark == offer->mark ? MAPPED : WRONG_DATA;
}

static void tell(verdict_t verdict, CUresult result)
{
    switch (verdict) {
    case MAPPED:
        gyre_info_find(GYRE_INFO_OK, "IPC", "the ranks of a node read each other's GPU memory");
        break;
    case NO_PEER_ACCESS:
        gyre_info_find(GYRE_INFO_NOTE, "IPC",
                       "some GPUs have no peer access to each other, and gyre routes around that\n"
                       "gyre-topo shows the links.");
        break;
    case HIDDEN:
        gyre_info_find(GYRE_INFO_FAILURE, "IPC",
                       "the other ranks' GPUs are hidden and cannot be mapped (%s), so data goes through the host\n"
                       "Let each rank see all of the job's GPUs on its node. With Slurm, add\n"
                       "--gres-flags=allow-task-sharing, or use --gpus-per-node with --gpu-bind=none.",
                       gyre_driver_error(result));
        break;
    case REFUSED:
        gyre_info_find(GYRE_INFO_FAILURE, "IPC",
                       "GPU memory cannot be shared between ranks (%s), so data goes through the host\n"
                       "Run a node's ranks as one user in one container, or share the host's IPC and PID namespaces.",
                       gyre_driver_error(result));
        break;
    case WRONG_DATA:
        gyre_info_find(GYRE_INFO_FAILURE, "IPC",
                       "another rank's GPU memory reads wrong\n"
                       "Turn off PCIe ACS or the IOMMU on this node. Until then, set coll_gyre_p2p=0.");
        break;
    }
}

static void try_offers(const gyre_info_job_t *job, const offer_t *offers)
{
    verdict_t worst = MAPPED;
    CUresult worst_result = CUDA_SUCCESS;
    bool tried = false;
    for (int rank = 0; rank < job->node_size; rank++) {
        if (rank == job->node_rank || !offers[rank].offered)
            continue;
        CUresult result = CUDA_SUCCESS;
        verdict_t verdict = try_offer(job, &offers[rank], &result);
        tried = true;
        if (verdict > worst) {
            worst = verdict;
            worst_result = result;
        }
    }
    if (tried)
        tell(worst, worst_result);
}

void gyre_info_check_ipc(const gyre_info_job_t *job)
{
    if (job->node_size == 1) {
        if (job->has_gpu)
            gyre_info_find(GYRE_INFO_NOTE, "IPC", "not tested: start two or more ranks on a node");
        return;
    }
    CUdeviceptr memory = 0;
    offer_t *offers = gyre_info_allocate(job->node_size, sizeof *offers), *own = &offers[job->node_rank];
    if (job->has_gpu) {
        CUresult result = make_offer(job, &memory, own);
        own->offered = result == CUDA_SUCCESS;
        if (!own->offered)
            tell(REFUSED, result);
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, offers, sizeof *offers, MPI_BYTE, job->node);
    if (own->offered)
        try_offers(job, offers);
    MPI_Barrier(job->node);
    if (memory)
        gyre_cuda.cuMemFree(memory);
    free(offers);
}
