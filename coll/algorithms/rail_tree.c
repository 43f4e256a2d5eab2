/* The double binary tree between nodes, with half of the share in each tree.
 *
 *            4             Nodes are numbered from 1 in the order of a search tree, so the odd ones are leaves.
 *        2       6         The second tree moves every node on by one, and a node inside one tree is a leaf of the
 *      1   3   5   7       other. For reduce and broadcast, both trees are made of the nodes other than the root's.
 */
#include "coll/algorithms/rail.h"

enum { TREES = 2 };

/* Numbers past `count` stand for nobody, and their left child takes their place. 0 if there is none. */
static int right_child_of(int number, int count)
{
    int step = (number & -number) / 2;
    while (step > 0 && number + step > count)
        step /= 2;
    return step > 0 ? number + step : 0;
}

gyre_family_t gyre_rail_family(const gyre_rail_t *rail, int top)
{
    int count = rail->nodes - (top >= 0), shift = rail->b->channel;
    int numbers[3] = {0, 1 << (gyre_log2_up(count + 1) - 1), 0}, nodes[3];
    if (rail->node != top) {
        int own = ((rail->node - top - 1 + rail->nodes) % rail->nodes + shift) % count + 1;
        numbers[0] = gyre_tree_parent(own, count);
        numbers[1] = own % 2 ? 0 : own - (own & -own) / 2;
        numbers[2] = right_child_of(own, count);
    }
    for (int i = 0; i < 3; i++)
        nodes[i] = numbers[i] ? ((numbers[i] - 1 - shift + count) % count + top + 1) % rail->nodes : -1;
    return (gyre_family_t){nodes[0] < 0 && rail->node != top ? top : nodes[0], {nodes[1], nodes[2]}};
}

static void up(const gyre_rail_t *rail, const gyre_family_t *family)
{
    int from = GYRE_RAIL_INPUTS;
    for (int i = 0; i < 2; i++) {
        int buffer = i == 0 ? GYRE_RAIL_NET : GYRE_RAIL_SECOND;
        if (family->children[i] >= 0) {
            gyre_rail_receive(rail, 0, 1, family->children[i], buffer);
            from |= buffer;
        }
    }
    bool ends = family->parent < 0 && rail->b->traits->rooted;
    gyre_rail_move(rail, 0, 1, from, ends ? GYRE_RAIL_OUTPUTS : GYRE_RAIL_NET);
    if (family->parent >= 0)
        gyre_rail_send(rail, 0, 1, family->parent, GYRE_RAIL_NET);
}

/* The top node has the data in its net buffer. */
void gyre_rail_down(const gyre_rail_t *rail, const gyre_family_t *family)
{
    gyre_build_then(rail->b);
    if (family->parent >= 0)
        gyre_rail_receive(rail, 0, 1, family->parent, GYRE_RAIL_NET);
    gyre_build_then(rail->b);
    for (int i = 0; i < 2; i++)
        if (family->children[i] >= 0)
            gyre_rail_send(rail, 0, 1, family->children[i], GYRE_RAIL_NET);
    gyre_rail_move(rail, 0, 1, GYRE_RAIL_NET, GYRE_RAIL_OUTPUTS);
}

void gyre_rail_along(const gyre_rail_t *rail, const gyre_family_t *family)
{
    if (rail->b->traits->reduces)
        up(rail, family);
    else if (family->parent < 0)
        gyre_rail_move(rail, 0, 1, GYRE_RAIL_INPUTS, GYRE_RAIL_NET);
    if (rail->b->key->collective != GYRE_REDUCE)
        gyre_rail_down(rail, family);
}

static void build_rail(gyre_rail_t *rail)
{
    const gyre_builder_t *b = rail->b;
    gyre_family_t family = gyre_rail_family(rail, b->traits->rooted ? b->map->node_of[b->key->root] : -1);
    gyre_rail_along(rail, &family);
}

static void build(gyre_builder_t *b)
{
    gyre_rail_build(b, TREES, 1, build_rail);
}

static bool demand(const gyre_rank_map_t *map, const gyre_schedule_key_t *key, gyre_demand_t *demand)
{
    if (!gyre_is_spread_or_sum(key->collective) || key->in_order)
        return false;
    const gyre_traits_t *traits = &gyre_traits[key->collective];
    int nodes = map->node_count, ways = traits->rooted ? 1 : 2;
    int height = traits->rooted ? gyre_log2_up(nodes) : gyre_log2_up(nodes + 1) - 1;
    double busy = traits->rooted ? 1 : nodes < 4 ? nodes / 2.0 : 2;
    gyre_rail_demand_t rail = {.channels = TREES,
                               .parts = 1,
                               .second = traits->reduces,
                               .moves = traits->reduces ? height + ways : 2,
                               .messages = ways * height,
                               .channel_moves = traits->reduces ? ways : 1,
                               .busy = busy,
                               .path = nodes == 2 ? 1 : ways * height};
    gyre_rail_demand(map, key, &rail, demand);
    return true;
}

const gyre_method_t gyre_rail_tree = {GYRE_ALGORITHM_TREE, true, 1, demand, build};
