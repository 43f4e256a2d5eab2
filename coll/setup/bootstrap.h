/* Give a vote its sync blocks: a communicator's own when it turns warm, and a persistent request's when it is made. */
#pragma once

#include "coll/agree/vote.h"

/* Zeroed, but for `added` where that is needed. */
typedef struct {
    int step;
    void *gathered;
    gyre_vote_t *added;   /* the persistent request's; NULL if there was no memory for it */
    gyre_reason_t reason; /* this rank's, against it */
} gyre_bootstrap_t;

/* Over the OOB. The team is warm afterwards, unless the answer is GYRE_FALLBACK. */
gyre_status_t gyre_bootstrap_team(gyre_bootstrap_t *bootstrap, gyre_vote_t *vote);

gyre_status_t gyre_bootstrap_queue(gyre_bootstrap_t *bootstrap, gyre_vote_t *vote);

/* These never communicate. */
void gyre_bootstrap_undo_queue(gyre_vote_t *vote);
void gyre_bootstrap_undo_team(gyre_team_t *team);
