/* A ring between nodes: each sends only to the next, which suits any network, in as many steps as there are nodes.
 *
 *     0 ──▶ 1 ──▶ 2 ──▶ 3 ──┐     each link carries (n - 1) / n of the share, twice in an allreduce;
 *     ▲─────────────────────┘     reduce and broadcast cut the ring at the root
 */
#include "coll/algorithms/rail.h"

static void pass_on(const gyre_rail_t *rail, int part)
{
    gyre_rail_send(rail, part, 1, rail->node + 1, GYRE_RAIL_NET);
    gyre_rail_receive(rail, part - 1, 1, rail->node - 1, GYRE_RAIL_NET);
    gyre_build_then(rail->b);
}

static void reduce_scatter(const gyre_rail_t *rail, int to)
{
    gyre_rail_move(rail, rail->node - 1, 1, GYRE_RAIL_INPUTS, GYRE_RAIL_NET);
    for (int round = 1; round < rail->nodes; round++) {
        pass_on(rail, rail->node - round);
        gyre_rail_move(rail, rail->node - round - 1, 1, GYRE_RAIL_NET | GYRE_RAIL_INPUTS,
                       round == rail->nodes - 1 ? to : GYRE_RAIL_NET);
    }
}

static void allgather(const gyre_rail_t *rail)
{
    for (int round = 0; round < rail->nodes - 1; round++)
        pass_on(rail, rail->node - round);
}

static void build_ring(gyre_rail_t *rail)
{
    gyre_rail_compose(rail, reduce_scatter, allgather);
}

static void build_line(gyre_rail_t *rail)
{
    int top = rail->b->map->node_of[rail->b->key->root], next = (rail->node + 1) % rail->nodes;
    gyre_family_t family = {rail->node == top ? -1 : (rail->node + rail->nodes - 1) % rail->nodes,
                            {next == top ? -1 : next, -1}};
    gyre_rail_along(rail, &family);
}

static void build(gyre_builder_t *b)
{
    if (b->traits->rooted)
        gyre_rail_build(b, 1, 1, build_line);
    else
        gyre_rail_build(b, 1, b->map->node_count, build_ring);
}

static bool demand(const gyre_rank_map_t *map, const gyre_schedule_key_t *key, gyre_demand_t *demand)
{
    int nodes = map->node_count, halves = gyre_rail_halves(key);
    int moves = gyre_traits[key->collective].reduces ? nodes + (halves == 2) : 2;
    gyre_rail_demand_t rail = {.channels = 1, .parts = 1, .moves = moves, .messages = nodes - 1, .channel_moves = 1};
    if (halves > 0) {
        rail.parts = nodes;
        rail.messages *= halves;
        rail.channel_moves = moves;
        rail.busy = rail.path = (double)rail.messages / nodes;
    } else if (gyre_is_spread_or_sum(key->collective) && !key->in_order) {
        rail.busy = 1;
        rail.path = nodes - 1;
    } else {
        return false;
    }
    gyre_rail_demand(map, key, &rail, demand);
    return true;
}

const gyre_method_t gyre_rail_ring = {GYRE_ALGORITHM_RING, true, 1, demand, build};
