/* Scratch memory, which belongs to the process: one pool for each device, and one in the shared segment.
 *
 * A pool exists from its first claim until it is trimmed. The caller holds the engine's lock.
 */
#ifndef GYRE_BTL_SCRATCH_H
#define GYRE_BTL_SCRATCH_H

#include "btl/exports.h"
#include "btl/net/net.h"

typedef struct gyre_pool gyre_pool_t;

/* Zeroed, it claims nothing. */
typedef struct gyre_claim {
    struct gyre_claim *next;
    gyre_pool_t *pool;
    size_t offset, bytes;
    bool running; /* set by the holder once its call is certain to end and release it */
} gyre_claim_t;

/* NULL if the memory cannot be had. */
gyre_pool_t *gyre_pool_on_device(gyre_device_t *device);
gyre_pool_t *gyre_pool_on_host(void);

const gyre_region_t *gyre_pool_region(const gyre_pool_t *pool);

/* A device pool, for peers to map. */
gyre_export_t gyre_pool_export(gyre_pool_t *pool);

typedef enum {
    GYRE_CLAIM_MADE,
    GYRE_CLAIM_LATER,     /* running calls hold the room: safe to wait for */
    GYRE_CLAIM_CONTESTED, /* calls that still vote hold it, and may be waiting for this one elsewhere */
    GYRE_CLAIM_TOO_LARGE, /* for the pool, or for what quarantine has left of it */
} gyre_claim_answer_t;

gyre_claim_answer_t gyre_claim_make(gyre_claim_t *claim, gyre_pool_t *pool, size_t bytes);
void gyre_claim_release(gyre_claim_t *claim);

/* Give a claim up for good, since something may still write to its memory. */
void gyre_claim_quarantine(gyre_claim_t *claim);

/* Take an unclaimed device pool out of use; NULL if there is none. Destroying it blocks, and needs no lock. */
gyre_pool_t *gyre_pools_trim(void);
void gyre_pool_destroy(gyre_pool_t *pool);

void gyre_pools_finalize(void);

#endif
