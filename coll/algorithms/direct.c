/* The direct algorithm: every piece of the result is made by one move, which reads it from everyone who gives and
 * writes it to everyone who takes. Sources are always in rank order.
 *
 *     input 0 ──┐               ┌──▶ output 0       a vector is cut into a slice for each member;
 *     input 1 ──┼──▶ member ────┼──▶ output 1       a block that is copied is its sender's work,
 *     input 2 ──┘               └──▶ output 2       and one that is reduced is its receiver's
 *
 * On buffers that all can reach this is one stage that waits for nothing. Otherwise task.c adds one before and after.
 */
#include "coll/algorithms/cost.h"
#include "coll/algorithms/task.h"

enum {
    SLICED,
    WHOLE, /* whoever has a broadcast's input, or wants a reduction's result, does it all: one hop through mailboxes */
    VARIANTS
};

/* A root that launches only for itself takes no slice: its link carries the whole vector as it is. */
static int spared_member(const gyre_shape_t *shape, const gyre_recipe_t *recipe)
{
    if (!gyre_traits[recipe->collective].rooted || gyre_shape_members(shape) == 1)
        return -1;
    int member = shape->member_of[recipe->root], ranks = 0;
    for (int local = 0; local < shape->size; local++)
        ranks += shape->member_of[local] == member;
    return ranks == 1 ? member : -1;
}

static gyre_task_t vector_task(const gyre_builder_t *b, const void *spared, int index)
{
    const gyre_recipe_t *recipe = b->recipe;
    gyre_task_t task = {.owner = index,
                        .span = gyre_slice(b, recipe->variant == SLICED ? index : 0, 1),
                        .from = recipe->collective == GYRE_BCAST ? recipe->root : GYRE_EVERYONE,
                        .to = recipe->collective == GYRE_REDUCE ? recipe->root : GYRE_EVERYONE};
    if (recipe->variant == SLICED) {
        task.owner += *(const int *)spared >= 0 && index >= *(const int *)spared;
        task.outbox = (b->traits->reduces ? b->locals : 1) + index;
    } else if (b->traits->rooted) {
        task.owner = gyre_member_of(b, recipe->root);
    } else {
        task.to = GYRE_OWNERS_RANKS;
    }
    return task;
}

/* One task for each place on the node, and in an alltoall for each two. */
static gyre_task_t block_task(const gyre_builder_t *b, const void *unused, int index)
{
    (void)unused;
    const gyre_traits_t *traits = b->traits;
    int sender = index % b->locals, receiver = traits->many_outputs ? index / b->locals : index;
    int everyone = traits->rooted ? b->recipe->root : GYRE_EVERYONE;
    gyre_task_t task = {.from = traits->many_outputs ? b->local_rank[sender] : everyone,
                        .to = traits->many_inputs ? b->local_rank[receiver] : everyone};
    task.input_block = traits->many_inputs ? task.to : 0;
    task.output_block = traits->many_outputs ? task.from : 0;
    int worker = traits->reduces ? task.to : task.from, seat = traits->many_inputs ? b->seat[receiver] : 0;
    task.owner = gyre_member_of(b, worker);
    task.span = (gyre_span_t){gyre_input(worker, task.input_block, 0), 1};
    task.inbox = seat * b->locals;
    task.outbox = traits->many_outputs ? seat * b->locals + sender : seat;
    return task;
}

static void build(gyre_builder_t *b)
{
    if (b->recipe->collective == GYRE_REDUCE_LOCAL) {
        gyre_build_from(b, gyre_input(b->rank, 0, 0));
        gyre_build_copy(b, gyre_slice(b, 0, 1), gyre_output(b->rank, 0, 0), gyre_output(b->rank, 0, 0));
        return;
    }
    int spared = -1;
    gyre_tasks_t tasks = {b->locals, block_task, NULL};
    if (gyre_is_vector(b->recipe->collective)) {
        spared = spared_member(b->shape, b->recipe);
        tasks = (gyre_tasks_t){b->traits->rooted ? b->units : b->members, vector_task, &spared};
    } else if (b->traits->many_inputs && b->traits->many_outputs) {
        tasks.count *= b->locals;
    }

    gyre_tasks_collect(b, &tasks);
    for (int index = 0; index < tasks.count; index++) {
        gyre_task_t task = tasks.at(b, tasks.context, index);
        if (task.owner == b->member && gyre_is_scan(b->recipe->collective)) {
            gyre_task_scan(b, &task, 0, b->locals, NULL);
        } else if (task.owner == b->member) {
            gyre_task_from(b, &task, 0, b->locals, 0);
            gyre_task_to(b, &task, 0, b->locals, 0);
            gyre_build_move(b, task.span);
        }
    }
    gyre_tasks_deliver(b, &tasks);
}

/* Bytes per byte of a block between the busiest two members, on the way to an owner and from it. */
typedef struct {
    double collected;
    double delivered;
    double pairs; /* the part of all pairs of members that is so busy */
    int mailboxes;
} traffic_t;

static traffic_t vector_traffic(const gyre_shape_t *shape, const gyre_recipe_t *recipe, int slices)
{
    const gyre_traits_t *traits = &gyre_traits[recipe->collective];
    bool relay = gyre_tasks_relay(shape, recipe), scan = gyre_is_scan(recipe->collective);
    double seats = shape->seats, copies = relay && !scan ? 1 : seats;
    int inboxes = traits->reduces ? shape->size : 1;
    if (recipe->variant == WHOLE)
        return (traffic_t){traits->reduces ? seats : 0, traits->reduces ? 0 : copies,
                           traits->rooted ? 1.0 / gyre_shape_members(shape) : 1, inboxes};
    double reads = scan && !relay ? (shape->size + 1) / 2.0 : 1;
    return (traffic_t){(traits->reduces ? seats * reads : 1) / slices,
                       (recipe->collective == GYRE_REDUCE ? 1 : copies) / slices, traits->rooted ? 0.5 : 1,
                       inboxes + slices * (scan ? shape->seats : 1)};
}

static traffic_t block_traffic(const gyre_shape_t *shape, const gyre_recipe_t *recipe)
{
    const gyre_traits_t *traits = &gyre_traits[recipe->collective];
    bool one_copy = traits->rooted || (!traits->many_inputs && gyre_tasks_relay(shape, recipe));
    double bytes = shape->seats * (one_copy ? 1 : shape->seats);
    int senders = traits->rooted && traits->many_inputs ? 1 : shape->size;
    return (traffic_t){traits->reduces ? bytes : 0, traits->reduces ? 0 : bytes,
                       traits->rooted ? 1.0 / gyre_shape_members(shape) : 1,
                       senders * (traits->many_inputs ? shape->seats : 1)};
}

/* The number of slices, or 0 if the variant does not apply. */
static int count_slices(const gyre_shape_t *shape, const gyre_recipe_t *recipe)
{
    int members = gyre_shape_members(shape);
    if (!gyre_is_vector(recipe->collective) || members == 1)
        return recipe->variant == SLICED;
    int slices = members - (spared_member(shape, recipe) >= 0);
    if (recipe->variant == SLICED)
        return slices > 1 ? slices : 0;
    if (gyre_traits[recipe->collective].rooted)
        return slices == 1 || gyre_tasks_relay(shape, recipe);
    /* In place, a member would overwrite an input that others still read straight. */
    return recipe->collective == GYRE_ALLREDUCE && recipe->pushes;
}

static bool demand(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand)
{
    *demand = (gyre_demand_t){.units = 1, .lanes = 1, .moves = 1, .lane_moves = 1};
    if (recipe->collective == GYRE_REDUCE_LOCAL)
        return recipe->variant == SLICED;
    demand->units = count_slices(shape, recipe);
    if (demand->units == 0 || gyre_shape_members(shape) == 1)
        return demand->units > 0;

    bool relay = gyre_tasks_relay(shape, recipe), vector = gyre_is_vector(recipe->collective);
    traffic_t traffic = vector ? vector_traffic(shape, recipe, demand->units) : block_traffic(shape, recipe);
    if (!recipe->pushes && shape->slow_reads)
        traffic.collected *= GYRE_COST_PCIE_READ;
    double both = traffic.collected + traffic.delivered, pace = gyre_pace(shape->pair_rate);
    /* With a root, the two phases use different links or directions. */
    bool apart = vector && gyre_traits[recipe->collective].rooted;
    demand->busy = pace * (apart ? gyre_larger(traffic.collected, traffic.delivered) : both);
    demand->path = demand->busy;
    if (relay) {
        gyre_tasks_demand(shape, recipe, traffic.mailboxes, demand);
        demand->moves = demand->lane_moves = 1 + (traffic.collected > 0) + (traffic.delivered > 0);
        double fetched =
            both * traffic.pairs * (shape->fabric->size - 1); /* from its mailboxes, by an average member */
        double port = gyre_pace(shape->all_reachable ? shape->port_rate : shape->host_rate);
        if (apart && recipe->variant == SLICED)
            demand->path += port; /* the whole vector passes the root's */
        else if (!shape->all_reachable)
            demand->path += fetched * port;
        demand->busy *= shape->all_reachable || recipe->collective == GYRE_BCAST ? 1 : GYRE_COST_BURSTS;
        demand->passes = 2 * fetched;
    }
    return true;
}

const gyre_method_t gyre_direct = {GYRE_ALGORITHM_DIRECT, false, VARIANTS, demand, build};
