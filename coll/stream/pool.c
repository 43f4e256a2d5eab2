/* Cut pieces from slabs, in sizes that are powers of two, so that growing calls hold at most twice the last one's. */
#include "coll/stream/pool.h"

#include "base/numbers.h"
#include "kernels/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SLAB_BYTES (2 * GYRE_MIB)

enum { HEAD_BYTES = 256 }; /* in front of each piece, for its ticket */

typedef struct gyre_pool_slab {
    struct gyre_pool_slab *next;
    bool registered;
    uint64_t base;
    size_t bytes, used;
} slab_t;

/* The driver's own pinned memory would go away under the proxy if the program reset the device. These pages are shared,
 * so that no fork copies them from under the GPU. NULL unless the device sees them at the same address. */
static void *register_pages(gyre_device_t *device, size_t bytes)
{
    uint64_t mapped = 0;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (gyre_memory_pin(device, pages, bytes, &mapped) == GYRE_OK && mapped == (uintptr_t)pages)
        return pages;
    gyre_memory_unpin(pages);
    munmap(pages, bytes);
    return NULL;
}

static slab_t *add_slab(gyre_pool_t *pool, bool on_device, size_t bytes)
{
    gyre_memory_t memory = {0};
    slab_t *slab = malloc(sizeof *slab);
    if (!slab)
        return NULL;
    bytes = gyre_round_up(gyre_max(bytes, SLAB_BYTES), (size_t)getpagesize());
    void *pages = on_device ? NULL : register_pages(pool->device, bytes);
    if (on_device)
        gyre_memory_allocate(pool->device, bytes, &memory);
    else
        memory.base = (uintptr_t)(pages ? pages : gyre_memory_allocate_pinned(pool->device, bytes));
    *slab = (slab_t){.next = pool->slabs[on_device], .registered = pages, .base = memory.base, .bytes = bytes};
    if (memory.base)
        return pool->slabs[on_device] = slab;
    free(slab);
    return NULL;
}

static gyre_pool_piece_t *cut(gyre_pool_t *pool, gyre_pool_use_t use, size_t bytes)
{
    bool on_device = use == GYRE_POOL_DEVICE;
    slab_t *slab = pool->slabs[on_device];
    if (!slab || slab->bytes - slab->used < HEAD_BYTES + bytes)
        slab = add_slab(pool, on_device, HEAD_BYTES + bytes);
    gyre_pool_piece_t *piece = slab ? malloc(sizeof *piece) : NULL;
    if (!piece)
        return NULL;
    uint64_t head = slab->base + slab->used;
    slab->used += HEAD_BYTES + bytes;
    *piece = (gyre_pool_piece_t){.next = pool->pieces, .use = use, .bytes = bytes, .address = head + HEAD_BYTES};
    if (!on_device) {
        piece->ticket = (gyre_ticket_t *)(uintptr_t)head;
        *piece->ticket = (gyre_ticket_t){0};
    }
    return pool->pieces = piece;
}

gyre_pool_piece_t *gyre_pool_take(gyre_pool_t *pool, gyre_pool_use_t use, size_t bytes)
{
    size_t size = HEAD_BYTES;
    while (size < bytes)
        size *= 2;
    /* A message may keep its piece for long, and so gets none that is too large. */
    for (gyre_pool_piece_t **link = &pool->free[use], *piece; (piece = *link); link = &piece->next_free)
        if (use < GYRE_POOL_MESSAGE ? piece->bytes >= size : piece->bytes == size) {
            *link = piece->next_free;
            return piece;
        }
    return cut(pool, use, size);
}

void gyre_pool_give_back(gyre_pool_t *pool, gyre_pool_piece_t **piece)
{
    if (*piece) {
        (*piece)->next_free = pool->free[(*piece)->use];
        pool->free[(*piece)->use] = *piece;
    }
    *piece = NULL;
}

static void free_slab(gyre_device_t *device, const slab_t *slab, bool on_device)
{
    void *pages = (void *)(uintptr_t)slab->base;
    if (on_device) {
        gyre_memory_free(device, slab->base);
    } else if (slab->registered) {
        gyre_memory_unpin(pages);
        munmap(pages, slab->bytes);
    } else {
        gyre_memory_free_pinned(device, pages);
    }
}

void gyre_pool_close(gyre_pool_t *pool)
{
    for (gyre_pool_piece_t *piece; (piece = pool->pieces); free(piece))
        pool->pieces = piece->next;
    for (int on_device = 0; on_device < 2; on_device++)
        for (slab_t *slab; (slab = pool->slabs[on_device]); free(slab)) {
            pool->slabs[on_device] = slab->next;
            free_slab(pool->device, slab, on_device);
        }
}
