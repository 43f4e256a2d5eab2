/* Turn an algorithm's steps on parts of a rail's share into steps on places. */
#include "coll/algorithms/rail.h"

#include "coll/algorithms/cost.h"

enum { WIRES_PER_LANE = 2 }; /* a range of parts that wraps round is two messages */

static int count_passes(const gyre_shape_t *shape, int collective)
{
    return gyre_is_vector(collective) ? 1 : (shape->most + shape->fewest - 1) / shape->fewest;
}

/* A rank's inboxes come first in its scratch, then its outboxes, then the sums that it keeps. All count units. */
static int count_inboxes(const gyre_shape_t *shape, int collective, int share)
{
    return count_passes(shape, collective) * (gyre_traits[collective].many_outputs ? 1 : share * shape->most);
}

static int count_mailboxes(const gyre_shape_t *shape, int collective, int share)
{
    int outboxes = gyre_traits[collective].many_outputs ? shape->size : count_passes(shape, collective);
    return count_inboxes(shape, collective, share) + (gyre_is_vector(collective) ? share * shape->fewest : outboxes);
}

/* This lane's part of the share of rail `index`. */
static gyre_task_t vector_task(const gyre_builder_t *b, const void *context, int index)
{
    const gyre_rail_t *rail = context;
    int unit = (index * rail->lanes + b->lane) * rail->parts, collective = b->recipe->collective;
    return (gyre_task_t){.owner = index,
                         .span = gyre_slice(b, unit, rail->parts),
                         .from = collective == GYRE_BCAST ? b->recipe->root : GYRE_EVERYONE,
                         .to = collective == GYRE_REDUCE ? b->recipe->root : GYRE_EVERYONE,
                         .inbox = b->lane * b->shape->most * rail->parts,
                         .outbox = count_inboxes(b->shape, collective, rail->lanes * rail->parts) + unit};
}

static gyre_task_t block_task(const gyre_builder_t *b, const void *context, int rank)
{
    const gyre_rail_t *rail = context;
    const gyre_shape_t *shape = b->shape;
    int owner = shape->local_of[rank] % shape->fewest, pass = shape->local_of[rank] / shape->fewest;
    int inboxes = count_inboxes(shape, b->recipe->collective, rail->parts);
    if (b->traits->reduces)
        return (gyre_task_t){.owner = owner,
                             .span = {gyre_input(b->rank, rank, 0), 1},
                             .from = GYRE_EVERYONE,
                             .to = rank,
                             .input_block = rank,
                             .inbox = (pass * rail->nodes + shape->node_of[rank]) * shape->most,
                             .outbox = inboxes + pass};
    return (gyre_task_t){.owner = owner,
                         .span = {gyre_output(b->rank, rank, 0), 1},
                         .from = rank,
                         .to = GYRE_EVERYONE,
                         .output_block = rank,
                         .inbox = pass,
                         .outbox = inboxes + rank};
}

void gyre_rail_build(gyre_builder_t *b, int lanes, int parts, void (*algorithm)(gyre_rail_t *rail))
{
    const gyre_shape_t *shape = b->shape;
    gyre_rail_t rail = {b, b->node, shape->node_count, lanes, parts, 0, 0, b->locals};
    gyre_tasks_t tasks = {shape->size, block_task, &rail};
    if (gyre_is_vector(b->recipe->collective))
        tasks = (gyre_tasks_t){shape->fewest, vector_task, &rail};
    int passes = b->member < shape->fewest ? count_passes(shape, b->recipe->collective) : 0;
    for (int lane = 0; lane < lanes; lane++) {
        gyre_build_lane(b, lane);
        gyre_tasks_collect(b, &tasks);
        for (rail.pass = 0; rail.pass < passes && b->member + rail.pass * shape->fewest < shape->most; rail.pass++) {
            algorithm(&rail);
            gyre_build_then(b);
        }
        gyre_tasks_deliver(b, &tasks);
    }
}

static int wrap(int index, int count)
{
    return (index % count + count) % count;
}

/* Parts that lie side by side in inputs and outputs too, so that one step handles them. */
typedef struct {
    gyre_task_t task;
    int offset;
    gyre_span_t span; /* of no units if the node of that part has no rank for this pass */
} stretch_t;

static stretch_t find_stretch(const gyre_rail_t *rail, int part, int count)
{
    const gyre_builder_t *b = rail->b;
    if (gyre_is_vector(b->recipe->collective)) {
        gyre_task_t task = vector_task(b, rail, b->member);
        return (stretch_t){task, part, gyre_slice(b, task.span.start.unit + part, count)};
    }
    int local = b->member + rail->pass * b->shape->fewest;
    if (local >= gyre_shape_node_size(b->shape, part))
        return (stretch_t){0};
    gyre_task_t task = block_task(b, rail, gyre_shape_rank(b->shape, part, local));
    return (stretch_t){task, 0, task.span};
}

static gyre_place_t buffer_place(const gyre_rail_t *rail, int buffer, int part)
{
    const gyre_builder_t *b = rail->b;
    int share = rail->lanes * rail->parts, index = b->lane * rail->parts + part;
    if (buffer != GYRE_RAIL_KEPT)
        return gyre_work(b, b->rank, GYRE_SLOT_NET, index + (buffer == GYRE_RAIL_SECOND ? share : 0));
    index = wrap(part - rail->node, rail->parts);
    if (gyre_tasks_relay(b->shape, b->recipe) && b->recipe->pushes)
        index += count_mailboxes(b->shape, b->recipe->collective, share);
    return gyre_work(b, b->rank, GYRE_SLOT_SCRATCH, index);
}

static void move_stretch(const gyre_rail_t *rail, int part, int count, int from, int to)
{
    gyre_builder_t *b = rail->b;
    stretch_t stretch = find_stretch(rail, part, count);
    if (stretch.span.units == 0)
        return;
    for (int buffer = GYRE_RAIL_NET; buffer <= GYRE_RAIL_KEPT; buffer *= 2)
        if (from & buffer)
            gyre_build_from(b, buffer_place(rail, buffer, part));
    if (from & GYRE_RAIL_INPUTS)
        gyre_task_from(b, &stretch.task, rail->first_giver, rail->end_giver, stretch.offset);
    for (int buffer = GYRE_RAIL_NET; buffer <= GYRE_RAIL_KEPT; buffer *= 2)
        if (to & buffer)
            gyre_build_to(b, buffer_place(rail, buffer, part));
    if (to & GYRE_RAIL_OUTPUTS)
        gyre_task_to(b, &stretch.task, 0, b->locals, stretch.offset);
    gyre_build_move(b, stretch.span);
}

static int count_before_wrap(const gyre_rail_t *rail, int part, int count)
{
    return count < rail->parts - part ? count : rail->parts - part;
}

void gyre_rail_move(const gyre_rail_t *rail, int first, int count, int from, int to)
{
    while (count > 0) {
        int part = wrap(first, rail->parts);
        int together = gyre_is_vector(rail->b->recipe->collective) ? count_before_wrap(rail, part, count) : 1;
        move_stretch(rail, part, together, from, to);
        first += together;
        count -= together;
    }
}

void gyre_rail_scan(const gyre_rail_t *rail, bool carries)
{
    gyre_task_t task = vector_task(rail->b, rail, rail->b->member);
    gyre_place_t carry = buffer_place(rail, GYRE_RAIL_NET, 0);
    gyre_task_scan(rail->b, &task, rail->first_giver, rail->end_giver, carries ? &carry : NULL);
}

/* Several blocks travel as one message, each padded to a full chunk. */
static void add_messages(const gyre_rail_t *rail, int first, int count, int node, int buffer, bool sends)
{
    gyre_builder_t *b = rail->b;
    int peer = gyre_shape_rank(b->shape, wrap(node, rail->nodes), b->member);
    for (int wire = b->lane * WIRES_PER_LANE; count > 0; wire++) {
        int part = wrap(first, rail->parts), together = count_before_wrap(rail, part, count);
        gyre_place_t place = buffer_place(rail, buffer, part);
        gyre_span_t span = {place, together};
        if (together == 1 || gyre_is_vector(b->recipe->collective))
            span = find_stretch(rail, part, together).span;
        if (span.units > 0)
            (sends ? gyre_build_send : gyre_build_receive)(b, span, place, peer, wire);
        first += together;
        count -= together;
    }
}

void gyre_rail_send(const gyre_rail_t *rail, int first, int count, int node, int buffer)
{
    add_messages(rail, first, count, node, buffer, true);
}

void gyre_rail_receive(const gyre_rail_t *rail, int first, int count, int node, int buffer)
{
    add_messages(rail, first, count, node, buffer, false);
}

void gyre_rail_compose(const gyre_rail_t *rail, void (*reduce_scatter)(const gyre_rail_t *rail, int to),
                       void (*allgather)(const gyre_rail_t *rail))
{
    const gyre_traits_t *traits = rail->b->traits;
    if (traits->many_inputs) {
        reduce_scatter(rail, GYRE_RAIL_OUTPUTS);
        return;
    }
    if (traits->reduces)
        reduce_scatter(rail, GYRE_RAIL_NET | GYRE_RAIL_OUTPUTS);
    else
        gyre_rail_move(rail, rail->node, 1, GYRE_RAIL_INPUTS, GYRE_RAIL_NET | GYRE_RAIL_OUTPUTS);
    allgather(rail);
    gyre_rail_move(rail, rail->node + 1, rail->nodes - 1, GYRE_RAIL_NET, GYRE_RAIL_OUTPUTS);
}

void gyre_rail_demand(const gyre_shape_t *shape, const gyre_recipe_t *recipe, const gyre_rail_demand_t *rail,
                      gyre_demand_t *demand)
{
    const gyre_traits_t *traits = &gyre_traits[recipe->collective];
    bool vector = gyre_is_vector(recipe->collective), relay = gyre_tasks_relay(shape, recipe);
    int passes = count_passes(shape, recipe->collective), units = rail->lanes * rail->parts;
    int phases = vector && !traits->rooted ? 2 : 1; /* of reading all inputs, and of writing all outputs */
    *demand = (gyre_demand_t){.units = vector ? units * shape->fewest : 1,
                              .work[GYRE_SLOT_NET] = units * (rail->second ? 2 : 1),
                              .lanes = rail->lanes,
                              .moves = passes * rail->moves + 2 * relay,
                              .messages = passes * rail->messages,
                              .lane_moves = passes * rail->lane_moves + 2 * relay};
    gyre_tasks_demand(shape, recipe, count_mailboxes(shape, recipe->collective, units), demand);
    demand->work[GYRE_SLOT_SCRATCH] += rail->kept;

    double share = vector ? 1.0 / shape->fewest : passes * shape->node_count;
    double within = phases * (shape->most - 1) * share;
    double local = within * gyre_pace(shape->port_rate), net = share * gyre_pace(shape->net_rate);
    demand->busy = gyre_larger(local, net * rail->busy);
    demand->path = local * (vector ? 2 : 1) / phases + net * rail->path + gyre_cost_staging(shape) * share * rail->path;
    demand->passes = 2 * share * rail->busy + (relay ? 2 * within : 0);
}
