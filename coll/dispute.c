/* Ranks that disagree: find out who passed what, say so once, and fail everywhere. */
#include "base/log.h"
#include "coll/line.h"

#include <stdio.h>
#include <stdlib.h>

enum { LISTED_ASKS = 6, LISTED_RANKS = 12 };

static bool same(const gyre_ask_t *a, const gyre_ask_t *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* "rank 2 on n1", "ranks 0, 1, 3", or "ranks 0, 1, ... (900 ranks)". */
static void print_ranks(FILE *text, gyre_courier_t *courier, const gyre_ask_t *asks, int first)
{
    int count = 0;
    for (int rank = first; rank < courier->size; rank++)
        count += same(&asks[rank], &asks[first]);
    if (count == 1) {
        fprintf(text, "rank %d on %s", first, courier->host(courier, first));
        return;
    }
    fprintf(text, "ranks %d", first);
    for (int rank = first + 1, listed = 1; rank < courier->size && listed < LISTED_RANKS; rank++) {
        if (same(&asks[rank], &asks[first])) {
            fprintf(text, ", %d", rank);
            listed++;
        }
    }
    if (count > LISTED_RANKS)
        fprintf(text, ", ... (%d ranks)", count);
}

/* On rank 0, where the gathered asks are in rank order. */
static void announce(gyre_group_t *group, const gyre_ask_t *asks)
{
    char list[3000] = "", ask[GYRE_ASK_TEXT_BYTES];
    FILE *text = fmemopen(list, sizeof list - 1, "w");
    const gyre_ask_t *listed[LISTED_ASKS];
    int count = 0;
    for (int rank = 0; text && rank < group->courier.size && count < LISTED_ASKS; rank++) {
        int known = 0;
        while (known < count && !same(listed[known], &asks[rank]))
            known++;
        if (known < count)
            continue;
        listed[count++] = &asks[rank];
        fputs(rank ? "; " : "", text);
        print_ranks(text, &group->courier, asks, rank);
        fprintf(text, " called %s", gyre_ask_text(&asks[rank], ask));
    }
    if (text)
        fclose(text);
    gyre_warn("the ranks of %s disagree: %s. Every rank must make the same collective calls, in the same order",
              group->name(group), list);
}

static gyre_status_t fail(gyre_line_t *line)
{
    return gyre_line_finish(line, GYRE_FAILED, GYRE_ERR_MISMATCH);
}

static gyre_status_t gather_asks(gyre_line_t *line)
{
    gyre_status_t status = gyre_exchange_gather(&line->exchange, line->job.gathered, sizeof(gyre_ask_t));
    if (status != GYRE_OK)
        return status;
    if (line->group->courier.rank == 0)
        announce(line->group, line->job.gathered);
    /* One more vote, or an error handler elsewhere could end the job before the message is out. */
    gyre_vote_prepare(line, GYRE_REASON_NONE);
    return gyre_vote_open(line, fail);
}

gyre_status_t gyre_dispute(gyre_line_t *line)
{
    gyre_ask_t *asks = malloc((size_t)line->group->courier.size * sizeof *asks);
    if (!asks)
        return GYRE_ERR_MEMORY;
    asks[0] = line->call->ask;
    line->job.gathered = asks;
    return gyre_line_exchange(line, gather_asks);
}
