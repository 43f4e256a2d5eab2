/* The driver's memory functions, each inside the right context. */
#include "kernels/memory.h"

#include "base/log.h"
#include "base/numbers.h"

#include <unistd.h>

/* The value of `call` in the device's context. */
#define INSIDE(device, call)                                                                                           \
    __extension__({                                                                                                    \
        gyre_visit_t visit_;                                                                                           \
        CUresult result_ = CUDA_ERROR_INVALID_CONTEXT;                                                                 \
        if (gyre_context_enter((device)->context, &visit_) == GYRE_OK) {                                               \
            result_ = (call);                                                                                          \
            gyre_context_leave(&visit_);                                                                               \
        }                                                                                                              \
        result_;                                                                                                       \
    })

static gyre_status_t check(CUresult result, const char *doing)
{
    return gyre_cuda_check(result, GYRE_LOG_PATHS, doing);
}

gyre_status_t gyre_memory_allocate(gyre_device_t *device, size_t bytes, gyre_memory_t *memory)
{
    CUdeviceptr address = 0;
    gyre_status_t status = check(INSIDE(device, gyre_cuda.cuMemAlloc(&address, bytes)), "allocating scratch memory");
    if (status == GYRE_OK) {
        gyre_pointer_classify(address, memory);
        memory->base = address;
        memory->bytes = bytes;
    }
    return status;
}

void gyre_memory_free(gyre_device_t *device, uint64_t address)
{
    if (gyre_device_is_alive(device))
        check(INSIDE(device, gyre_cuda.cuMemFree(address)), "freeing scratch memory");
}

static CUresult copy(CUstream stream, uint64_t to, uint64_t from, size_t bytes)
{
    CUresult result =
        from ? gyre_cuda.cuMemcpyAsync(to, from, bytes, stream) : gyre_cuda.cuMemsetD8Async(to, 0, bytes, stream);
    CUresult waited = gyre_cuda.cuStreamSynchronize(stream);
    return result ? result : waited;
}

gyre_status_t gyre_memory_copy(gyre_device_t *device, uint64_t to, uint64_t from, size_t bytes)
{
    return check(INSIDE(device, copy(device->stream, to, from, bytes)), "setting up device memory");
}

void *gyre_memory_allocate_pinned(gyre_device_t *device, size_t bytes)
{
    void *address = NULL;
    CUresult result = INSIDE(device, gyre_cuda.cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_PORTABLE));
    return check(result, "allocating pinned memory") == GYRE_OK ? address : NULL;
}

void gyre_memory_free_pinned(gyre_device_t *device, void *address)
{
    if (gyre_device_is_alive(device))
        check(INSIDE(device, gyre_cuda.cuMemFreeHost(address)), "freeing pinned memory");
}

gyre_status_t gyre_memory_export(gyre_device_t *device, uint64_t base, CUipcMemHandle *handle)
{
    return check(INSIDE(device, gyre_cuda.cuIpcGetMemHandle(handle, base)), "offering a buffer to other ranks");
}

gyre_status_t gyre_memory_map(gyre_device_t *device, const CUipcMemHandle *handle, uint64_t *address)
{
    CUdeviceptr mapped = 0;
    CUresult result =
        INSIDE(device, gyre_cuda.cuIpcOpenMemHandle(&mapped, *handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    *address = mapped;
    return result == CUDA_ERROR_ALREADY_MAPPED ? GYRE_PENDING : check(result, "mapping another rank's memory");
}

void gyre_memory_unmap(gyre_device_t *device, uint64_t address)
{
    if (gyre_device_is_alive(device))
        check(INSIDE(device, gyre_cuda.cuIpcCloseMemHandle(address)), "unmapping another rank's memory");
}

/* The driver is asked each time, since a registration dies with the context that made it, which may be another. */
static CUresult pin(void *host, size_t bytes, CUdeviceptr *address)
{
    gyre_memory_t known;
    gyre_pointer_classify((uintptr_t)host, &known);
    if (!known.id) {
        CUresult result =
            gyre_cuda.cuMemHostRegister(host, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
        if (result != CUDA_SUCCESS && result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
            return result;
    }
    return gyre_cuda.cuMemHostGetDevicePointer(address, host, 0);
}

gyre_status_t gyre_memory_pin(gyre_device_t *device, void *host, size_t bytes, uint64_t *address)
{
    CUdeviceptr pinned = 0;
    CUresult result = INSIDE(device, pin(host, bytes, &pinned));
    *address = pinned;
    return check(result, "pinning shared host memory");
}

void gyre_memory_unpin(void *host)
{
    gyre_memory_t known;
    gyre_pointer_classify((uintptr_t)host, &known);
    if (known.context)
        check(INSIDE(&known, gyre_cuda.cuMemHostUnregister(host)), "unpinning shared host memory");
}

int gyre_memory_dmabuf(gyre_device_t *device, uint64_t base, size_t bytes)
{
    int descriptor = -1;
    if (!gyre_device_attribute(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED))
        return -1;
    CUresult result = INSIDE(
        device, gyre_cuda.cuMemGetHandleForAddressRange(&descriptor, base, gyre_round_up(bytes, (size_t)getpagesize()),
                                                        CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
    return check(result, "exporting scratch memory as a dma-buf") == GYRE_OK ? descriptor : -1;
}

/* Only the owner's kernels read what the network wrote, so ordering for the owner is enough. A device that offers no
 * flush still orders the writes before work that the host submits after it has seen the completion, as gyre's is. */
gyre_status_t gyre_memory_flush_remote_writes(gyre_device_t *device)
{
    enum { FLUSH_FROM_HOST = 1 };
    if (gyre_device_attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
            CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER ||
        !(gyre_device_attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) & FLUSH_FROM_HOST))
        return GYRE_OK;
    CUresult result =
        INSIDE(device, gyre_cuda.cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                                            CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER));
    return gyre_cuda_check(result, GYRE_LOG_WARNING, "flushing the network's writes");
}
