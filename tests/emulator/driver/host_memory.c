/* Pinned and registered host memory. */
#include "tests/emulator/driver/arena.h"
#include "tests/emulator/driver/regions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HOST_ALIGNMENT = 512, ALLOCATION_FLAGS = 0x7, REGISTRATION_FLAGS = 0xf };

static CUresult add(gyre_emu_region_kind_t kind, void *data, size_t bytes)
{
    CUcontext context = gyre_emu_current();
    return gyre_emu_region_add(&(gyre_emu_region_t){.kind = kind,
                                                    .address = (uintptr_t)data,
                                                    .bytes = bytes,
                                                    .data = data,
                                                    .context = context,
                                                    .device = context->device});
}

static CUresult allocate(void **address, size_t bytes)
{
    GYRE_EMU_REQUIRE(address);
    *address = NULL;
    if (bytes == 0)
        return CUDA_SUCCESS;
    if (posix_memalign(address, HOST_ALIGNMENT, bytes) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    gyre_emu_scribble(*address, bytes);
    return add(GYRE_EMU_PINNED, *address, bytes);
}

GYRE_EMU_API cuMemAllocHost_v2(void **address, size_t bytes)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    return allocate(address, bytes);
}
GYRE_EMU_ALIAS(cuMemAllocHost, cuMemAllocHost_v2);

GYRE_EMU_API cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    GYRE_EMU_REQUIRE(flags <= ALLOCATION_FLAGS);
    return allocate(address, bytes);
}

GYRE_EMU_API cuMemFreeHost(void *address)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    return address ? gyre_emu_region_free((uintptr_t)address, 1U << GYRE_EMU_PINNED, NULL) : CUDA_SUCCESS;
}

/* `mapping` is a line of /proc/self/maps from its permissions on. The pages of a shared file on a disk do not pin. */
static bool can_pin(const char *mapping)
{
    static const char *const in_memory[] = {"/dev/shm/", "/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage"};
    const char *path = strchr(mapping, '/');
    if (strncmp(mapping, "rw", 2) != 0)
        return false;
    if (!path || mapping[3] != 's')
        return true;
    for (size_t i = 0; i < GYRE_LENGTH(in_memory); i++)
        if (strncmp(path, in_memory[i], strlen(in_memory[i])) == 0)
            return true;
    return false;
}

static bool can_pin_range(uint64_t start, uint64_t end)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return true;
    char *line = NULL;
    size_t capacity = 0;
    while (start < end && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uint64_t low = strtoull(line, &rest, 16);
        uint64_t high = strtoull(rest + 1, &rest, 16);
        if (high <= start)
            continue;
        if (low > start || !can_pin(rest + 1))
            break;
        start = high;
    }
    free(line);
    fclose(maps);
    return start >= end;
}

GYRE_EMU_API cuMemHostRegister_v2(void *address, size_t bytes, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    uint64_t start = (uintptr_t)address;
    GYRE_EMU_REQUIRE(start && start + bytes > start && flags <= REGISTRATION_FLAGS && !gyre_emu_arena_contains(start));
    const gyre_emu_region_t *known = gyre_emu_region_overlapping(start, bytes);
    if (known)
        return known->kind == GYRE_EMU_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                  : CUDA_ERROR_INVALID_VALUE;
    GYRE_EMU_REQUIRE(can_pin_range(start, start + bytes));
    return add(GYRE_EMU_REGISTERED, address, bytes);
}
GYRE_EMU_ALIAS(cuMemHostRegister, cuMemHostRegister_v2);

GYRE_EMU_API cuMemHostUnregister(void *address)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT | GYRE_EMU_NO_CAPTURE);
    if (!gyre_emu_region_at((uintptr_t)address))
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    return gyre_emu_region_free((uintptr_t)address, 1U << GYRE_EMU_REGISTERED, NULL);
}

GYRE_EMU_API cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    const gyre_emu_region_t *region = gyre_emu_region_at((uintptr_t)host);
    GYRE_EMU_REQUIRE(address && flags == 0 && region && gyre_emu_region_on_host(region));
    *address = (uintptr_t)host;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuMemHostGetDevicePointer, cuMemHostGetDevicePointer_v2);
