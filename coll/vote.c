/* One round of voting: through the boards within a warm node, and over the courier for everyone else.
 *
 * A rank may leave a revocable vote, and then all hand the call back. It marks its ballot as in doubt, and lets it
 * stand after all if every other rank has posted. The others count only once they have seen all ballots, and then all
 * standing. So either the one that leaves sees the last ballot, or whoever sees the last ballot sees it leave.
 */
#include "base/log.h"
#include "base/patience.h"
#include "base/settings.h"
#include "coll/line.h"

#include <float.h>

/* A mark is a round, and in its low bits one of these; after LEFT come the reasons for leaving. */
enum { STANDS, IN_DOUBT, LEFT, STATE_BITS = 8, STATE_MASK = (1 << STATE_BITS) - 1 };

static _Atomic uint64_t *mark_of(const gyre_line_t *line, int local)
{
    return &line->boards[local]->posted[line->side].mark;
}

static void set_mark(const gyre_line_t *line, unsigned state, memory_order order)
{
    atomic_store_explicit(mark_of(line, line->state->local), line->round << STATE_BITS | state, order);
}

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
    return *mark_of(line, local) >> STATE_BITS >= line->round;
}

static bool has_given_up(const gyre_line_t *line, int local)
{
    if (!line->boards[local]->abandoned)
        return false;
    gyre_warn("rank %d has given up on %s after an error or a time-out", line->state->local_ranks[local],
              line->group->name(line->group));
    return true;
}

/* Why a rank has left this round, if it has. One that is in a later round no longer says. */
static gyre_reason_t departure(const gyre_line_t *line, uint64_t mark)
{
    if (mark >> STATE_BITS != line->round)
        return mark >> STATE_BITS > line->round ? GYRE_REASON_LATE : GYRE_REASON_NONE;
    return (mark & STATE_MASK) > LEFT ? (gyre_reason_t)((mark & STATE_MASK) - LEFT) : GYRE_REASON_NONE;
}

static gyre_status_t leave(gyre_line_t *line, gyre_reason_t reason, int culprit)
{
    set_mark(line, LEFT + reason, memory_order_release);
    return gyre_line_hand_back(line, reason, culprit);
}

static gyre_status_t count_on_node(gyre_line_t *line)
{
    const gyre_group_state_t *state = line->state;
    /* Each line comes from another core, so they are all asked for at once. */
    for (int local = line->counted; local < state->local_size; local++)
        __builtin_prefetch(mark_of(line, local));
    for (; line->counted < state->local_size; line->counted++) {
        uint64_t mark = *mark_of(line, line->counted);
        if (has_given_up(line, line->counted))
            return GYRE_ERR_PEER;
        if (departure(line, mark))
            return leave(line, departure(line, mark), state->local_ranks[line->counted]);
        if (mark != (line->round << STATE_BITS | STANDS))
            return GYRE_PENDING;
        __builtin_prefetch(gyre_vote_ballot(line, line->counted)->views);
        gyre_tally_fold(&line->tally, &gyre_vote_ballot(line, line->counted)->tally);
    }
    line->turns = true;
    return line->group->many_nodes ? gyre_line_exchange(line, count_everywhere) : gyre_line_go(line, line->after_vote);
}

/* The first rank that has not posted, or -1. */
static int find_absentee(const gyre_line_t *line)
{
    for (int local = 0; local < line->state->local_size; local++)
        if (!gyre_vote_has_posted(line, local))
            return local;
    return -1;
}

static gyre_status_t stop_waiting(gyre_line_t *line)
{
    set_mark(line, IN_DOUBT, memory_order_seq_cst);
    int absentee = find_absentee(line);
    if (absentee >= 0)
        return leave(line, GYRE_REASON_LATE, line->state->local_ranks[absentee]);
    set_mark(line, STANDS, memory_order_seq_cst);
    return gyre_line_go(line, count_on_node);
}

/* A program that is outside MPI is not being held up. */
static gyre_status_t await_all(gyre_line_t *line)
{
    static gyre_patience_t patience;
    gyre_job_t *job = &line->job;
    if (find_absentee(line) < 0)
        return gyre_line_go(line, count_on_node);
    for (int local = 0; local < line->state->local_size; local++) {
        gyre_reason_t reason = departure(line, *mark_of(line, local));
        if (reason)
            return leave(line, reason, line->state->local_ranks[local]);
        if (has_given_up(line, local))
            return GYRE_ERR_PEER;
    }
    if (!job->leaves || !line->inside_mpi)
        return GYRE_PENDING;
    if (!job->waiting_since)
        job->waiting_since = gyre_clock_ns();
    uint64_t longest = (uint64_t)(gyre_settings.eager_wait * GYRE_NS_PER_SECOND);
    return gyre_patience_lasts(&patience, job->waiting_since, longest) ? GYRE_PENDING : stop_waiting(line);
}

static void next_round(gyre_line_t *line)
{
    line->round++;
    line->side ^= line->turns;
    line->turns = false;
}

static void post(gyre_line_t *line, memory_order order)
{
    next_round(line);
    line->boards[line->state->local]->posted[line->side].ballot = line->ballot;
    set_mark(line, STANDS, order);
    line->counted = 0;
    line->needs_courier = false;
}

gyre_status_t gyre_vote_open(gyre_line_t *line, gyre_phase_t *next)
{
    line->tally = line->ballot.tally;
    line->after_vote = next;
    if (!line->group->warm)
        return gyre_line_exchange(line, count_everywhere);
    post(line, memory_order_release);
    return gyre_line_go(line, count_on_node);
}

gyre_status_t gyre_vote_open_revocable(gyre_line_t *line, gyre_phase_t *next, bool leaves)
{
    line->tally = line->ballot.tally;
    line->after_vote = next;
    line->job.leaves = leaves;
    line->job.waiting_since = 0;
    post(line, memory_order_seq_cst);
    return gyre_line_go(line, await_all);
}

gyre_status_t gyre_vote_decline(gyre_line_t *line, gyre_reason_t reason)
{
    next_round(line);
    return leave(line, reason, line->group->courier.rank);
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
