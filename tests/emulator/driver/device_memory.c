/* Allocate and free plain, pool and managed memory. */
#include "tests/emulator/driver/arena.h"
#include "tests/emulator/driver/capture.h"
#include "tests/emulator/driver/ledger.h"
#include "tests/emulator/driver/regions.h"

enum { PITCH_ALIGNMENT = 512, FREEABLE = 1 << GYRE_EMU_PLAIN | 1 << GYRE_EMU_POOL | 1 << GYRE_EMU_MANAGED };

static CUresult allocate(gyre_emu_region_kind_t kind, CUcontext context, size_t bytes, CUdeviceptr *address)
{
    GYRE_EMU_REQUIRE(address && bytes);
    if (bytes > SIZE_MAX / 2)
        return CUDA_ERROR_OUT_OF_MEMORY;
    bool managed = kind == GYRE_EMU_MANAGED;
    gyre_emu_region_t region = {.kind = kind,
                                .bytes = bytes,
                                .context = kind == GYRE_EMU_POOL ? NULL : context,
                                .device = context->device,
                                .shown = managed || gyre_emu_machine.peermem};
    GYRE_EMU_TRY(gyre_emu_arena_take(GYRE_EMU_SKEW + bytes, GYRE_EMU_PAGE, &region.address));
    int gpu = managed ? GYRE_EMU_UNCHARGED : gyre_emu_machine.gpu_of[context->device];
    CUresult result = gyre_emu_block_create(GYRE_EMU_SKEW + bytes, gpu, &region.block);
    if (result != CUDA_SUCCESS) {
        gyre_emu_arena_return(region.address);
        return result;
    }
    region.address += GYRE_EMU_SKEW;
    region.data = region.block.data + GYRE_EMU_SKEW;
    gyre_emu_scribble(region.data, bytes);
    GYRE_EMU_TRY(gyre_emu_region_add(&region));
    *address = region.address;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    return allocate(GYRE_EMU_PLAIN, gyre_emu_current(), bytes, address);
}
GYRE_EMU_ALIAS(cuMemAlloc, cuMemAlloc_v2);

GYRE_EMU_API cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    GYRE_EMU_REQUIRE(pitch && (element == 4 || element == 8 || element == 16));
    size_t bytes;
    *pitch = gyre_round_up(width, PITCH_ALIGNMENT);
    GYRE_EMU_REQUIRE(!__builtin_mul_overflow(*pitch, height, &bytes));
    return allocate(GYRE_EMU_PLAIN, gyre_emu_current(), bytes, address);
}
GYRE_EMU_ALIAS(cuMemAllocPitch, cuMemAllocPitch_v2);

GYRE_EMU_API cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    GYRE_EMU_REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocate(GYRE_EMU_MANAGED, gyre_emu_current(), bytes, address);
}

GYRE_EMU_API cuMemFree_v2(CUdeviceptr address)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    if (!address)
        return CUDA_SUCCESS;
    const gyre_emu_region_t *region = gyre_emu_region_at(address);
    return gyre_emu_region_free(address, FREEABLE, region && region->context ? region->context : gyre_emu_current());
}
GYRE_EMU_ALIAS(cuMemFree, cuMemFree_v2);

/* The emulator's graphs cannot own memory. */
static CUresult use_stream(CUstream handle, gyre_emu_stream_t **stream)
{
    GYRE_EMU_TRY(gyre_emu_stream_use(handle, stream));
    return (*stream)->capture.status ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

GYRE_EMU_API cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(address);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(use_stream(handle, &stream));
    *address = 0;
    return bytes ? allocate(GYRE_EMU_POOL, stream->object.context, bytes, address) : CUDA_SUCCESS;
}

typedef struct {
    uint64_t address, id;
} allocation_t;

static CUresult free_later(gyre_emu_task_t *task)
{
    const allocation_t *allocation = (const allocation_t *)task->payload;
    pthread_mutex_lock(&gyre_emu_lock);
    gyre_emu_region_t *region = gyre_emu_region_at(allocation->address);
    if (region && region->id == allocation->id)
        gyre_emu_region_remove(region);
    pthread_mutex_unlock(&gyre_emu_lock);
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuMemFreeAsync(CUdeviceptr address, CUstream handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(use_stream(handle, &stream));
    if (!address)
        return CUDA_SUCCESS;
    const gyre_emu_region_t *region = gyre_emu_region_starting(address, FREEABLE);
    GYRE_EMU_REQUIRE(region);
    allocation_t allocation = {address, region->id};
    return gyre_emu_submit(stream, gyre_emu_task_new(free_later, &allocation, sizeof allocation, 0));
}

GYRE_EMU_API cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    int gpu = gyre_emu_machine.gpu_of[gyre_emu_current()->device];
    if (free_bytes)
        *free_bytes = gyre_emu_machine.memory - gyre_emu_ledger_used(gpu);
    if (total_bytes)
        *total_bytes = gyre_emu_machine.memory;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuMemGetInfo, cuMemGetInfo_v2);

/* Managed memory has one copy here, so a prefetch is only checked. */
static CUresult prefetch(CUdeviceptr address, size_t bytes, CUstream handle)
{
    const gyre_emu_region_t *region = gyre_emu_region_at(address);
    GYRE_EMU_REQUIRE(region && region->kind == GYRE_EMU_MANAGED && bytes <= region->address + region->bytes - address);
    gyre_emu_stream_t *stream;
    return gyre_emu_stream_use(handle, &stream);
}

GYRE_EMU_API cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice device, CUstream stream)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    (void)device;
    return prefetch(address, bytes, stream);
}

GYRE_EMU_API cuMemPrefetchAsync_v2(CUdeviceptr address, size_t bytes, CUmemLocation to, unsigned flags, CUstream stream)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(flags == 0 && to.type != 0);
    return prefetch(address, bytes, stream);
}
