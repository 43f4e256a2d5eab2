/* Halving and doubling between nodes: the traffic of a ring, in log n steps each way.
 *
 * A node counts parts from its own. In the step of distance d it gives those from d on to the node d ahead, for which
 * they are the first ones, and adds to its own first ones what comes from the node d behind:
 *
 *     d = 4   0 1 2 3 │ 4 5 6 ──▶        Nodes are paired round a circle, not across a cube, so their number
 *     d = 2   0 1 │ 2 3 ──▶              need not be a power of two. Doubling is the same steps backwards.
 *     d = 1   0 │ 1 ──▶
 */
#include "coll/algorithms/cost.h"
#include "coll/algorithms/rail.h"

#include <sys/param.h>

/* Of the parts from `first` up to `end`, those before `received` have a contribution in the net buffer. */
static void add_received(const gyre_rail_t *rail, int first, int end, int received, int from, int to)
{
    int border = received < first ? first : MIN(received, end);
    gyre_rail_move(rail, rail->node + first, border - first, GYRE_RAIL_NET | from, to);
    gyre_rail_move(rail, rail->node + border, end - border, from, to);
}

static void halve(const gyre_rail_t *rail, int to)
{
    int distance = 1 << (gyre_log2_up(rail->nodes) - 1), from = GYRE_RAIL_INPUTS;
    gyre_rail_move(rail, rail->node + distance, rail->nodes - distance, from, GYRE_RAIL_NET);
    for (; distance > 0; distance /= 2, from = GYRE_RAIL_KEPT) {
        int count = MIN(distance, rail->nodes - distance);
        gyre_rail_send(rail, rail->node + distance, count, rail->node + distance, GYRE_RAIL_NET);
        gyre_rail_receive(rail, rail->node, count, rail->node - distance, GYRE_RAIL_NET);
        gyre_build_then(rail->b);
        add_received(rail, 0, distance / 2, count, from, GYRE_RAIL_KEPT);
        add_received(rail, distance / 2, distance, count, from, distance > 1 ? GYRE_RAIL_NET : to);
    }
}

static void redouble(const gyre_rail_t *rail)
{
    for (int distance = 1; distance < rail->nodes; distance *= 2) {
        int count = MIN(distance, rail->nodes - distance);
        gyre_rail_send(rail, rail->node, count, rail->node - distance, GYRE_RAIL_NET);
        gyre_rail_receive(rail, rail->node + distance, count, rail->node + distance, GYRE_RAIL_NET);
        gyre_build_then(rail->b);
    }
}

static void build_rail(gyre_rail_t *rail)
{
    gyre_rail_compose(rail, halve, redouble);
}

static void build(gyre_builder_t *b)
{
    gyre_rail_build(b, 1, b->map->node_count, build_rail);
}

static bool demand(const gyre_rank_map_t *map, const gyre_schedule_key_t *key, gyre_demand_t *demand)
{
    const gyre_traits_t *traits = &gyre_traits[key->collective];
    int nodes = map->node_count, halves = gyre_rail_halves(key), steps = gyre_log2_up(nodes);
    if (halves == 0)
        return false;
    int moves = traits->reduces ? steps + halves : 2;
    double volume = (double)halves * (nodes - 1) / nodes * (traits->varies ? GYRE_COST_PADDING : 1);
    gyre_rail_demand_t rail = {.channels = 1,
                               .parts = nodes,
                               .kept = traits->reduces ? (1 << steps) / 4 : 0,
                               .moves = moves,
                               .messages = halves * steps,
                               .channel_moves = moves,
                               .busy = volume,
                               .path = volume};
    gyre_rail_demand(map, key, &rail, demand);
    return true;
}

const gyre_method_t gyre_rail_halving = {GYRE_ALGORITHM_HALVING, true, 1, demand, build};
