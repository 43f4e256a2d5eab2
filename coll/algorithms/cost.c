/* Predict the time of a pipeline of chunks, and find the chunk size that makes it least.
 *
 * The first chunk takes its whole latency. Each further one adds the longest of: its time on the busiest link or in
 * memory, the host's time to launch it, and the latency shared among the chunks in flight.
 */
#include "coll/algorithms/cost.h"

#include "base/numbers.h"

#define SMALLEST_CHUNK (16 * GYRE_KIB) /* unless the budgets force a smaller one */
#define POLLED_LIMIT (64 * GYRE_KIB)   /* of a rank's largest buffer: flags beside the data double the traffic */
#define CACHE_BYTES (32 * GYRE_MIB)    /* of an H100's 50 MB of L2 that work memory can hope to keep */
#define CACHED_COST 0.5                /* of a pass over work memory that stays there; an estimate */

/* A recipe's demand with the driver's part added. Times that are not fixed are per byte of a chunk. */
typedef struct {
    const gyre_demand_t *demand;
    size_t device_blocks; /* per chunk in flight */
    size_t host_blocks;
    int shadows; /* launches around the schedule */
    int sharers; /* ranks on one GPU */
    double user_time;
    double work_time;
} load_t;

static bool has_shadow(const gyre_shape_t *shape, const gyre_question_t *question, const gyre_recipe_t *recipe,
                       gyre_slot_t slot)
{
    bool guests = shape->node_count == 1 && shape->seats > 1 && recipe->collective != GYRE_REDUCE_LOCAL;
    return question->packed[slot] || (question->hidden[slot] && (!recipe->pushes || guests));
}

static load_t find_load(const gyre_shape_t *shape, const gyre_question_t *question, const gyre_demand_t *demand,
                        const gyre_plan_t *plan)
{
    const gyre_traits_t *traits = &gyre_traits[question->collective];
    bool alone = shape->node_count == 1;
    load_t load = {.demand = demand,
                   .device_blocks = (size_t)plan->blocks[GYRE_SLOT_SCRATCH] + (size_t)plan->blocks[GYRE_SLOT_NET],
                   .host_blocks = (size_t)plan->blocks[GYRE_SLOT_HOST] + (size_t)plan->blocks[GYRE_SLOT_NET],
                   .sharers = alone ? shape->crowd * shape->seats : 1};
    double pace = gyre_pace(GYRE_COST_MEMORY_RATE);
    load.work_time = demand->passes * (alone ? shape->crowd : 1) * pace;
    for (gyre_slot_t slot = GYRE_SLOT_INPUT; slot <= GYRE_SLOT_OUTPUT; slot++) {
        int blocks = (slot == GYRE_SLOT_INPUT ? traits->many_inputs : traits->many_outputs) ? shape->size : 1;
        bool root_only = traits->rooted && (slot == GYRE_SLOT_INPUT) != (traits->reduces || traits->many_outputs);
        double pass = (double)blocks * (root_only ? 1 : load.sharers) * pace;
        load.user_time += pass;
        if (has_shadow(shape, question, &plan->recipe, slot)) {
            load.shadows++;
            load.device_blocks += (size_t)blocks;
            load.work_time += 2 * pass;
        }
    }
    return load;
}

static double predict(const load_t *load, const gyre_shape_t *shape, const gyre_plan_t *plan, size_t bytes)
{
    const gyre_demand_t *demand = load->demand;
    double chunks = (double)gyre_divide_up(bytes, plan->chunk), length = (double)bytes / chunks;
    size_t resident = plan->chunk * (size_t)plan->depth * load->device_blocks * (size_t)load->sharers;
    double memory = load->user_time + load->work_time * (resident <= CACHE_BYTES ? CACHED_COST : 1);
    double swell = plan->flags_in_data ? 2 : 1;
    double busy = gyre_larger(demand->busy, memory) * length * swell;
    double latency = gyre_larger(demand->path, memory) * length * swell + (demand->lanes - 1) * GYRE_COST_LANE;
    if (plan->fused) {
        double step = plan->flags_in_data ? GYRE_COST_POLLED_STEP : GYRE_COST_FUSED_STEP;
        latency += demand->moves * step;
        /* A lane runs its chunks in turn, and work memory is free again only a signal after all have finished. */
        double interval = gyre_larger(busy + demand->lane_moves * step, (latency + step) / plan->depth);
        return GYRE_COST_LAUNCH + latency + (chunks - 1) * interval;
    }
    latency += (demand->moves + load->shadows) * GYRE_COST_LAUNCH + demand->messages * (double)shape->net_latency;
    latency += demand->posts * GYRE_COST_POST;
    double issue = (demand->lane_moves + load->shadows) * GYRE_COST_ISSUE + demand->posts * GYRE_COST_POST;
    return latency + (chunks - 1) * gyre_larger(gyre_larger(busy, issue), latency / plan->depth);
}

static void choose_driver(const gyre_shape_t *shape, const gyre_question_t *question, const load_t *load,
                          gyre_plan_t *plan)
{
    const gyre_traits_t *traits = &gyre_traits[question->collective];
    size_t blocks = traits->many_inputs || traits->many_outputs ? (size_t)shape->size : 1;
    plan->fused = question->may_fuse && shape->node_count == 1 && load->demand->moves > 1 && load->shadows == 0 &&
                  load->host_blocks == 0 && !traits->varies;
    plan->flags_in_data = plan->fused && plan->recipe.pushes && question->block_bytes <= POLLED_LIMIT / blocks;
}

bool gyre_cost_fit(const gyre_shape_t *shape, const gyre_question_t *question, const gyre_demand_t *demand,
                   gyre_plan_t *plan)
{
    for (int slot = GYRE_SLOT_SCRATCH; slot < GYRE_SLOTS; slot++)
        plan->blocks[slot] = (demand->work[slot] + demand->units - 1) / demand->units;
    load_t load = find_load(shape, question, demand, plan);
    choose_driver(shape, question, &load, plan);

    size_t room = SIZE_MAX; /* for the chunks in flight together */
    if (load.device_blocks > 0)
        room = question->device_budget / load.device_blocks;
    if (load.host_blocks > 0)
        room = gyre_min(room, question->host_budget / load.host_blocks);
    size_t bytes = gyre_max(question->block_bytes, 1), grain = (size_t)demand->units * GYRE_UNIT_ALIGNMENT;
    if (room < grain)
        return false;

    /* Try the largest chunk and its halves, evened out so that the last chunk is not much shorter than the rest. */
    bool indivisible = plan->flags_in_data || demand->moves + demand->messages + load.shadows == 1;
    gyre_plan_t trial = *plan;
    plan->depth = 0;
    for (size_t limit = gyre_min(room, gyre_round_up(bytes, grain)); limit >= grain; limit /= 2) {
        size_t chunks = gyre_divide_up(bytes, limit / grain * grain);
        trial.chunk = gyre_round_up(gyre_divide_up(bytes, chunks), grain);
        trial.depth = (int)gyre_min(gyre_min(chunks, GYRE_MAX_DEPTH), room / trial.chunk);
        trial.microseconds = predict(&load, shape, &trial, bytes);
        if (plan->depth == 0 || trial.microseconds < plan->microseconds)
            *plan = trial;
        if (indivisible || (limit <= SMALLEST_CHUNK && (size_t)trial.depth >= gyre_min(chunks, GYRE_MAX_DEPTH)))
            break;
    }
    return true;
}
