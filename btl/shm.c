/* The heap in this process's segment. */
#include "btl/shm.h"

#include "base/lock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define HEAP_START gyre_round_up(sizeof(gyre_segment_head_t), 256)

typedef struct piece {
    SLIST_ENTRY(piece) link;
    size_t offset;
} piece_t;

/* The pieces of one size. Their last user may be a peer, who tells nobody, so free ones are found by a sweep. */
typedef struct size_class {
    SLIST_ENTRY(size_class) link;
    size_t bytes;
    SLIST_HEAD(pieces, piece) taken, free;
    size_t count, taken_since_sweep;
} size_class_t;

/* A sweep waits until one piece in so many has been taken since the last. That bounds both its cost for each piece, and
 * the share of pieces that are free but not yet found. */
enum { SWEEP_SHARE = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, size_class) size_classes;
static size_t heap_bytes;

static size_class_t *find_size_class(size_t bytes)
{
    size_class_t *class = NULL;
    SLIST_FOREACH (class, &size_classes, link)
        if (class->bytes == bytes)
            return class;
    if ((class = calloc(1, sizeof *class))) {
        class->bytes = bytes;
        SLIST_INSERT_HEAD(&size_classes, class, link);
    }
    return class;
}

static void sweep(size_class_t *class)
{
    struct pieces unswept = class->taken;
    SLIST_INIT(&class->taken);
    for (piece_t *piece; (piece = SLIST_FIRST(&unswept));) {
        SLIST_REMOVE_HEAD(&unswept, link);
        gyre_shm_head_t *head = gyre_peer_at(gyre_peer_self(), piece->offset);
        struct pieces *list = atomic_load_explicit(&head->users, memory_order_acquire) ? &class->taken : &class->free;
        SLIST_INSERT_HEAD(list, piece, link);
    }
    class->taken_since_sweep = 0;
}

static bool extend(size_class_t *class)
{
    size_t heap_top = HEAP_START + heap_bytes;
    piece_t *piece = malloc(sizeof *piece);
    if (!piece || heap_top + class->bytes > GYRE_HEAP_END || !gyre_peer_reserve(heap_top, class->bytes)) {
        free(piece);
        return false;
    }
    piece->offset = heap_top;
    heap_bytes += class->bytes;
    class->count++;
    SLIST_INSERT_HEAD(&class->free, piece, link);
    return true;
}

size_t gyre_shm_allocate(size_t bytes)
{
    GYRE_LOCK(&lock);
    /* Few sizes, so that pieces find new owners. */
    size_class_t *class = find_size_class(gyre_round_up(bytes, 4 * GYRE_KIB));
    if (!class)
        return 0;
    if (SLIST_EMPTY(&class->free) && (class->taken_since_sweep >= class->count / SWEEP_SHARE || !extend(class)))
        sweep(class);
    if (SLIST_EMPTY(&class->free) && !extend(class))
        return 0;
    piece_t *piece = SLIST_FIRST(&class->free);
    SLIST_REMOVE_HEAD(&class->free, link);
    SLIST_INSERT_HEAD(&class->taken, piece, link);
    class->taken_since_sweep++;
    gyre_shm_head_t *head = memset(gyre_peer_at(gyre_peer_self(), piece->offset), 0, class->bytes);
    head->users = 1;
    return piece->offset;
}

static void forget(struct pieces *pieces)
{
    for (piece_t *piece; (piece = SLIST_FIRST(pieces)); free(piece))
        SLIST_REMOVE_HEAD(pieces, link);
}

void gyre_shm_finalize(void)
{
    for (size_class_t *first; (first = SLIST_FIRST(&size_classes)); free(first)) {
        SLIST_REMOVE_HEAD(&size_classes, link);
        forget(&first->taken);
        forget(&first->free);
    }
    heap_bytes = 0;
}
