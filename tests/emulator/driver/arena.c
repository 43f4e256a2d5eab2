/* A first-fit allocator of device addresses. */
#include "tests/emulator/driver/arena.h"

#include <stdlib.h>
#include <sys/mman.h>

#define ARENA_BYTES (256 * GYRE_GIB) /* fits in the address space that ThreadSanitizer leaves */
#define UNBACKED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

typedef struct range {
    uint64_t start, end;
    struct range *next;
} range_t;

static uint64_t arena;
static range_t *taken; /* in the order of addresses */

static CUresult reserve(void)
{
    void *start = mmap(NULL, ARENA_BYTES, PROT_NONE, UNBACKED, -1, 0);
    if (start == MAP_FAILED) {
        gyre_emu_say("cannot reserve %zu GiB of addresses: lift the limit with ulimit -v", ARENA_BYTES / GYRE_GIB);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    arena = (uintptr_t)start;
    return CUDA_SUCCESS;
}

CUresult gyre_emu_arena_take(size_t bytes, size_t alignment, uint64_t *address)
{
    if (!arena)
        GYRE_EMU_TRY(reserve());
    if (bytes > ARENA_BYTES || alignment > ARENA_BYTES)
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t span = gyre_round_up(bytes, GYRE_EMU_PAGE) + GYRE_EMU_PAGE; /* a gap catches overruns */
    uint64_t start = gyre_round_up(arena, alignment);
    range_t **link = &taken;
    for (; *link && start + span > (*link)->start; link = &(*link)->next)
        start = gyre_round_up((*link)->end, alignment);
    range_t *range = start + span <= arena + ARENA_BYTES ? malloc(sizeof *range) : NULL;
    if (!range)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *range = (range_t){start, start + span, *link};
    *link = range;
    *address = start;
    return CUDA_SUCCESS;
}

void gyre_emu_arena_return(uint64_t address)
{
    for (range_t **link = &taken; *link; link = &(*link)->next) {
        range_t *range = *link;
        if (address >= range->start && address < range->end) {
            *link = range->next;
            free(range);
            return;
        }
    }
}

void gyre_emu_arena_hide(uint64_t address, size_t bytes)
{
    uint64_t start = address - address % GYRE_EMU_PAGE;
    (void)mmap(gyre_emu_pointer(start), address + bytes - start, PROT_NONE, UNBACKED | MAP_FIXED, -1, 0);
}

bool gyre_emu_arena_contains(uint64_t address)
{
    return arena && address - arena < ARENA_BYTES;
}
