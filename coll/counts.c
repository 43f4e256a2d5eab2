/* coll_gyre_check: in a v-variant, what each rank sends to another must be what that one expects. */
#include "base/log.h"
#include "coll/line.h"

#include <stdlib.h>

static uint64_t bytes_for(const gyre_buffer_t *buffer, int peer)
{
    return buffer->count ? gyre_buffer_block(buffer, buffer->count > 1 ? peer : 0).bytes : 0;
}

static uint64_t *sent_here(const gyre_line_t *line)
{
    return (uint64_t *)line->job.gathered + line->group->courier.size;
}

/* The first rank that sends this one something else than it expects, or -1. */
static int find_mismatch(const gyre_line_t *line)
{
    const gyre_call_t *call = line->call;
    const gyre_traits_t *traits = &gyre_traits[call->ask.collective];
    int self = line->group->courier.rank;
    for (int peer = 0; peer < line->group->courier.size; peer++) {
        bool sends_here = !traits->rooted || call->ask.root == (traits->many_inputs ? peer : self);
        bool differs = sent_here(line)[peer] != bytes_for(&call->buffer[GYRE_OUTPUT], peer);
        if (sends_here && differs && !(peer == self && call->in_place))
            return peer;
    }
    return -1;
}

static void announce_counts(const gyre_line_t *line)
{
    char name[GYRE_CALL_NAME_BYTES];
    int peer = find_mismatch(line);
    gyre_warn("the counts of %s on %s do not match: rank %d sends %llu bytes to rank %d, which expects %llu",
              gyre_call_name(&line->call->ask, name), line->group->name(line->group), peer,
              (unsigned long long)sent_here(line)[peer], line->group->courier.rank,
              (unsigned long long)bytes_for(&line->call->buffer[GYRE_OUTPUT], peer));
}

static gyre_status_t fail_for_counts(gyre_line_t *line)
{
    gyre_vote_refused(line);
    return GYRE_OK;
}

/* The lowest rank that has found a mismatch speaks, and one more vote keeps the others until it has. */
static gyre_status_t counts_checked(gyre_line_t *line)
{
    if (line->tally.reason) {
        bool speaks = line->tally.culprit == line->group->courier.rank;
        if (speaks)
            announce_counts(line);
        gyre_vote_prepare(line, speaks ? GYRE_REASON_COUNTS : GYRE_REASON_NONE);
        return gyre_vote_open(line, fail_for_counts);
    }
    free(line->job.gathered);
    line->job.gathered = NULL;
    line->tally = line->job.asked;
    return gyre_line_go(line, gyre_decide);
}

static gyre_status_t swap_counts(gyre_line_t *line)
{
    gyre_status_t status = gyre_exchange_transpose(&line->exchange, line->job.gathered, sent_here(line));
    if (status != GYRE_OK)
        return status;
    gyre_vote_prepare(line, find_mismatch(line) < 0 ? GYRE_REASON_NONE : GYRE_REASON_COUNTS);
    return gyre_vote_open(line, counts_checked);
}

gyre_status_t gyre_check_counts(gyre_line_t *line)
{
    int size = line->group->courier.size;
    uint64_t *to = malloc(2 * (size_t)size * sizeof *to);
    if (!to)
        return GYRE_ERR_MEMORY;
    for (int peer = 0; peer < size; peer++)
        to[peer] = bytes_for(&line->call->buffer[GYRE_INPUT], peer);
    line->job.gathered = to;
    return gyre_line_exchange(line, swap_counts);
}
