/* Small collectives over the courier, in log N steps, for when ranks share no memory or not yet. */
#ifndef GYRE_COLL_EXCHANGE_H
#define GYRE_COLL_EXCHANGE_H

#include "btl/courier.h"
#include "coll/ballot.h"

typedef struct {
    gyre_courier_t *courier;
    int tag;
    int distance; /* of the step in flight; 0 before the first */
    gyre_letter_t *sent, *received;
    gyre_tally_t incoming;
} gyre_exchange_t;

static inline void gyre_exchange_start(gyre_exchange_t *exchange, gyre_courier_t *courier, int tag)
{
    *exchange = (gyre_exchange_t){.courier = courier, .tag = tag};
}

/* Call one of these, with the same arguments, until it is no longer GYRE_PENDING. */

/* Folds every rank's tally into this one. */
gyre_status_t gyre_exchange_tally(gyre_exchange_t *exchange, gyre_tally_t *tally);

/* `items` has room for one from each rank, and starts with this rank's. gyre_exchange_index tells where each ends up.
 */
gyre_status_t gyre_exchange_gather(gyre_exchange_t *exchange, void *items, size_t item_bytes);

static inline int gyre_exchange_index(const gyre_courier_t *courier, int rank)
{
    return (rank - courier->rank + courier->size) % courier->size;
}

/* Rank r gets to[r] of rank s as from[s]. Takes N steps. */
gyre_status_t gyre_exchange_transpose(gyre_exchange_t *exchange, const uint64_t *to, uint64_t *from);

/* The root's answer, for each other rank whose block has at least `least` bytes; and hearing it. */
gyre_status_t gyre_exchange_tell(gyre_exchange_t *exchange, const gyre_buffer_t *blocks, size_t least, bool answer);
gyre_status_t gyre_exchange_hear(gyre_exchange_t *exchange, int root, bool *answer);

/* Their memory must then stay. */
void gyre_exchange_cancel(gyre_exchange_t *exchange);

#endif
