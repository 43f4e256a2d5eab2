/* Ask the driver about addresses. */
#include "kernels/pointer.h"

#include "base/numbers.h"
#include "kernels/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

enum { ATTEMPTS = 2 }; /* taking device memory for host memory would crash, so a query that fails is repeated */

bool gyre_pointer_cuda_is_up(void)
{
    static atomic_bool up;
    if (atomic_load_explicit(&up, memory_order_acquire))
        return true;
    if (!gyre_driver_open())
        return false;
    CUcontext context = NULL;
    CUresult result = gyre_cuda.cuCtxGetCurrent(&context);
    if (result == CUDA_SUCCESS)
        atomic_store_explicit(&up, true, memory_order_release);
    return result != CUDA_ERROR_NOT_INITIALIZED && result != CUDA_ERROR_DEINITIALIZED;
}

static CUresult query(unsigned count, int *attributes, void **values, uint64_t address)
{
    CUresult result = CUDA_ERROR_UNKNOWN;
    for (int attempt = 0; attempt < ATTEMPTS && result != CUDA_SUCCESS; attempt++)
        result = gyre_cuda.cuPointerGetAttributes(count, attributes, values, address);
    return result;
}

CUresult gyre_pointer_classify(uint64_t address, gyre_memory_t *memory)
{
    static int attributes[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,
    };
    unsigned type = 0, managed = 0, mappable = 0;
    *memory = (gyre_memory_t){.kind = GYRE_MEMORY_HOST};
    void *values[] = {&type,         &managed,       &mappable,  &memory->ordinal, (void *)&memory->context,
                      &memory->base, &memory->bytes, &memory->id};
    CUresult result = query(GYRE_LENGTH(attributes), attributes, values, address);
    memory->managed = managed;
    if (type == CU_MEMORYTYPE_DEVICE || managed)
        memory->kind = mappable && !managed ? GYRE_MEMORY_PLAIN : GYRE_MEMORY_HIDDEN;
    return result;
}

bool gyre_pointer_host_can_read(uint64_t address)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return true;
    bool readable = write(ends[1], (const void *)(uintptr_t)address, 1) == 1 || errno != EFAULT;
    close(ends[0]);
    close(ends[1]);
    return readable;
}

CUresult gyre_pointer_query_live(uint64_t address, uint64_t id, bool *live)
{
    int attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    uint64_t now = 0;
    void *value = &now;
    CUresult result = query(1, &attribute, &value, address);
    *live = now == id;
    return result;
}

/* The driver gives a VMM address the range of its whole reservation, mapped or not, so the end is looked at too. */
static size_t mapped_room(uint64_t address, size_t bytes)
{
    const size_t page = 2 * GYRE_MIB;
    gyre_memory_t there;
    if (gyre_pointer_classify(address + bytes - 1, &there) != CUDA_SUCCESS || there.kind != GYRE_MEMORY_HOST)
        return bytes;
    uint64_t end = address;
    do {
        end = gyre_round_up(end + 1, page);
        gyre_pointer_classify(end, &there);
    } while (there.kind != GYRE_MEMORY_HOST && end < address + bytes);
    return gyre_min(end - address, bytes - 1);
}

size_t gyre_pointer_room(const gyre_memory_t *memory, uint64_t address, size_t bytes)
{
    uint64_t end = memory->base + memory->bytes;
    if (memory->context)
        return gyre_min(end - address, bytes);
    while (end < address + bytes) {
        gyre_memory_t next;
        gyre_pointer_classify(end, &next);
        if (next.kind != GYRE_MEMORY_HIDDEN || next.context || next.base + next.bytes <= end)
            break;
        end = next.base + next.bytes;
    }
    return mapped_room(address, gyre_min(end - address, bytes));
}

CUcontext gyre_pointer_current_context(void)
{
    CUcontext context = NULL;
    return gyre_cuda.cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : NULL;
}

CUcontext gyre_pointer_context(const gyre_memory_t *memory)
{
    if (memory->context && !memory->managed)
        return memory->context;
    CUdevice owner = 0, current = 0;
    CUcontext context = gyre_pointer_current_context();
    bool lives = context && gyre_cuda.cuCtxGetDevice(&current) == CUDA_SUCCESS;
    if (memory->managed)
        return lives ? context : memory->context;
    if (gyre_cuda.cuDeviceGet(&owner, memory->ordinal) != CUDA_SUCCESS || (lives && current == owner))
        return context;

    /* Retaining a primary context that the program holds only looks it up. */
    unsigned flags = 0;
    int active = 0;
    CUcontext primary = NULL;
    if (gyre_cuda.cuDevicePrimaryCtxGetState(owner, &flags, &active) != CUDA_SUCCESS || !active ||
        gyre_cuda.cuDevicePrimaryCtxRetain(&primary, owner) != CUDA_SUCCESS)
        return context;
    gyre_cuda.cuDevicePrimaryCtxRelease(owner);
    return primary;
}
