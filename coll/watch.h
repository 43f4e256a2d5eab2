/* Watch a call that waits, and when it has waited too long, say who is missing.
 *
 * Only inside an MPI call. Costs nothing but a look at the clock until the call has waited for a while.
 */
#ifndef GYRE_COLL_WATCH_H
#define GYRE_COLL_WATCH_H

#include "coll/engine.h"

/* Zeroed, it has not started. */
typedef struct {
    double since;
    bool listening;
    bool over; /* the warning has been given, here or elsewhere */
    bool unnumbered;
    double called_at, looked_at;
    bool *present; /* by rank, during a roll call */
} gyre_watch_t;

/* Starts the watch, if need be. Until this is true, polling does nothing. Needs no lock. */
bool gyre_watch_is_due(gyre_watch_t *watch);

/* `line` may be NULL for a call outside the engine, unless it is a persistent request's. GYRE_ERR_TIMEOUT once
 * coll_gyre_timeout has passed, and GYRE_ERR_LOST if a rank of the node has died. The engine's lock is held. */
gyre_status_t gyre_watch_poll(gyre_watch_t *watch, gyre_group_t *group, const gyre_line_t *line,
                              const gyre_call_t *call);
void gyre_watch_stop(gyre_watch_t *watch, gyre_group_t *group);

/* The same from outside the engine, for a call that waits in the previous module. */
gyre_status_t gyre_engine_watch(gyre_watch_t *watch, gyre_group_t *group, const gyre_line_t *line,
                                const gyre_call_t *call);
void gyre_engine_unwatch(gyre_watch_t *watch, gyre_group_t *group);

#endif
