/* Scratch memory, which belongs to the process: one pool for each device, and one in the shared segment.
 *
 * A pool exists from its first reservation until it is trimmed. Safe on any thread, and no thread waits while another
 * allocates a pool.
 */
#pragma once

#include "btl/exports.h"
#include "btl/net/net.h"

#include <sys/queue.h>

/* A reservation. Zeroed, it holds nothing. */
typedef struct gyre_scratch {
    TAILQ_ENTRY(gyre_scratch) link;
    struct gyre_pool *pool;
    const gyre_region_t *region; /* the whole pool */
    size_t offset, bytes;
    atomic_bool running; /* set by the holder once its call is certain to end and release it */
} gyre_scratch_t;

typedef enum {
    GYRE_SCRATCH_RESERVED,
    GYRE_SCRATCH_LATER,     /* running calls hold the room, or the pool is being allocated: safe to wait for */
    GYRE_SCRATCH_CONTESTED, /* calls that still vote hold it, and may be waiting for this one elsewhere */
    GYRE_SCRATCH_TOO_LARGE, /* for the pool, or for what quarantine has left of it */
    GYRE_SCRATCH_NO_MEMORY,
} gyre_scratch_status_t;

/* In the host's pool if `device` is NULL. */
gyre_scratch_status_t gyre_scratch_reserve(gyre_scratch_t *scratch, gyre_device_t *device, size_t bytes);
void gyre_scratch_release(gyre_scratch_t *scratch);

/* Never use its memory again, since something may still write to it. */
void gyre_scratch_quarantine(const gyre_scratch_t *scratch);

/* Its device pool, for peers to map. */
gyre_export_t gyre_scratch_export(const gyre_scratch_t *scratch);

/* Free one device pool that is not in use, which waits for the program's kernels. False if there is none. */
bool gyre_scratch_trim(void);

void gyre_scratch_finalize(void);
