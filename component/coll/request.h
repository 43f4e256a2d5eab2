/* The request of a nonblocking or persistent call that gyre has a hand in.
 *
 *     NEW ─▶ (QUEUED) ─▶ DECIDING ─▶ NATIVE ─────────────────▶ OVER
 *                                 └▶ HANDED_BACK ─▶ ON_HOST ─▶
 *                                                └▶ EXCHANGING ▶
 *
 * The previous module must get a communicator's nonblocking calls in call order. So they form a backlog, which a call
 * leaves when it runs natively or on the host, and only the first in it is looked at. Nothing here waits for a rank.
 */
#pragma once

#include "component/coll/args/keep.h"
#include "component/coll/fallback.h"
#include "component/coll/neighbours.h"

typedef enum {
    GYRE_REQUEST_NEW,         /* started, and not yet seen by the thread that advances requests */
    GYRE_REQUEST_QUEUED,      /* behind an earlier call */
    GYRE_REQUEST_DECIDING,    /* in the engine's votes */
    GYRE_REQUEST_NATIVE,      /* the engine runs it */
    GYRE_REQUEST_HANDED_BACK, /* it waits for the program's earlier work on its buffers, and for room on the host */
    GYRE_REQUEST_ON_HOST,
    GYRE_REQUEST_EXCHANGING, /* messages with its neighbours */
    GYRE_REQUEST_OVER,
} gyre_request_state_t;

typedef struct gyre_request {
    ompi_coll_base_nbc_request_t super; /* the bindings write into it */
    gyre_module_t *module;
    gyre_kept_t kept;
    gyre_call_t call;
    gyre_fallback_t fallback;
    gyre_neighbours_t neighbours;
    gyre_reason_t lasting_obstacle; /* of a persistent one: what does not depend on the memory */
    gyre_queue_t *queue;            /* of a persistent one that may run natively */

    gyre_request_state_t state;
    TAILQ_ENTRY(gyre_request) link;        /* among the new, the polled, or those that are over */
    STAILQ_ENTRY(gyre_request) in_backlog; /* of its communicator */
    uint64_t began, range;
    gyre_watchdog_t watch; /* while it is on the host */
    gyre_path_t path;
    int result;
    atomic_bool settled;
} gyre_request_t;

/* Takes over the described call, even if it fails and returns NULL. Open MPI starts a persistent one, and frees both.
 */
gyre_request_t *gyre_request_new(gyre_module_t *module, const gyre_arguments_t *arguments, gyre_call_t *call);

/* Start a located call, through the engine if it is admitted. */
void gyre_request_start(gyre_request_t *request, bool admitted);

/* When the component closes. */
void gyre_requests_stop(void);
