/* Does CUDA IPC really work? Each rank maps the memory of every other rank of its node, and a kernel reads a mark from
 * it and writes one, which the owner confirms. Behind a translating IOMMU such data is lost while CUDA reports success,
 * and a copy to or from the host need not take the same way.
 */
#include "contrib/info/checks.h"

#include "base/numbers.h"
#include "kernels/batch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_BYTES = 2 << 20, /* smaller allocations share a block, and so a handle */
    MARK_WORDS = 64,
};

typedef struct {
    int words[MARK_WORDS];
} mark_t;

/* A rank's GPU memory has a slot for each rank of the node. Its own mark is `written` in its own slot. */
typedef struct {
    mark_t written; /* by that rank's kernel */
    mark_t read;    /* from that rank's memory */
} slot_t;

typedef struct {
    bool offered;
    CUuuid uuid;
    char bus_id[16];
    CUipcMemHandle handle;
} offer_t;

/* From harmless to worst. */
typedef enum { UNTRIED, PROVEN, NO_PEER_ACCESS, NO_KERNELS, HIDDEN, REFUSED, LOSES_WRITES, READS_WRONG } verdict_t;

typedef struct {
    verdict_t verdict;
    CUresult result;
} trial_t;

typedef struct {
    const gyre_info_job_t *job;
    CUdeviceptr memory;
    slot_t *slots;   /* the host's copy of the memory */
    offer_t *offers; /* these three are by rank of the node */
    trial_t *trials;
    int *arrived;
} probe_t;

static mark_t mark_of(int rank)
{
    mark_t mark;
    for (int i = 0; i < MARK_WORDS; i++)
        mark.words[i] = 1 + rank * MARK_WORDS + i;
    return mark;
}

static bool is_mark_of(const mark_t *mark, int rank)
{
    mark_t right = mark_of(rank);
    return memcmp(mark, &right, sizeof right) == 0;
}

static uint64_t slot_at(CUdeviceptr memory, int rank, size_t field)
{
    return memory + (size_t)rank * sizeof(slot_t) + field;
}

static CUresult make_offer(probe_t *probe, offer_t *offer)
{
    const gyre_info_job_t *job = probe->job;
    size_t bytes = (size_t)job->node_size * sizeof(slot_t);
    probe->slots[job->node_rank].written = mark_of(job->node_rank);
    offer->uuid = job->uuid;
    CUresult result;
    if ((result = gyre_cuda.cuDeviceGetPCIBusId(offer->bus_id, sizeof offer->bus_id, job->gpu)) ||
        (result = gyre_cuda.cuMemAlloc(&probe->memory, gyre_max(bytes, LEAST_BYTES))) ||
        (result = gyre_cuda.cuMemcpyHtoD(probe->memory, probe->slots, bytes)) ||
        (result = gyre_cuda.cuCtxSynchronize()))
        return result;
    return gyre_cuda.cuIpcGetMemHandle(&offer->handle, probe->memory);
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

/* NULL if the kernels cannot be loaded. */
static gyre_device_t *load_kernels(void)
{
    CUcontext context = NULL;
    gyre_cuda.cuCtxGetCurrent(&context);
    gyre_device_t *device = gyre_device_find(context, NULL);
    return device && gyre_device_arm(device) == GYRE_OK ? device : NULL;
}

static bool launch_swap(const probe_t *probe, gyre_device_t *device, int peer, CUdeviceptr mapping)
{
    const size_t written = offsetof(slot_t, written), read = offsetof(slot_t, read);
    int self = probe->job->node_rank;
    gyre_batch_t batch;
    gyre_batch_init(&batch, device, (gyre_reduction_t){GYRE_REDUCTION(GYRE_TYPE_UINT8, GYRE_REDOP_SUM), 1}, false);
    gyre_batch_move(&batch, sizeof(mark_t), 1, 1,
                    (uint64_t[]){slot_at(probe->memory, self, written), slot_at(mapping, self, written)});
    gyre_batch_move(&batch, sizeof(mark_t), 1, 1,
                    (uint64_t[]){slot_at(mapping, peer, written), slot_at(probe->memory, peer, read)});
    gyre_batch_flush(&batch);
    return batch.status == GYRE_OK;
}

/* PROVEN holds only until the marks are checked. */
static trial_t try_peer(const probe_t *probe, gyre_device_t *device, int peer)
{
    const offer_t *offer = &probe->offers[peer];
    CUdeviceptr mapping = 0;
    CUresult result = gyre_cuda.cuIpcOpenMemHandle(&mapping, offer->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (result != CUDA_SUCCESS)
        return (trial_t){explain_refusal(probe->job, &offer->uuid), result};
    bool launched = device && launch_swap(probe, device, peer, mapping);
    result = gyre_cuda.cuCtxSynchronize();
    gyre_cuda.cuIpcCloseMemHandle(mapping);
    return (trial_t){result != CUDA_SUCCESS ? REFUSED : launched ? PROVEN : NO_KERNELS, result};
}

static void try_peers(probe_t *probe)
{
    gyre_device_t *device = load_kernels();
    for (int peer = 0; peer < probe->job->node_size; peer++)
        if (peer != probe->job->node_rank && probe->offers[peer].offered)
            probe->trials[peer] = try_peer(probe, device, peer);
    gyre_device_finalize();
}

/* Collective. An owner that cannot read its own memory says so, and blames no writer. */
static void check_marks(probe_t *probe)
{
    const gyre_info_job_t *job = probe->job;
    CUresult result = CUDA_SUCCESS;
    if (probe->offers[job->node_rank].offered)
        result = gyre_cuda.cuMemcpyDtoH(probe->slots, probe->memory, (size_t)job->node_size * sizeof(slot_t));
    for (int peer = 0; peer < job->node_size; peer++)
        probe->arrived[peer] = result != CUDA_SUCCESS || is_mark_of(&probe->slots[peer].written, peer);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, probe->arrived, 1, MPI_INT, job->node);
    for (int peer = 0; peer < job->node_size; peer++) {
        trial_t *trial = &probe->trials[peer];
        if (trial->verdict != PROVEN)
            continue;
        if (result != CUDA_SUCCESS)
            *trial = (trial_t){REFUSED, result};
        else if (!probe->arrived[peer])
            trial->verdict = LOSES_WRITES;
        else if (!is_mark_of(&probe->slots[peer].read, peer))
            trial->verdict = READS_WRONG;
    }
}

static bool is_first_on_its_gpu(const probe_t *probe, int rank)
{
    for (int other = 0; other < rank; other++)
        if (probe->offers[other].offered &&
            memcmp(&probe->offers[other].uuid, &probe->offers[rank].uuid, sizeof(CUuuid)) == 0)
            return false;
    return probe->offers[rank].offered;
}

/* Names the GPUs with this verdict. "All" reads alike on every rank, so that a bad node gets one finding. */
static void tell_broken(const probe_t *probe, verdict_t verdict, const char *access, const char *fate)
{
    const char *first = NULL;
    int gpus = 0, broken = 0;
    for (int peer = 0; peer < probe->job->node_size; peer++) {
        bool counts = is_first_on_its_gpu(probe, peer), is_broken = probe->trials[peer].verdict == verdict;
        gpus += counts;
        broken += counts && is_broken;
        if (is_broken && !first)
            first = probe->offers[peer].bus_id;
    }
    if (!first)
        return;
    char which[64] = "all other GPUs";
    if (broken <= 1)
        snprintf(which, sizeof which, "GPU %s", first);
    else if (broken < gpus - 1)
        snprintf(which, sizeof which, "GPU %s and %d more", first, broken - 1);
    gyre_info_find(
        GYRE_INFO_FAILURE, "IPC",
        "a kernel's %s %s are %s\n"
        "The IOMMU or PCIe ACS is the likely cause; CUDA reports no error, so other libraries may go wrong.\n"
        "On bare metal, boot with the IOMMU off or with iommu=pt, and turn off ACS on the PCIe switches.\n"
        "In a virtual machine, the host must enable ATS. coll_gyre_p2p=0 keeps gyre off all peer access.",
        access, which, fate);
}

static void tell(trial_t trial)
{
    CUresult result = trial.result;
    switch (trial.verdict) {
    case PROVEN:
        gyre_info_find(GYRE_INFO_OK, "IPC", "the ranks of a node write and read each other's GPU memory with kernels");
        break;
    case NO_KERNELS:
        gyre_info_find(GYRE_INFO_NOTE, "IPC", "not tested: gyre's kernels do not run on this GPU");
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
    default:
        break;
    }
}

static void tell_all(const probe_t *probe)
{
    trial_t worst = {UNTRIED, CUDA_SUCCESS};
    for (int peer = 0; peer < probe->job->node_size; peer++)
        if (probe->trials[peer].verdict > worst.verdict)
            worst = probe->trials[peer];
    tell(worst);
    tell_broken(probe, LOSES_WRITES, "writes to", "lost");
    tell_broken(probe, READS_WRONG, "reads from", "wrong");
}

void gyre_info_check_ipc(const gyre_info_job_t *job)
{
    if (job->node_size == 1) {
        if (job->has_gpu)
            gyre_info_find(GYRE_INFO_NOTE, "IPC", "not tested: start two or more ranks on a node");
        return;
    }
    probe_t probe = {.job = job,
                     .slots = gyre_info_allocate(job->node_size, sizeof(slot_t)),
                     .offers = gyre_info_allocate(job->node_size, sizeof(offer_t)),
                     .trials = gyre_info_allocate(job->node_size, sizeof(trial_t)),
                     .arrived = gyre_info_allocate(job->node_size, sizeof(int))};
    offer_t *own = &probe.offers[job->node_rank];
    if (job->has_gpu) {
        CUresult result = make_offer(&probe, own);
        own->offered = result == CUDA_SUCCESS;
        if (!own->offered)
            tell((trial_t){REFUSED, result});
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, probe.offers, sizeof(offer_t), MPI_BYTE, job->node);
    if (own->offered)
        try_peers(&probe);
    MPI_Barrier(job->node);
    check_marks(&probe);
    tell_all(&probe);
    if (probe.memory)
        gyre_cuda.cuMemFree(probe.memory);
    free(probe.slots);
    free(probe.offers);
    free(probe.trials);
    free(probe.arrived);
}
