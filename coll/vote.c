/* One round of voting: through the boards within a warm node, and over the courier for everyone else. */
#include "base/log.h"
#include "coll/line.h"

#include <float.h>

gyre_ballot_t *gyre_vote_prepare(gyre_line_t *line, gyre_reason_t reason)
{
    line->ballot.tally = (gyre_tally_t){
        .ask = line->call->ask, .reason = reason, .culprit = line->group->courier.rank, .least = {FLT_MAX, FLT_MAX}};
    return &line->ballot;
}

gyre_status_t gyre_line_exchange(gyre_line_t *line, gyre_phase_t *phase)
{
    gyre_exchange_start(&line->exchange, &line->group->courier, GYRE_TAG_VOTES + gyre_line_index(line));
    line->needs_courier = true;
    return gyre_line_go(line, phase);
}

static gyre_status_t count_everywhere(gyre_line_t *line)
{
    gyre_status_t status = gyre_exchange_tally(&line->exchange, &line->tally);
    if (status != GYRE_OK)
        return status;
    line->needs_courier = false;
    return gyre_line_go(line, line->after_vote);
}

bool gyre_vote_has_posted(const gyre_line_t *line, int local)
{
    return atomic_load_explicit(&line->boards[local]->posted[line->round % 2].round, memory_order_acquire) >=
           line->round;
}

static gyre_status_t count_on_node(gyre_line_t *line)
{
    const gyre_group_state_t *state = line->state;
    /* Each line comes from another core, so they are all asked for at once. */
    for (int local = line->counted; local < state->local_size; local++)
        __builtin_prefetch(&line->boards[local]->posted[line->round % 2].round);
    for (; line->counted < state->local_size; line->counted++) {
        bool posted = gyre_vote_has_posted(line, line->counted);
        if (line->boards[line->counted]->abandoned) {
            gyre_warn("rank %d has given up on %s after an error or a time-out", state->local_ranks[line->counted],
                      line->group->name(line->group));
            return GYRE_ERR_PEER;
        }
        if (!posted)
            return GYRE_PENDING;
        __builtin_prefetch(gyre_vote_ballot(line, line->counted)->views);
        gyre_tally_fold(&line->tally, &gyre_vote_ballot(line, line->counted)->tally);
    }
    return line->group->many_nodes ? gyre_line_exchange(line, count_everywhere) : gyre_line_go(line, line->after_vote);
}

gyre_status_t gyre_vote_open(gyre_line_t *line, gyre_phase_t *next)
{
    line->tally = line->ballot.tally;
    line->after_vote = next;
    if (!line->group->warm)
        return gyre_line_exchange(line, count_everywhere);
    gyre_board_t *board = line->boards[line->state->local];
    line->round++;
    board->posted[line->round % 2].ballot = line->ballot;
    atomic_store_explicit(&board->posted[line->round % 2].round, line->round, memory_order_release);
    line->counted = 0;
    line->needs_courier = false;
    return gyre_line_go(line, count_on_node);
}

bool gyre_vote_refused(gyre_line_t *line)
{
    gyre_reason_t reason = line->tally.reason;
    if (reason == GYRE_REASON_NONE)
        return false;
    if (reason < GYRE_FIRST_FAULT) {
        gyre_line_hand_back(line, reason, line->tally.culprit);
    } else {
        line->call->reason = reason;
        line->call->culprit = line->tally.culprit;
        gyre_line_finish(line, GYRE_FAILED, gyre_fault_status(reason));
    }
    return true;
}
