/* The driver, the GPUs, who shares them, and MPS. */
#include "contrib/info/checks.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 128 };

static int attribute(const gyre_info_job_t *job, int which)
{
    int value = 0;
    return gyre_cuda.cuDeviceGetAttribute(&value, which, job->gpu) == CUDA_SUCCESS ? value : 0;
}

static bool check_driver(void)
{
    int version = 0;
    if (!gyre_driver_open()) {
        gyre_info_find(GYRE_INFO_FAILURE, "driver",
                       "libcuda.so.1 cannot be loaded\n"
                       "Run on a GPU node. A container needs the host's driver: docker --gpus all, apptainer --nv.");
        return false;
    }
    gyre_cuda.cuDriverGetVersion(&version);
    CUresult result = gyre_cuda.cuInit(0);
    if (result != CUDA_SUCCESS) {
        const char *visible = getenv("CUDA_VISIBLE_DEVICES");
        gyre_info_find(GYRE_INFO_FAILURE, "driver",
                       "CUDA does not start: %s\n"
                       "See whether nvidia-smi works, and whether the job asked for GPUs. CUDA_VISIBLE_DEVICES is %s.",
                       gyre_driver_error(result),
                       !visible   ? "not set"
                       : *visible ? visible
                                  : "empty");
        return false;
    }
    gyre_info_find(GYRE_INFO_OK, "driver", "CUDA %d.%d", version / 1000, version % 1000 / 10);
    return true;
}

/* As most programs do, each rank takes the GPU of its number on the node. */
static CUresult take_gpu(gyre_info_job_t *job)
{
    CUcontext context = NULL;
    CUresult result = gyre_cuda.cuDeviceGetCount(&job->gpu_count);
    if (result == CUDA_SUCCESS)
        result = gyre_cuda.cuDeviceGet(&job->gpu, job->gpu_count ? job->node_rank % job->gpu_count : 0);
    if (result == CUDA_SUCCESS)
        result = gyre_cuda.cuDeviceGetUuid(&job->uuid, job->gpu);
    if (result == CUDA_SUCCESS)
        result = gyre_cuda.cuDevicePrimaryCtxRetain(&context, job->gpu);
    return result == CUDA_SUCCESS ? gyre_cuda.cuCtxSetCurrent(context) : result;
}

void gyre_info_check_gpus(gyre_info_job_t *job)
{
    if (!check_driver())
        return;
    CUresult result = take_gpu(job);
    job->has_gpu = result == CUDA_SUCCESS;
    if (!job->has_gpu) {
        gyre_info_find(GYRE_INFO_FAILURE, "GPUs",
                       "this rank's GPU cannot be used: %s\n"
                       "In exclusive-process mode (nvidia-smi -q -d COMPUTE), ranks share a GPU only through MPS.",
                       gyre_driver_error(result));
        return;
    }
    char name[NAME_BYTES] = "";
    gyre_cuda.cuDeviceGetName(name, sizeof name, job->gpu);
    gyre_info_find(GYRE_INFO_OK, "GPUs", "%d visible; using %s, of compute capability %d.%d", job->gpu_count, name,
                   attribute(job, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                   attribute(job, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
}

static int count_sharers(const gyre_info_job_t *job)
{
    CUuuid *uuids = gyre_info_allocate(job->node_size, sizeof *uuids);
    MPI_Allgather(&job->uuid, sizeof job->uuid, MPI_BYTE, uuids, sizeof job->uuid, MPI_BYTE, job->node);
    int sharers = 0;
    for (int rank = 0; rank < job->node_size; rank++)
        sharers += memcmp(&uuids[rank], &job->uuid, sizeof job->uuid) == 0;
    free(uuids);
    return sharers;
}

void gyre_info_check_sharing(const gyre_info_job_t *job)
{
    int sharers = count_sharers(job);
    if (!job->has_gpu)
        return;
    char bus_id[NAME_BYTES] = "";
    gyre_cuda.cuDeviceGetPCIBusId(bus_id, sizeof bus_id, job->gpu);
    if (sharers > 1)
        gyre_info_find(GYRE_INFO_NOTE, "sharing", "%d ranks share GPU %s", sharers, bus_id);
    else if (job->size > 1)
        gyre_info_find(GYRE_INFO_OK, "sharing", "each rank has a GPU of its own");

    if (attribute(job, CU_DEVICE_ATTRIBUTE_MPS_ENABLED))
        gyre_info_find(GYRE_INFO_OK, "MPS", "on");
    else if (sharers == 1)
        gyre_info_find(GYRE_INFO_OK, "MPS", "off, and needed only where ranks share a GPU");
    else
        gyre_info_find(GYRE_INFO_WARNING, "MPS",
                       "off, so ranks that share a GPU take turns on it\n"
                       "Start nvidia-cuda-mps-control -d on each node before the job.");
}
