/* Allocate, fill and read memory of every kind. */
#include "tests/mpi/support/buffer.h"

#include "tests/mpi/support/harness.h"

#include <stdlib.h>
#include <string.h>

const char *const memory_names[MEMORY_KINDS] = {"host", "pinned", "plain", "pool", "vmm", "managed"};

/* A VMM buffer is made of two adjacent mappings, so that a large message spans both. */
enum { VMM_PIECES = 2 };

static CUmemAllocationProp vmm_properties(void)
{
    CUdevice device;
    CUDA(cuCtxGetDevice(&device));
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

static size_t vmm_piece_bytes(size_t bytes)
{
    CUmemAllocationProp properties = vmm_properties();
    size_t granule;
    CUDA(cuMemGetAllocationGranularity(&granule, &properties, 0));
    return (bytes / VMM_PIECES / granule + 1) * granule;
}

static CUdeviceptr vmm_allocate(size_t bytes)
{
    CUmemAllocationProp properties = vmm_properties();
    size_t piece = vmm_piece_bytes(bytes);
    CUdeviceptr address;
    CUDA(cuMemAddressReserve(&address, VMM_PIECES * piece, 0, 0, 0));
    for (size_t i = 0; i < VMM_PIECES; i++) {
        CUmemGenericAllocationHandle handle;
        CUDA(cuMemCreate(&handle, piece, &properties, 0));
        CUDA(cuMemMap(address + i * piece, piece, 0, handle, 0));
        CUDA(cuMemRelease(handle));
    }
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUDA(cuMemSetAccess(address, VMM_PIECES * piece, &access, 1));
    return address;
}

static void vmm_free(CUdeviceptr address, size_t bytes)
{
    size_t piece = vmm_piece_bytes(bytes);
    for (size_t i = 0; i < VMM_PIECES; i++)
        CUDA(cuMemUnmap(address + i * piece, piece));
    CUDA(cuMemAddressFree(address, VMM_PIECES * piece));
}

buffer_t buffer_allocate(memory_t kind, size_t bytes)
{
    void *host = NULL;
    CUdeviceptr device = 0;
    switch (kind) {
    case MEMORY_HOST:
        host = test_allocate(bytes);
        break;
    case MEMORY_PINNED:
        CUDA(cuMemAllocHost(&host, bytes));
        break;
    case MEMORY_PLAIN:
        CUDA(cuMemAlloc(&device, bytes));
        break;
    case MEMORY_POOL:
        CUDA(cuMemAllocAsync(&device, bytes, NULL));
        CUDA(cuStreamSynchronize(NULL));
        break;
    case MEMORY_VMM:
        device = vmm_allocate(bytes);
        break;
    default:
        CUDA(cuMemAllocManaged(&device, bytes, CU_MEM_ATTACH_GLOBAL));
    }
    return (buffer_t){kind, host ? host : (void *)(uintptr_t)device, bytes};
}

void buffer_free(buffer_t *buffer)
{
    switch (buffer->kind) {
    case MEMORY_HOST:
        free(buffer->at);
        break;
    case MEMORY_PINNED:
        CUDA(cuMemFreeHost(buffer->at));
        break;
    case MEMORY_POOL:
        CUDA(cuMemFreeAsync(buffer_address(buffer), NULL));
        break;
    case MEMORY_VMM:
        vmm_free(buffer_address(buffer), buffer->bytes);
        break;
    default:
        CUDA(cuMemFree(buffer_address(buffer)));
    }
    *buffer = (buffer_t){0};
}

buffer_t buffer_part(const buffer_t *buffer, size_t offset, size_t bytes)
{
    CHECK(offset + bytes <= buffer->bytes, "%zu bytes at %zu are outside a buffer of %zu", bytes, offset,
          buffer->bytes);
    return (buffer_t){buffer->kind, buffer->at + offset, bytes};
}

void buffer_write(const buffer_t *buffer, const void *from)
{
    if (buffer->kind < MEMORY_PLAIN) {
        memcpy(buffer->at, from, buffer->bytes);
        return;
    }
    CUDA(cuMemcpyHtoD(buffer_address(buffer), from, buffer->bytes));
    CUDA(cuStreamSynchronize(NULL));
}

void buffer_read(const buffer_t *buffer, void *to)
{
    if (buffer->kind < MEMORY_PLAIN)
        memcpy(to, buffer->at, buffer->bytes);
    else
        CUDA(cuMemcpyDtoH(to, buffer_address(buffer), buffer->bytes));
}
