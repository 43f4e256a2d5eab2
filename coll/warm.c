/* Give a line its boards: a communicator's own when it turns warm, and a persistent request's when it is made. */
#include "base/log.h"
#include "base/settings.h"
#include "coll/algorithms/shape.h"
#include "coll/line.h"

#include <stdlib.h>

typedef struct {
    uint64_t node;
    gyre_segment_name_t segment;
} card_t;

static gyre_status_t warmed_up(gyre_line_t *line)
{
    gyre_group_t *group = line->group;
    free(line->job.gathered);
    line->job.gathered = NULL;
    if (line->tally.reason) {
        group->never = line->tally.reason;
        return gyre_line_hand_back(line, group->never, line->tally.culprit);
    }
    group->warm = true;
    group->many_nodes = line->state->shape.node_count > 1;
    gyre_log(GYRE_LOG_SETUP, "%s is warm: %d ranks on %d nodes", group->name(group), group->courier.size,
             line->state->shape.node_count);
    return gyre_ask(line);
}

static gyre_status_t gather_boards(gyre_line_t *line)
{
    const uint32_t *offsets = line->job.gathered;
    gyre_status_t status = gyre_exchange_gather(&line->exchange, line->job.gathered, sizeof *offsets);
    if (status != GYRE_OK)
        return status;
    const gyre_group_state_t *state = line->state;
    bool complete = offsets[0] != 0;
    for (int local = 0; complete && local < state->local_size; local++) {
        size_t offset = offsets[gyre_exchange_index(&line->group->courier, state->local_ranks[local])];
        if (offset)
            gyre_line_attach(line, local, offset);
    }
    gyre_vote_prepare(line, complete ? GYRE_REASON_NONE : GYRE_REASON_NO_SHARED_MEMORY);
    return gyre_vote_open(line, warmed_up);
}

static bool find_neighbours(gyre_line_t *line, const card_t *cards)
{
    const gyre_courier_t *courier = &line->group->courier;
    gyre_group_state_t *state = line->state;
    uint64_t *keys = malloc((size_t)courier->size * sizeof *keys);
    for (int rank = 0; keys && rank < courier->size; rank++)
        keys[rank] = cards[gyre_exchange_index(courier, rank)].node;
    bool found = keys && gyre_shape_init(&state->shape, courier->size, keys) == GYRE_OK;
    free(keys);
    if (!found || gyre_shape_node_size(&state->shape, state->shape.node_of[courier->rank]) > GYRE_NODE_RANKS)
        return false;
    int node = state->shape.node_of[courier->rank];
    state->local = state->shape.local_of[courier->rank];
    state->local_size = gyre_shape_node_size(&state->shape, node);
    state->local_ranks = state->shape.ranks + state->shape.first[node];
    for (int local = 0; local < state->local_size; local++) {
        const gyre_segment_name_t *name = &cards[gyre_exchange_index(courier, state->local_ranks[local])].segment;
        if (!name->cookie || !(state->segments[local] = gyre_segment_open(name)))
            return false;
    }
    return true;
}

static gyre_status_t gather_cards(gyre_line_t *line)
{
    gyre_status_t status = gyre_exchange_gather(&line->exchange, line->job.gathered, sizeof(card_t));
    if (status != GYRE_OK)
        return status;
    uint32_t offset = find_neighbours(line, line->job.gathered) ? (uint32_t)gyre_line_make_board(line) : 0;
    memcpy(line->job.gathered, &offset, sizeof offset);
    return gyre_line_exchange(line, gather_boards);
}

gyre_status_t gyre_warm_up(gyre_line_t *line)
{
    const gyre_courier_t *courier = &line->group->courier;
    card_t *cards = calloc((size_t)courier->size, sizeof *cards);
    if (!cards)
        return GYRE_ERR_MEMORY;
    const gyre_segment_t *segment = gyre_segment_own();
    cards[0].node = gyre_settings.btl == GYRE_BTL_AUTO ? gyre_process.node : (uint64_t)courier->rank;
    if (segment)
        cards[0].segment = segment->name;
    line->job.gathered = cards;
    return gyre_line_exchange(line, gather_cards);
}

/* The second vote only keeps a rank from giving its board up before its peers have counted themselves on it. */
static gyre_status_t line_opened(gyre_line_t *line)
{
    gyre_line_t *opened = line->job.opening;
    line->job.opening = NULL;
    opened->persistent = true;
    LIST_INSERT_HEAD(&line->state->persistent, opened, in_persistent);
    if ((opened->placement = line->placement))
        opened->placement->references++;
    line->call->opened = opened;
    return gyre_line_finish(line, GYRE_DONE, GYRE_OK);
}

static gyre_status_t attach_line(gyre_line_t *line)
{
    if (gyre_vote_refused(line))
        return GYRE_OK;
    for (int local = 0; local < line->state->local_size; local++)
        gyre_line_attach(line->job.opening, local, gyre_vote_ballot(line, local)->number);
    gyre_vote_prepare(line, GYRE_REASON_NONE);
    return gyre_vote_open(line, line_opened);
}

static bool tags_are_taken(const gyre_line_t *wanting)
{
    const gyre_line_t *other = NULL;
    LIST_FOREACH (other, &wanting->state->persistent, in_persistent)
        if (gyre_line_index(other) == gyre_line_index(wanting))
            return true;
    return false;
}

gyre_status_t gyre_open_line(gyre_line_t *line)
{
    uint64_t serial = ++line->state->lines_opened;
    gyre_line_t *opening = line->job.opening = gyre_line_new(line->group);
    size_t offset = opening ? gyre_line_make_board(opening) : 0;
    gyre_reason_t reason = offset ? GYRE_REASON_NONE : GYRE_REASON_NO_MEMORY;
    if (offset) {
        opening->serial = serial;
        if ((line->group->many_nodes || gyre_settings.check) && tags_are_taken(opening))
            reason = GYRE_REASON_BUSY;
    }
    gyre_vote_prepare(line, reason)->number = offset;
    return gyre_vote_open(line, attach_line);
}
