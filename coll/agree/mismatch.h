/* Ranks that disagree: find out who passed what, and say so once. Both use the OOB. */
#pragma once

#include "coll/agree/vote.h"

/* Zeroed, but for the call. */
typedef struct {
    const gyre_call_t *call;
    int step;
    void *gathered;
} gyre_mismatch_t;

/* After a vote whose signatures differed. */
gyre_status_t gyre_mismatch_report(gyre_mismatch_t *mismatch, gyre_vote_t *vote);

/* coll_gyre_check: in a v-variant, what each rank sends to another must be what that one expects. */
gyre_status_t gyre_mismatch_check_counts(gyre_mismatch_t *mismatch, gyre_vote_t *vote);
