/* A stream communicator's staging memory. Nothing is freed before the end, since that would wait for the stream. The
 * caller locks. */
#pragma once

#include "kernels/device.h"
#include "kernels/messages.h"

/* A piece keeps its use, since each has its own rule for when a piece may be given back. */
typedef enum {
    GYRE_POOL_DEVICE,  /* for one collective: at once, since the next comes later in the stream */
    GYRE_POOL_PINNED,  /* likewise */
    GYRE_POOL_MESSAGE, /* pinned: once its wait is enqueued, or if it was captured, when the graphs are gone */
    GYRE_POOL_TABLE,   /* pinned, and written by the host: when the stream has passed it */
    GYRE_POOL_USES
} gyre_pool_use_t;

typedef struct gyre_pool_piece {
    struct gyre_pool_piece *next_free, *next;
    gyre_pool_use_t use;
    size_t bytes;
    uint64_t address;
    gyre_ticket_t *ticket; /* of a pinned piece; zeroed at first */
} gyre_pool_piece_t;

/* Zeroed, but for the device. */
typedef struct {
    gyre_device_t *device;
    gyre_pool_piece_t *pieces, *free[GYRE_POOL_USES];
    struct gyre_pool_slab *slabs[2]; /* pinned, and on the device; the newest first */
} gyre_pool_t;

/* NULL if out of memory. */
gyre_pool_piece_t *gyre_pool_take(gyre_pool_t *pool, gyre_pool_use_t use, size_t bytes);

/* Accepts NULL, and leaves it. */
void gyre_pool_give_back(gyre_pool_t *pool, gyre_pool_piece_t **piece);

/* Waits for the context's kernels. */
void gyre_pool_close(gyre_pool_t *pool);
