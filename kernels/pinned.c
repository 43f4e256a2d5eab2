/* A cache of pinned memory. Pinning costs about a millisecond a megabyte and unpinning waits for running kernels, so
 * slabs are kept, in sizes that are powers of two. A slab in use is cut into pieces of one size: many small ones, or
 * one large. Taking and giving back walk no list of slabs. */
#include "base/lock.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/copy.h"
#include "kernels/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Sizes are given by their logarithms. */
enum { PIECE_ORDER = 6, SLAB_ORDER = 16, ORDERS = 64, MOST_PIECES = 1 << (SLAB_ORDER - PIECE_ORDER) };

typedef LIST_HEAD(, gyre_slab) slabs_t;

/* The slabs of one device. Those that are full are on no list. */
typedef struct pool {
    LIST_ENTRY(pool) link;
    gyre_device_t *device;
    size_t bytes;
    slabs_t idle[ORDERS];     /* by their size */
    slabs_t open[SLAB_ORDER]; /* by the size of their pieces */
} pool_t;

/* Nothing is noted in the memory itself, which goes away when the program resets its context. */
struct gyre_slab {
    LIST_ENTRY(gyre_slab) link;
    pool_t *pool;
    char *memory;
    int order, piece_order;
    int taken, returned; /* these two kinds of piece come first; the rest are yet to be cut */
    uint16_t returned_pieces[MOST_PIECES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pool) pools;

static pool_t *pool_of(gyre_device_t *device)
{
    pool_t *pool;
    LIST_FOREACH (pool, &pools, link)
        if (pool->device == device)
            return pool;
    if ((pool = calloc(1, sizeof *pool))) {
        pool->device = device;
        LIST_INSERT_HEAD(&pools, pool, link);
    }
    return pool;
}

static gyre_slab_t *pin(pool_t *pool, int order)
{
    size_t bytes = (size_t)1 << order, total = bytes;
    const pool_t *other;
    LIST_FOREACH (other, &pools, link)
        total += other->device->dead ? 0 : other->bytes;
    gyre_slab_t *slab = total <= gyre_settings.pinned_limit ? malloc(sizeof *slab) : NULL;
    void *memory = slab ? gyre_memory_allocate_pinned(pool->device, bytes) : NULL;
    if (!memory) {
        free(slab);
        return NULL;
    }
    *slab = (gyre_slab_t){.pool = pool, .memory = memory, .order = order};
    pool->bytes += bytes;
    return slab;
}

/* Takes a slab with a free piece off its list. */
static gyre_slab_t *find_room(pool_t *pool, int piece_order)
{
    int least = piece_order > SLAB_ORDER ? piece_order : SLAB_ORDER;
    gyre_slab_t *slab = piece_order < SLAB_ORDER ? LIST_FIRST(&pool->open[piece_order]) : NULL;
    for (int order = least; !slab && order < ORDERS; order++)
        slab = LIST_FIRST(&pool->idle[order]);
    if (!slab)
        return pin(pool, least);
    LIST_REMOVE(slab, link);
    return slab;
}

static bool is_full(const gyre_slab_t *slab)
{
    return slab->piece_order >= SLAB_ORDER || slab->taken == 1 << (SLAB_ORDER - slab->piece_order);
}

void *gyre_pinned_take(gyre_device_t *device, size_t bytes, gyre_slab_t **from)
{
    *from = NULL;
    if (bytes > gyre_settings.pinned_limit)
        return NULL;
    int order = ORDERS - __builtin_clzll(gyre_max(bytes, 1 << PIECE_ORDER) - 1);
    void *memory = NULL;
    GYRE_LOCK(&lock);
    pool_t *pool = pool_of(device);
    gyre_slab_t *slab = *from = pool ? find_room(pool, order) : NULL;
    if (slab) {
        size_t piece = slab->returned ? slab->returned_pieces[--slab->returned] : (size_t)slab->taken;
        memory = slab->memory + (piece << order);
        slab->piece_order = order;
        slab->taken++;
        if (!is_full(slab))
            LIST_INSERT_HEAD(&pool->open[order], slab, link);
    }
    return memory;
}

void gyre_pinned_give_back(gyre_slab_t *slab, void *memory)
{
    GYRE_LOCK(&lock);
    if (!is_full(slab))
        LIST_REMOVE(slab, link);
    if (--slab->taken) {
        slab->returned_pieces[slab->returned++] = (uint16_t)(((char *)memory - slab->memory) >> slab->piece_order);
        LIST_INSERT_HEAD(&slab->pool->open[slab->piece_order], slab, link);
    } else {
        slab->returned = 0;
        LIST_INSERT_HEAD(&slab->pool->idle[slab->order], slab, link);
    }
}

/* Takes an idle slab out of its pool. Pools go once they are empty, since their devices do not last for ever. */
static gyre_slab_t *withdraw(gyre_device_t **device)
{
    for (pool_t *pool = LIST_FIRST(&pools), *next; pool; pool = next) {
        next = LIST_NEXT(pool, link);
        for (int order = SLAB_ORDER; order < ORDERS; order++) {
            gyre_slab_t *slab = LIST_FIRST(&pool->idle[order]);
            if (slab) {
                LIST_REMOVE(slab, link);
                pool->bytes -= (size_t)1 << order;
                *device = pool->device;
                return slab;
            }
        }
        if (pool->bytes == 0) {
            LIST_REMOVE(pool, link);
            free(pool);
        }
    }
    return NULL;
}

void gyre_pinned_trim(void)
{
    for (;;) {
        gyre_device_t *device = NULL;
        pthread_mutex_lock(&lock);
        gyre_slab_t *slab = withdraw(&device);
        pthread_mutex_unlock(&lock);
        if (!slab)
            return;
        gyre_memory_free_pinned(device, slab->memory);
        free(slab);
    }
}
