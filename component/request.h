/* The request of a nonblocking or persistent call that gyre has a hand in.
 *
 *     started ─▶ the engine decides ─▶ native ─────────────────────────────────────────────▶ complete
 *                                   └▶ in turn: copy in ─▶ the previous module ─▶ copy out ─▶
 */
#ifndef GYRE_COMPONENT_REQUEST_H
#define GYRE_COMPONENT_REQUEST_H

#include "coll/watch.h"
#include "component/chain.h"
#include "component/keep.h"
#include "component/stage.h"

typedef struct gyre_request {
    ompi_coll_base_nbc_request_t super; /* the bindings write into it */
    gyre_module_t *module;
    gyre_kept_t kept;
    gyre_call_t call;
    gyre_reason_t lasting_obstacle; /* of a persistent one: what does not depend on the memory */
    gyre_line_t *line;              /* of a persistent one that may run natively */

    struct gyre_request *next;
    uint64_t began, range;
    bool in_line; /* it holds back the communicator's later nonblocking calls */
    bool on_host; /* `inner` or `chain` is running */
    bool staged;
    gyre_stage_t stage;
    ompi_request_t *inner;
    gyre_chain_t *chain;
    gyre_watch_t watch; /* while it is on the host */
    int result;
    atomic_bool settled; /* see gyre_request_take_over */
} gyre_request_t;

/* Any thread may have completed the request. Open MPI hands it over with fences, which ThreadSanitizer cannot see, so
 * whoever frees or restarts it also acquires what that thread released. */
static inline void gyre_request_take_over(gyre_request_t *request)
{
    (void)atomic_load_explicit(&request->settled, memory_order_acquire);
}

/* Takes over the described call, even if it fails and returns NULL. */
gyre_request_t *gyre_request_new(gyre_module_t *module, const gyre_arguments_t *arguments, gyre_call_t *call);
void gyre_request_destroy(gyre_request_t *request);

/* Make what runs the call on the host: the previous module's request, or a chain. A nonblocking call starts with it. */
int gyre_request_make_inner(gyre_request_t *request, ompi_info_t *info);

/* Start a located call, through the engine if it is admitted. */
void gyre_request_start(gyre_request_t *request, bool admitted);

/* persistent.c */
int gyre_request_restart(size_t count, ompi_request_t **requests);

#endif
