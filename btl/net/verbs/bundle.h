/* A bundle: all the paths to one peer, and what each end knows of them.
 *
 * A path is made when a receiver first picks it, and is dead for good once either end says so. There is no handshake
 * of its own: every notice between the two ranks carries its writer's view, and the reader catches up with that.
 */
#pragma once

#include "btl/net/verbs/path.h"

typedef uint32_t gyre_path_set_t; /* bit i stands for path i */

static inline bool gyre_path_is_in(gyre_path_set_t set, int path)
{
    return set >> path & 1U;
}

typedef struct {
    gyre_path_set_t connected, dead;
    gyre_path_end_t ends[GYRE_VERBS_RAILS];
} gyre_bundle_view_t;

typedef struct {
    const gyre_verbs_rails_t *rails;
    gyre_oob_t *oob;
    int peer;
    int count, width;
    gyre_path_t paths[GYRE_VERBS_RAILS];
    gyre_bundle_view_t view;
    gyre_path_set_t connected_there;
    unsigned turn;
} gyre_bundle_t;

/* False if no rail of ours can talk to one of theirs. */
bool gyre_bundle_init(gyre_bundle_t *bundle, const gyre_verbs_rails_t *rails, gyre_oob_t *oob, int peer,
                      const gyre_verbs_addresses_t *theirs);
void gyre_bundle_close(gyre_bundle_t *bundle);

/* The open paths that a message of this size should come in on. Empty if all are dead. */
gyre_path_set_t gyre_bundle_pick(gyre_bundle_t *bundle, size_t bytes);

/* The paths that can be written to. */
gyre_path_set_t gyre_bundle_ready(const gyre_bundle_t *bundle);

void gyre_bundle_learn(gyre_bundle_t *bundle, const gyre_bundle_view_t *theirs);
void gyre_bundle_poll(gyre_bundle_t *bundle);

/* Close a path that has failed, unless `fault` is NULL. */
void gyre_bundle_check(gyre_bundle_t *bundle, int path, const char *fault);

/* Failures are remembered across the networks of the process, until this. */
void gyre_bundle_forget_failures(void);
