/* A message's cell in its sender's segment, where the two ends agree on its route.
 *
 *     OPEN ─▶ CLAIMED ─▶ DIRECT ─▶ (done)      the receiver copies from the sender's buffer
 *       │        │    └▶ BOUNCE ─▶ (done)      from chunks that the sender packs into its scratch
 *       └────────┴─────────┴─────▶ HOST        either end gives up, and all of it goes through host memory
 *
 * The receiver makes every move but that to HOST, which is final. Safe on any thread.
 */
#pragma once

#include "coll/desc/reason.h"
#include "kernels/parameters.h"
#include "p2p/reach.h"

#include <sys/queue.h>

enum { GYRE_CELLS = 1 << 14, GYRE_BOUNCE_DEPTH = 2 };

typedef enum {
    GYRE_ROUTE_OPEN,
    GYRE_ROUTE_CLAIMED,
    GYRE_ROUTE_DIRECT,
    GYRE_ROUTE_BOUNCE,
    GYRE_ROUTE_HOST
} gyre_route_t;

typedef struct gyre_cell {
    _Alignas(64) _Atomic gyre_route_t route;
    _Atomic gyre_reason_t reason;      /* for HOST */
    _Atomic gyre_detour_t detour;      /* for BOUNCE */
    atomic_bool ready;                 /* the buffer may be read, and the sender knows the receiver's segment */
    atomic_bool done;                  /* the receiver has let go of the cell, and of its tag */
    _Atomic size_t produced, consumed; /* bytes, through BOUNCE */
    size_t wanted;                     /* these two come with the claim */
    gyre_peer_address_t receiver;

    gyre_export_t export;  /* of the buffer, if any */
    gyre_strides_t source; /* from the start of that */
    gyre_gpu_address_t gpu;
    const void *device; /* for a receiver in the same process, */
    uint64_t base;      /* which needs no export */

    gyre_export_t scratch; /* these come with the first chunk */
    size_t scratch_offset, chunk;

    uint32_t index, offset;              /* among the sender's cells, and in its segment */
    struct gyre_cell *_Atomic *noted_at; /* by the sender; that is cleared before the cell serves again */
    STAILQ_ENTRY(gyre_cell) link;
} gyre_cell_t;

/* An open one. NULL if there are too many, or there is no shared memory. */
gyre_cell_t *gyre_cell_take(void);

/* It serves again once it is done. */
void gyre_cell_give_back(gyre_cell_t *cell);

static inline bool gyre_cell_move(gyre_cell_t *cell, gyre_route_t from, gyre_route_t to)
{
    return atomic_compare_exchange_strong(&cell->route, &from, to);
}

static inline void gyre_cell_give_up(gyre_cell_t *cell, gyre_reason_t reason)
{
    if (cell->route != GYRE_ROUTE_HOST)
        cell->reason = reason;
    cell->route = GYRE_ROUTE_HOST;
}

void gyre_cells_finalize(void);
