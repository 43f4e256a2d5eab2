/* A cache of pinned memory. Pinning costs about a millisecond a megabyte and unpinning waits for running kernels, so
 * slabs are kept, in sizes that are powers of two. A slab in use is cut into pieces of one size: many small ones, or
 * one large. Taking and giving back walk no list of slabs. */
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
typedef struct shelf {
    struct shelf *next;
    gyre_device_t *device;
    size_t bytes;
    slabs_t idle[ORDERS];     /* by their size */
    slabs_t open[SLAB_ORDER]; /* by the size of their pieces */
} shelf_t;

/* Nothing is noted in the memory itself, which goes away when the program resets its context. */
struct gyre_slab {
    LIST_ENTRY(gyre_slab) link;
    shelf_t *shelf;
    char *memory;
    int order, piece_order;
    int taken, returned; /* these two kinds of piece come first; the rest are yet to be cut */
    uint16_t returned_pieces[MOST_PIECES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static shelf_t *shelves;

static shelf_t *shelf_of(gyre_device_t *device)
{
    shelf_t *shelf = shelves;
    while (shelf && shelf->device != device)
        shelf = shelf->next;
    if (!shelf && (shelf = calloc(1, sizeof *shelf))) {
        shelf->next = shelves;
        shelf->device = device;
        shelves = shelf;
    }
    return shelf;
}

static gyre_slab_t *pin(shelf_t *shelf, int order)
{
    size_t bytes = (size_t)1 << order, total = bytes;
    for (const shelf_t *other = shelves; other; other = other->next)
        total += other->device->dead ? 0 : other->bytes;
    gyre_slab_t *slab = total <= gyre_settings.pinned_limit ? malloc(sizeof *slab) : NULL;
    void *memory = slab ? gyre_memory_allocate_pinned(shelf->device, bytes) : NULL;
    if (!memory) {
        free(slab);
        return NULL;
    }
    *slab = (gyre_slab_t){.shelf = shelf, .memory = memory, .order = order};
    shelf->bytes += bytes;
    return slab;
}

/* Takes a slab with a free piece off its list. */
static gyre_slab_t *find_room(shelf_t *shelf, int piece_order)
{
    int least = piece_order > SLAB_ORDER ? piece_order : SLAB_ORDER;
    gyre_slab_t *slab = piece_order < SLAB_ORDER ? LIST_FIRST(&shelf->open[piece_order]) : NULL;
    for (int order = least; !slab && order < ORDERS; order++)
        slab = LIST_FIRST(&shelf->idle[order]);
    if (!slab)
        return pin(shelf, least);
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
    pthread_mutex_lock(&lock);
    shelf_t *shelf = shelf_of(device);
    gyre_slab_t *slab = *from = shelf ? find_room(shelf, order) : NULL;
    if (slab) {
        size_t piece = slab->returned ? slab->returned_pieces[--slab->returned] : (size_t)slab->taken;
        memory = slab->memory + (piece << order);
        slab->piece_order = order;
        slab->taken++;
        if (!is_full(slab))
            LIST_INSERT_HEAD(&shelf->open[order], slab, link);
    }
    pthread_mutex_unlock(&lock);
    return memory;
}

void gyre_pinned_give_back(gyre_slab_t *slab, void *memory)
{
    pthread_mutex_lock(&lock);
    if (!is_full(slab))
        LIST_REMOVE(slab, link);
    if (--slab->taken) {
        slab->returned_pieces[slab->returned++] = (uint16_t)(((char *)memory - slab->memory) >> slab->piece_order);
        LIST_INSERT_HEAD(&slab->shelf->open[slab->piece_order], slab, link);
    } else {
        slab->returned = 0;
        LIST_INSERT_HEAD(&slab->shelf->idle[slab->order], slab, link);
    }
    pthread_mutex_unlock(&lock);
}

/* Takes an idle slab off its shelf. Shelves go once they are bare, since their devices do not last for ever. */
static gyre_slab_t *withdraw(gyre_device_t **device)
{
    for (shelf_t **link = &shelves, *shelf; (shelf = *link);) {
        for (int order = SLAB_ORDER; order < ORDERS; order++) {
            gyre_slab_t *slab = LIST_FIRST(&shelf->idle[order]);
            if (slab) {
                LIST_REMOVE(slab, link);
                shelf->bytes -= (size_t)1 << order;
                *device = shelf->device;
                return slab;
            }
        }
        if (shelf->bytes) {
            link = &shelf->next;
        } else {
            *link = shelf->next;
            free(shelf);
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
