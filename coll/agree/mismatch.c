/* Name the ranks whose calls or counts differ. A last vote keeps the others until the message is out, or an error
 * handler elsewhere could end the job before that. */
#include "coll/agree/mismatch.h"

#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>

enum { LISTED_CALLS = 6, LISTED_RANKS = 12 };

static bool same(const gyre_signature_t *a, const gyre_signature_t *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* "rank 2 on n1", "ranks 0, 1, 3", or "ranks 0, 1, ... (900 ranks)". */
static void print_ranks(FILE *text, gyre_oob_t *oob, const gyre_signature_t *sigs, int first)
{
    int count = 0;
    for (int rank = first; rank < oob->size; rank++)
        count += same(&sigs[rank], &sigs[first]);
    if (count == 1) {
        fprintf(text, "rank %d on %s", first, oob->host(oob, first));
        return;
    }
    fprintf(text, "ranks %d", first);
    for (int rank = first + 1, listed = 1; rank < oob->size && listed < LISTED_RANKS; rank++) {
        if (same(&sigs[rank], &sigs[first])) {
            fprintf(text, ", %d", rank);
            listed++;
        }
    }
    if (count > LISTED_RANKS)
        fprintf(text, ", ... (%d ranks)", count);
}

/* On rank 0, where the gathered signatures are in rank order. */
static void announce(gyre_oob_t *oob, const gyre_signature_t *sigs)
{
    char list[3000] = "", sig[GYRE_SIGNATURE_TEXT_BYTES];
    FILE *text = fmemopen(list, sizeof list - 1, "w");
    const gyre_signature_t *listed[LISTED_CALLS];
    int count = 0;
    for (int rank = 0; text && rank < oob->size && count < LISTED_CALLS; rank++) {
        int known = 0;
        while (known < count && !same(listed[known], &sigs[rank]))
            known++;
        if (known < count)
            continue;
        listed[count++] = &sigs[rank];
        fputs(rank ? "; " : "", text);
        print_ranks(text, oob, sigs, rank);
        fprintf(text, " called %s", gyre_signature_text(&sigs[rank], sig));
    }
    if (text)
        fclose(text);
    gyre_warn("the ranks of %s disagree: %s. Every rank must make the same collective calls, in the same order",
              oob->name(oob), list);
}

static gyre_status_t gather_calls(void *state, gyre_vote_t *vote)
{
    gyre_mismatch_t *mismatch = state;
    gyre_oob_t *oob = vote->team->oob;
    if (!mismatch->gathered) {
        if (!(mismatch->gathered = malloc((size_t)oob->size * sizeof vote->sig)))
            return GYRE_ERR_MEMORY;
        memcpy(mismatch->gathered, &vote->sig, sizeof vote->sig);
    }
    gyre_status_t status = gyre_exchange_gather(&vote->exchange, mismatch->gathered, sizeof vote->sig);
    if (status != GYRE_OK)
        return status;
    if (oob->rank == 0)
        announce(oob, mismatch->gathered);
    free(mismatch->gathered);
    gyre_vote_prepare(vote, GYRE_REASON_NONE);
    return gyre_vote_open(vote);
}

gyre_status_t gyre_mismatch_report(gyre_mismatch_t *mismatch, gyre_vote_t *vote)
{
    static gyre_vote_step_t *const steps[] = {gather_calls, NULL};
    return gyre_vote_run(vote, steps, &mismatch->step, mismatch);
}

static uint64_t bytes_for(const gyre_buffer_t *buffer, int peer)
{
    return buffer->count ? gyre_buffer_block(buffer, buffer->count > 1 ? peer : 0).bytes : 0;
}

/* The first rank that sends this one something else than it expects, or -1. */
static int find_wrong_count(const gyre_call_t *call, const gyre_oob_t *oob, const uint64_t *sent_here)
{
    const gyre_traits_t *traits = &gyre_traits[call->sig.collective];
    for (int peer = 0; peer < oob->size; peer++) {
        bool sends_here = !traits->rooted || call->sig.root == (traits->many_inputs ? peer : oob->rank);
        bool differs = sent_here[peer] != bytes_for(&call->buffer[GYRE_OUTPUT], peer);
        if (sends_here && differs && !(peer == oob->rank && call->in_place))
            return peer;
    }
    return -1;
}

static gyre_status_t swap_counts(void *state, gyre_vote_t *vote)
{
    gyre_mismatch_t *mismatch = state;
    const gyre_oob_t *oob = vote->team->oob;
    uint64_t *counts = mismatch->gathered; /* those sent here, and then those sent from here */
    if (!counts) {
        if (!(counts = mismatch->gathered = malloc(2 * (size_t)oob->size * sizeof *counts)))
            return GYRE_ERR_MEMORY;
        for (int peer = 0; peer < oob->size; peer++)
            counts[oob->size + peer] = bytes_for(&mismatch->call->buffer[GYRE_INPUT], peer);
    }
    gyre_status_t status = gyre_exchange_transpose(&vote->exchange, counts + oob->size, counts);
    if (status != GYRE_OK)
        return status;
    gyre_vote_prepare(vote, find_wrong_count(mismatch->call, oob, counts) < 0 ? GYRE_REASON_NONE : GYRE_REASON_COUNTS);
    return gyre_vote_open(vote);
}

/* The lowest rank that has found a wrong count speaks. */
static gyre_status_t announce_counts(void *state, gyre_vote_t *vote)
{
    const gyre_mismatch_t *mismatch = state;
    const uint64_t *sent_here = mismatch->gathered;
    gyre_oob_t *oob = vote->team->oob;
    bool speaks = vote->result.reason && vote->result.culprit == oob->rank;
    if (speaks) {
        char name[GYRE_CALL_NAME_BYTES];
        int peer = find_wrong_count(mismatch->call, oob, sent_here);
        gyre_warn("the counts of %s on %s do not match: rank %d sends %llu bytes to rank %d, which expects %llu",
                  gyre_call_name(&vote->sig, name), oob->name(oob), peer, (unsigned long long)sent_here[peer],
                  oob->rank, (unsigned long long)bytes_for(&mismatch->call->buffer[GYRE_OUTPUT], peer));
    }
    free(mismatch->gathered);
    gyre_vote_prepare(vote, speaks ? GYRE_REASON_COUNTS : GYRE_REASON_NONE);
    return vote->result.reason ? gyre_vote_open(vote) : GYRE_OK;
}

gyre_status_t gyre_mismatch_check_counts(gyre_mismatch_t *mismatch, gyre_vote_t *vote)
{
    static gyre_vote_step_t *const steps[] = {swap_counts, announce_counts, NULL};
    gyre_status_t status = gyre_vote_run(vote, steps, &mismatch->step, mismatch);
    return status ? status : gyre_vote_status(vote);
}
