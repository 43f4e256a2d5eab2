/* Check what can be read off the schedules without running them. */
#include "tests/checker/checker.h"

enum { SEVERAL = -1 };

/* Lanes are counted from 1, so that 0 is none. */
typedef struct {
    int signaller; /* or SEVERAL */
    int waiter;
    int signals;
    int awaited;
} counter_t;

static bool is_rank_of(const world_t *world, int rank, int node)
{
    return rank >= 0 && rank < world->cluster->shape.size && world->cluster->shape.node_of[rank] == node;
}

static bool may_touch(const world_t *world, const lane_t *lane, const gyre_place_t *place, bool writes)
{
    const cluster_t *cluster = world->cluster;
    if (!is_rank_of(world, place->rank, lane->node) || place->block < 0 || place->unit < 0)
        return false;
    int self = cluster_member(cluster, lane->rank), owner = cluster_member(cluster, place->rank);
    const gyre_fabric_t *fabric = cluster->fabrics[gyre_shape_node_size(&cluster->shape, lane->node)];
    bool reaches = fabric->link[self][owner].reachable;
    if (place->slot <= GYRE_SLOT_OUTPUT)
        return (owner == self || (reaches && !world->plan.recipe.pushes)) &&
               !(writes && place->slot == GYRE_SLOT_INPUT);
    if (place->slot >= GYRE_SLOTS || (size_t)place->block * world->plan.chunk >= world->plan.bytes[place->slot])
        return false;
    return place->slot == GYRE_SLOT_NET ? place->rank == lane->rank : place->slot == GYRE_SLOT_HOST || reaches;
}

static bool check_data_step(world_t *world, const lane_t *lane, const gyre_step_t *step)
{
    const gyre_shape_t *shape = &world->cluster->shape;
    const gyre_place_t *places = lane->places + step->places;
    if (!is_rank_of(world, step->span.start.rank, lane->node) || step->span.units < 1)
        return world_fail(world, "rank %d cannot measure a span", lane->rank);
    if (is_message(step)) {
        if (places->slot != GYRE_SLOT_NET || step->counter < 0 || step->counter >= GYRE_MAX_WIRES || step->peer < 0 ||
            step->peer >= shape->size || shape->node_of[step->peer] == lane->node)
            return world_fail(world, "rank %d has a message with a wrong slot, wire or peer", lane->rank);
    } else if (step->sources < 1 || step->sources > GYRE_MAX_PLACES || step->targets < 1 ||
               step->targets > GYRE_MAX_PLACES ||
               (step->sources > 1 && !gyre_traits[world->plan.recipe.collective].reduces)) {
        return world_fail(world, "rank %d moves from %d places to %d", lane->rank, step->sources, step->targets);
    }
    for (int i = 0; i < step->sources + step->targets; i++)
        if (!may_touch(world, lane, &places[i], i >= step->sources))
            return world_fail(world, "rank %d may not touch block %d of slot %d of rank %d", lane->rank,
                              places[i].block, places[i].slot, places[i].rank);
    return true;
}

static bool count_flag(world_t *world, int index, const gyre_step_t *step, counter_t *counters)
{
    const lane_t *lane = &world->lanes[index];
    bool signals = step->kind == GYRE_STEP_SIGNAL;
    if (step->counter < 0 || step->counter >= GYRE_MAX_COUNTERS ||
        (signals && !is_rank_of(world, step->peer, lane->node)))
        return world_fail(world, "rank %d names a counter that does not exist", lane->rank);
    counter_t *counter = &counters[(signals ? step->peer : lane->rank) * GYRE_MAX_COUNTERS + step->counter];
    if (signals) {
        counter->signaller = counter->signaller == 0 || counter->signaller == index + 1 ? index + 1 : SEVERAL;
        counter->signals++;
        return !world->plan.fused ||
               gyre_shape_reach(&world->cluster->shape, cluster_member(world->cluster, lane->rank),
                                cluster_member(world->cluster, step->peer)) ||
               world_fail(world, "fused, but rank %d signals a rank that it cannot reach", lane->rank);
    }
    if (counter->waiter != 0 && counter->waiter != index + 1)
        return world_fail(world, "two lanes of rank %d wait on one counter", lane->rank);
    counter->waiter = index + 1;
    counter->awaited = step->value;
    return true;
}

/* With several signallers, only a wait for all signals says which ones have come. */
static bool check_wait(world_t *world, const lane_t *lane, const gyre_step_t *step, const counter_t *counters)
{
    const counter_t *counter = &counters[lane->rank * GYRE_MAX_COUNTERS + step->counter];
    if (counter->signaller == SEVERAL && (world->plan.fused || step->value != counter->signals || step->peer != -1))
        return world_fail(world, "rank %d cannot tell who signals counter %d", lane->rank, step->counter);
    if (counter->signaller > 0 && world->lanes[counter->signaller - 1].rank != step->peer)
        return world_fail(world, "rank %d waits for the wrong peer", lane->rank);
    return true;
}

static bool check_lane(world_t *world, int index, counter_t *counters)
{
    const lane_t *lane = &world->lanes[index];
    if (world->cluster->shape.node_count == 1 && world->plan.recipe.collective != GYRE_REDUCE_LOCAL &&
        world->cluster->member_rank[cluster_member(world->cluster, lane->rank)] != lane->rank)
        return world_fail(world, "rank %d has steps but is no member", lane->rank);
    for (const gyre_step_t *step = lane->steps; step < lane->steps + lane->count; step++) {
        bool flag = step->kind == GYRE_STEP_SIGNAL || step->kind == GYRE_STEP_WAIT;
        if (!step->opens_stage &&
            (step == lane->steps || (step->kind != step[-1].kind && !(is_message(step) && is_message(step - 1)))))
            return world_fail(world, "rank %d has a stage of steps of different sorts", lane->rank);
        if (!(flag ? count_flag(world, index, step, counters) : check_data_step(world, lane, step)))
            return false;
    }
    return true;
}

static bool check_counters(world_t *world, const counter_t *counters)
{
    for (const lane_t *lane = world->lanes; lane < world->lanes + world->lane_count; lane++) {
        for (const gyre_step_t *step = lane->steps; step < lane->steps + lane->count; step++) {
            if (step->kind == GYRE_STEP_WAIT && !check_wait(world, lane, step, counters))
                return false;
            if (step->kind != GYRE_STEP_SIGNAL)
                continue;
            const counter_t *counter = &counters[step->peer * GYRE_MAX_COUNTERS + step->counter];
            if (counter->awaited < counter->signals)
                return world_fail(world, "rank %d does not wait for a signal of rank %d", step->peer, lane->rank);
        }
    }
    return true;
}

bool check_promises(world_t *world)
{
    const gyre_plan_t *plan = &world->plan;
    const gyre_shape_t *shape = &world->cluster->shape;
    if (plan->chunk == 0 || plan->chunk % ((size_t)world->units * GYRE_UNIT_ALIGNMENT) != 0 || plan->depth < 1 ||
        plan->depth > GYRE_MAX_DEPTH)
        return world_fail(world, "%d chunks of %zu bytes do not suit the schedule", plan->depth, plan->chunk);
    if (plan->fused && (shape->node_count > 1 || gyre_traits[plan->recipe.collective].varies ||
                        plan->bytes[GYRE_SLOT_HOST] > 0 || plan->bytes[GYRE_SLOT_NET] > 0))
        return world_fail(world, "this call cannot be fused");
    if (plan->flags_in_data && !(plan->fused && plan->recipe.pushes))
        return world_fail(world, "flags in the data need a fused plan that pushes");

    counter_t *counters = allocate((size_t)shape->size * GYRE_MAX_COUNTERS, sizeof *counters);
    bool kept = true;
    for (int index = 0; kept && index < world->lane_count; index++)
        kept = check_lane(world, index, counters);
    kept = kept && check_counters(world, counters);
    free(counters);
    return kept;
}

bool check_world(world_t *world, const trial_t *trial)
{
    return world_link(world) && check_promises(world) && check_run(world, trial);
}
