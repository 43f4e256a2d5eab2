/* A chain between nodes that combines strictly in rank order: for scans, and for reproducible reductions.
 *
 *     ranks 0 1 2 ──▶ ranks 3 4 ──▶ rank 5 ──▶ ranks 6 7       The running sum visits a node once for each run of
 *       node 0          node 1      node 0       node 2        consecutive ranks on it, and ends on the last rank's.
 *
 * From there the result goes to the root, down the double binary tree, or part by part to each node. The chain is a
 * ring that is not closed, and is reported as one.
 */
#include "coll/algorithms/rail.h"

static int count_channels(int collective)
{
    return collective == GYRE_ALLREDUCE ? 2 : 1;
}

static int count_parts(const gyre_rank_map_t *map, int collective)
{
    return gyre_is_vector(collective) ? 1 : map->node_count;
}

static void add_run(const gyre_rail_t *rail)
{
    gyre_builder_t *b = rail->b;
    int before = b->local_rank[rail->first_giver] - 1, after = b->local_rank[rail->end_giver - 1] + 1;
    bool scans = gyre_is_scan(b->key->collective), goes_on = after < b->map->size;
    if (before >= 0)
        gyre_rail_receive(rail, 0, rail->parts, b->map->node_of[before], GYRE_RAIL_NET);
    gyre_build_then(b);
    if (scans)
        gyre_rail_scan(rail, before >= 0);
    /* A scan's moves still read the sum that came in, so the one that goes out needs a buffer of its own. */
    int buffer = scans ? GYRE_RAIL_SECOND : GYRE_RAIL_NET;
    if (goes_on || !scans)
        gyre_rail_move(rail, 0, rail->parts, (before >= 0 ? GYRE_RAIL_NET : 0) | GYRE_RAIL_INPUTS, buffer);
    if (goes_on)
        gyre_rail_send(rail, 0, rail->parts, b->map->node_of[after], buffer);
    gyre_build_then(b);
}

static void hand_out(const gyre_rail_t *rail, int last)
{
    const gyre_builder_t *b = rail->b;
    bool rooted = b->traits->rooted;
    for (int node = 0; node < rail->nodes; node++) {
        if (rooted && node != b->map->node_of[b->key->root])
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
    int last = b->map->node_of[b->map->size - 1];
    if (b->key->collective == GYRE_ALLREDUCE) {
        gyre_family_t family = gyre_rail_family(rail, last);
        gyre_rail_down(rail, &family);
    } else if (!gyre_is_scan(b->key->collective)) {
        hand_out(rail, last);
    }
}

static void build(gyre_builder_t *b)
{
    gyre_rail_build(b, count_channels(b->key->collective), count_parts(b->map, b->key->collective), build_rail);
}

static bool demand(const gyre_rank_map_t *map, const gyre_schedule_key_t *key, gyre_demand_t *demand)
{
    bool scans = gyre_is_scan(key->collective);
    if (!scans && !key->in_order)
        return false;
    int visits = (map->runs + map->node_count - 1) / map->node_count;
    int spreading = key->collective == GYRE_ALLREDUCE ? gyre_log2_up(map->node_count) : !scans;
    gyre_rail_demand_t rail = {.channels = count_channels(key->collective),
                               .parts = count_parts(map, key->collective),
                               .second = scans,
                               .moves = map->runs + !scans,
                               .messages = map->runs - 1 + spreading,
                               .channel_moves = visits + !scans,
                               .busy = visits + (key->collective == GYRE_ALLREDUCE),
                               .path = map->runs - 1 + spreading};
    gyre_rail_demand(map, key, &rail, demand);
    return true;
}

const gyre_method_t gyre_rail_chain = {GYRE_ALGORITHM_RING, true, 1, demand, build};
