/* Append steps to a schedule. */
#include "coll/algorithms/builder.h"

#include <stdlib.h>

enum { FIRST_ROOM = 16 };

void gyre_schedule_free(gyre_schedule_t *schedule)
{
    for (int channel = 0; channel < GYRE_MAX_CHANNELS; channel++)
        free(schedule->channels[channel].steps);
    free(schedule->places);
    *schedule = (gyre_schedule_t){0};
}

void gyre_build_start(gyre_builder_t *b, const gyre_rank_map_t *map, const gyre_schedule_key_t *key, int rank,
                      int units, gyre_schedule_t *schedule)
{
    int node = map->node_of[rank];
    *schedule = (gyre_schedule_t){.units = units};
    *b = (gyre_builder_t){.map = map,
                          .key = key,
                          .traits = &gyre_traits[key->collective],
                          .units = units,
                          .rank = rank,
                          .node = node,
                          .locals = gyre_map_node_size(map, node),
                          .local_rank = map->ranks + map->first[node],
                          .schedule = schedule};
    b->launchers = map->node_count > 1 ? b->locals : gyre_map_launchers(map);
    uint8_t taken[GYRE_MAX_LOCAL] = {0};
    for (int local = 0; local < b->locals; local++) {
        b->launcher_of[local] = (uint8_t)(b->launchers == b->locals ? local : map->launcher_of[local]);
        b->seat[local] = taken[b->launcher_of[local]]++;
    }
    b->launcher = gyre_launcher_of(b, rank);
}

/* An empty channel before the last one stays, so that a channel has the same number on every rank. */
gyre_status_t gyre_build_finish(gyre_builder_t *b)
{
    gyre_schedule_t *schedule = b->schedule;
    for (int channel = 0; channel < GYRE_MAX_CHANNELS; channel++)
        if (schedule->channels[channel].count > 0)
            schedule->channel_count = channel + 1;
    if (b->status != GYRE_OK)
        gyre_schedule_free(schedule);
    return b->status;
}

void gyre_build_channel(gyre_builder_t *b, int channel)
{
    b->channel = channel;
}

void gyre_build_then(gyre_builder_t *b)
{
    b->stage_closed = true;
}

/* Returns the array, with room for one more item unless the builder has failed. */
static void *grow(gyre_builder_t *b, void *items, int count, int *room, size_t item_bytes)
{
    if (count < *room || b->status != GYRE_OK)
        return items;
    int larger = count > 0 ? 2 * count : FIRST_ROOM;
    void *moved = realloc(items, (size_t)larger * item_bytes);
    if (!moved) {
        b->status = GYRE_ERR_MEMORY;
        return items;
    }
    *room = larger;
    return moved;
}

static void add_place(gyre_builder_t *b, gyre_place_t place)
{
    gyre_schedule_t *schedule = b->schedule;
    schedule->places = grow(b, schedule->places, schedule->place_count, &b->place_room, sizeof place);
    if (b->status == GYRE_OK)
        schedule->places[schedule->place_count++] = place;
}

static int sort_of(int kind)
{
    return kind == GYRE_STEP_RECEIVE ? GYRE_STEP_SEND : kind;
}

/* The last step, if one of this kind would join its stage. */
static gyre_step_t *companion(const gyre_builder_t *b, int kind)
{
    const gyre_channel_t *channel = &b->schedule->channels[b->channel];
    if (b->stage_closed || channel->count == 0 || sort_of(channel->steps[channel->count - 1].kind) != sort_of(kind))
        return NULL;
    return &channel->steps[channel->count - 1];
}

static void add_step(gyre_builder_t *b, gyre_step_t step)
{
    gyre_channel_t *channel = &b->schedule->channels[b->channel];
    step.opens_stage = !companion(b, step.kind);
    step.places = b->schedule->place_count - step.sources - step.targets;
    b->stage_closed = false;
    channel->steps = grow(b, channel->steps, channel->count, &b->step_room[b->channel], sizeof step);
    if (b->status == GYRE_OK)
        channel->steps[channel->count++] = step;
}

void gyre_build_from(gyre_builder_t *b, gyre_place_t source)
{
    add_place(b, source);
    b->move.sources++;
}

void gyre_build_to(gyre_builder_t *b, gyre_place_t target)
{
    add_place(b, target);
    b->move.targets++;
}

void gyre_build_move(gyre_builder_t *b, gyre_span_t span)
{
    gyre_step_t move = b->move;
    b->move = (gyre_step_t){0};
    move.kind = GYRE_STEP_MOVE;
    move.span = span;
    if (move.sources > 0 && move.targets > 0)
        add_step(b, move);
    else if (b->status == GYRE_OK)
        b->schedule->place_count -= move.sources + move.targets;
}

void gyre_build_copy(gyre_builder_t *b, gyre_span_t span, gyre_place_t source, gyre_place_t target)
{
    gyre_build_from(b, source);
    gyre_build_to(b, target);
    gyre_build_move(b, span);
}

void gyre_build_from_inputs(gyre_builder_t *b, int launcher, int block, int unit)
{
    for (int local = 0; local < b->locals; local++)
        if (b->launcher_of[local] == launcher)
            gyre_build_from(b, gyre_input(b->local_rank[local], block, unit));
}

void gyre_build_to_outputs(gyre_builder_t *b, int launcher, int block, int unit)
{
    for (int local = 0; local < b->locals; local++)
        if (b->launcher_of[local] == launcher && gyre_takes_result(b, b->local_rank[local]))
            gyre_build_to(b, gyre_output(b->local_rank[local], block, unit));
}

void gyre_build_signal(gyre_builder_t *b, int launcher, int counter)
{
    add_step(b, (gyre_step_t){.kind = GYRE_STEP_SIGNAL, .peer = gyre_launcher_rank(b, launcher), .counter = counter});
}

void gyre_build_wait(gyre_builder_t *b, int launcher, int counter)
{
    int peer = gyre_launcher_rank(b, launcher), value = ++b->awaited[counter];
    gyre_step_t *last = companion(b, GYRE_STEP_WAIT);
    if (last && last->counter == counter) {
        last->peer = last->peer == peer ? peer : -1;
        last->value = value;
    } else {
        add_step(b, (gyre_step_t){.kind = GYRE_STEP_WAIT, .peer = peer, .counter = counter, .value = value});
    }
}

void gyre_build_send(gyre_builder_t *b, gyre_span_t span, gyre_place_t source, int rank, int tag)
{
    add_place(b, source);
    add_step(b, (gyre_step_t){.kind = GYRE_STEP_SEND, .sources = 1, .span = span, .peer = rank, .counter = tag});
}

void gyre_build_receive(gyre_builder_t *b, gyre_span_t span, gyre_place_t target, int rank, int tag)
{
    add_place(b, target);
    add_step(b, (gyre_step_t){.kind = GYRE_STEP_RECEIVE, .targets = 1, .span = span, .peer = rank, .counter = tag});
}
