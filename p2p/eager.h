/* A stream communicator's eager buffer: device memory in which the ranks of the node have slots for their enqueued
 * sends.
 *
 * A send's kernel writes into free slots, and the proxy sends a token in place of the data. The receiver alone sees to
 * the rest, so a send never depends on its own GPU again. If no slots are free, the message goes through host memory.
 * A sender gets its first slots, and those that plain receives have emptied, with the next enqueued receive from it.
 */
#pragma once

#include "coll/stream/fused.h"
#include "kernels/messages.h"

#include <sys/queue.h>

enum { GYRE_EAGER_LEAST_BYTES = 4096 }; /* a shorter message is no slower through host memory */

typedef struct {
    int rank;
    uint32_t id, slot_bytes;  /* of its buffer */
    uint64_t base;            /* as mapped here; 0 if it is not */
    bool reaches;             /* it has been seen to write here */
    _Atomic uint64_t unowned; /* its slots here that are empty, but not yet its own again */
} gyre_neighbour_t;

/* Zeroed, it is closed. */
typedef struct gyre_eager {
    gyre_device_t *device;
    uint64_t base; /* 0 if kernels do not post this rank's messages */
    uint32_t id, slot_bytes;
    int count, self; /* among the neighbours, which are the ranks of this node that have slots */
    gyre_neighbour_t neighbours[GYRE_EAGER_RANKS];
    LIST_ENTRY(gyre_eager) link;
} gyre_eager_t;

/* Collective, but each rank has its own outcome. `device` is NULL on a rank without a CUDA stream. Without `tokens`,
 * there are no slots. */
gyre_status_t gyre_eager_open(gyre_eager_t *eager, gyre_device_t *device, bool tokens, int rank, int ranks,
                              gyre_gather_t *gather, void *context);

/* When no kernel or receive is left that may use it. Waits for the context's kernels. */
void gyre_eager_close(gyre_eager_t *eager);

/* NULL if that rank is none. */
gyre_neighbour_t *gyre_eager_neighbour(gyre_eager_t *eager, int rank);

/* That a message of this length takes; 0 if it is too short or too long. */
unsigned gyre_eager_slots(uint32_t slot_bytes, size_t bytes);

/* Where a sender's slots start in a buffer. */
uint64_t gyre_eager_slots_at(uint64_t base, uint32_t slot_bytes, int sender);

/* What an enqueued receive finds: the slots from `slot` on, or with GYRE_NO_SLOT the bytes at `host`. With `grants`,
 * the sender gets all its empty slots too. */
gyre_arrival_t gyre_eager_arrival(gyre_eager_t *eager, int rank, unsigned slot, uint64_t host, size_t bytes,
                                  bool grants);

/* For a plain receive, on any thread: copies the first `kept` of a message's bytes to host memory, and waits. Fails if
 * the buffer is gone. */
gyre_status_t gyre_eager_fetch(uint32_t id, int rank, unsigned slot, size_t bytes, void *host, size_t kept);
