/* A chain between nodes that combines strictly in rank order: for scans, and for reproducible reductions.
 *
 *     ranks 0 1 2 ──▶ ranks 3 4 ──▶ rank 5 ──▶ ranks 6 7       The running sum visits a node once for each run of
 *       node 0          node 1      node 0       node 2        consecutive ranks on it, and ends on the last rank's.
 *
 * From there the result goes to the root, down the double binary tree, or part by part to each node. The chain is a
 * ring that is not closed, and is reported as one.
 */
#include "coll/algorithms/rail.h"

static int count_lanes(int collective)
{
    return collective == GYRE_ALLREDUCE ? 2 : 1;
}

static int count_parts(const gyre_shape_t *shape, int collective)
{
    return gyre_is_vector(collective) ? 1 : shape->node_count;
}

static void add_run(const gyre_rail_t *rail)
{
    gyre_builder_t *b = rail->b;
    int before = b->local_rank[rail->first_giver] - 1, after = b->local_rank[rail->end_giver - 1] + 1;
    bool scans = gyre_is_scan(b->recipe->collective), goes_on = after < b->shape->size;
    if (before >= 0)
        gyre_rail_receive(rail, 0, rail->parts, b->shape->node_of[before], GYRE_RAIL_NET);
    gyre_build_then(b);
    if (scans)
        gyre_rail_scan(rail, before >= 0);
    /* A scan's moves still read the sum that came in, so the one that goes out needs a buffer of its own. */
    int buffer = scans ? GYRE_RAIL_SECOND : GYRE_RAIL_NET;
    if (goes_on || !scans)
        gyre_rail_move(rail, 0, rail->parts, (before >= 0 ? GYRE_RAIL_NET : 0) | GYRE_RAIL_INPUTS, buffer);
    if (goes_on)
        gyre_rail_send(rail, 0, rail->parts, b->shape->node_of[after], buffer);
    gyre_build_then(b);
}

static void hand_out(const gyre_rail_t *rail, int last)
{
    const gyre_builder_t *b = rail->b;
    bool rooted = b->traits->rooted;
    for (int node = 0; node < rail->nodes; node++) {
        if (rooted && node != b->shape->node_of[b->recipe->root])
            continue;
        if (rail->node == last && node != last)
            gyre_rail_send(rail, node, 1, node, GYRE_RAIL_NET);
        else if (rail->node == node && node != last)
            gyre_rail_receive(rail, node, 1, last, GYRE_RAIL_NET);
    }
    gyre_rail_move(rail, rail->node, 1, GYRE_RAIL_NET, GYRE_RAIL_OUTPUTS);
}

static void build_rail(gyre_rail_t *rail)
{
    const gyre_builder_t *b = rail->b;
    for (rail->first_giver = 0; rail->first_giver < b->locals; rail->first_giver = rail->end_giver) {
        rail->end_giver = rail->first_giver + 1;
        while (rail->end_giver < b->locals && b->local_rank[rail->end_giver] == b->local_rank[rail->end_giver - 1] + 1)
            rail->end_giver++;
        add_run(rail);
    }
    int last = b->shape->node_of[b->shape->size - 1];
    if (b->recipe->collective == GYRE_ALLREDUCE) {
        gyre_family_t family = gyre_rail_family(rail, last);
        gyre_rail_down(rail, &family);
    } else if (!gyre_is_scan(b->recipe->collective)) {
        hand_out(rail, last);
    }
}

static void build(gyre_builder_t *b)
{
    gyre_rail_build(b, count_lanes(b->recipe->collective), count_parts(b->shape, b->recipe->collective), build_rail);
}

static bool demand(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand)
{
    bool scans = gyre_is_scan(recipe->collective);
    if (!scans && !recipe->in_order)
        return false;
    int visits = (shape->runs + shape->node_count - 1) / shape->node_count;
    int spreading = recipe->collective == GYRE_ALLREDUCE ? gyre_log2_up(shape->node_count) : !scans;
    gyre_rail_demand_t rail = {.lanes = count_lanes(recipe->collective),
                               .parts = count_parts(shape, recipe->collective),
                               .second = scans,
                               .moves = shape->runs + !scans,
                               .messages = shape->runs - 1 + spreading,
                               .lane_moves = visits + !scans,
                               .busy = visits + (recipe->collective == GYRE_ALLREDUCE),
                               .path = shape->runs - 1 + spreading};
    gyre_rail_demand(shape, recipe, &rail, demand);
    return true;
}

const gyre_method_t gyre_rail_chain = {GYRE_ALGORITHM_RING, true, 1, demand, build};
