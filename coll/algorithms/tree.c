/* The double binary tree within a node. Half of the vector goes up each tree to be reduced, and down it to be spread.
 *
 *          3                0          A member that is a leaf of one tree is inside the other,
 *        1                2            so all have about the same to send.
 *      0   2            1   3          Reduce and broadcast hang each tree from the root's member.
 *
 * Up and down are separate lanes, so that a fused kernel sends the next chunk up while this one comes down.
 * For an allreduce in rank order, both trees are the line from the first member up to the last.
 */
#include "coll/algorithms/cost.h"
#include "coll/algorithms/task.h"

#include <string.h>

enum { TREES = 2, NEIGHBOURS = 3 };
#define CROWDING 1.5 /* transfers of one chunk that share a port, where a member has one or two children */

typedef struct {
    int half;
    int8_t parent[GYRE_FABRIC_MEMBERS];
} tree_t;

static tree_t find_tree(const gyre_shape_t *shape, const gyre_recipe_t *recipe, int half)
{
    tree_t tree = {.half = half};
    memcpy(tree.parent, shape->fabric->tree_parent[half], sizeof tree.parent);
    for (int member = 0; recipe->in_order && member < shape->size; member++)
        tree.parent[member] = (int8_t)(member + 1 < shape->size ? member + 1 : -1);
    int8_t member = (int8_t)(gyre_traits[recipe->collective].rooted ? shape->member_of[recipe->root] : -1);
    for (int8_t below = -1; member >= 0;) {
        int8_t above = tree.parent[member];
        tree.parent[member] = below;
        below = member;
        member = above;
    }
    return tree;
}

/* Each edge into a member has its own counter, and the mailbox of the same number. */
static int edge(const tree_t *tree, int from, int to)
{
    int neighbour = 0;
    for (int other = 0; other < from; other++)
        neighbour += tree->parent[other] == to || tree->parent[to] == other;
    return neighbour * TREES + tree->half;
}

static bool is_leaf(const gyre_builder_t *b, const tree_t *tree, int member)
{
    return !memchr(tree->parent, member, (size_t)b->members);
}

/* Completes a move with the children as further targets, and tells those that have something left to do. */
static void pass_down(gyre_builder_t *b, const tree_t *tree)
{
    for (int child = 0; child < b->members; child++) {
        if (tree->parent[child] == b->member && gyre_straight(b, b->member, child))
            gyre_build_to_outputs(b, child, 0, tree->half);
        else if (tree->parent[child] == b->member)
            gyre_build_to(b, gyre_mailbox(b, b->member, child, edge(tree, b->member, child)));
    }
    gyre_build_move(b, gyre_slice(b, tree->half, 1));
    for (int child = 0; child < b->members; child++)
        if (tree->parent[child] == b->member && !(gyre_straight(b, b->member, child) && is_leaf(b, tree, child)))
            gyre_build_signal(b, child, edge(tree, b->member, child));
}

static void up(gyre_builder_t *b, const tree_t *tree)
{
    int parent = (int)tree->parent[b->member];
    for (int child = 0; child < b->members; child++)
        if (tree->parent[child] == b->member)
            gyre_build_wait(b, child, edge(tree, child, b->member));
    for (int child = 0; child < b->members; child++)
        if (tree->parent[child] == b->member)
            gyre_build_from(b, gyre_mailbox(b, child, b->member, edge(tree, child, b->member)));
    gyre_build_from_inputs(b, b->member, 0, tree->half);
    if (parent >= 0) {
        gyre_build_to(b, gyre_mailbox(b, b->member, parent, edge(tree, b->member, parent)));
        gyre_build_move(b, gyre_slice(b, tree->half, 1));
        gyre_build_signal(b, parent, edge(tree, b->member, parent));
    } else if (b->traits->rooted) {
        gyre_build_to(b, gyre_output(b->recipe->root, 0, tree->half));
        gyre_build_move(b, gyre_slice(b, tree->half, 1));
    } else {
        gyre_build_to_outputs(b, b->member, 0, tree->half);
        pass_down(b, tree);
    }
}

static void down(gyre_builder_t *b, const tree_t *tree)
{
    int parent = (int)tree->parent[b->member];
    bool landed = parent >= 0 && gyre_straight(b, parent, b->member);
    if (landed ? is_leaf(b, tree, b->member) : parent < 0 && b->traits->reduces)
        return;
    if (parent >= 0)
        gyre_build_wait(b, parent, edge(tree, parent, b->member));
    if (parent < 0)
        gyre_build_from(b, gyre_input(b->recipe->root, 0, tree->half));
    else if (landed)
        gyre_build_from(b, gyre_output(b->rank, 0, tree->half));
    else
        gyre_build_from(b, gyre_mailbox(b, parent, b->member, edge(tree, parent, b->member)));
    if (!landed)
        gyre_build_to_outputs(b, b->member, 0, tree->half);
    pass_down(b, tree);
}

static void build(gyre_builder_t *b)
{
    for (int half = 0; half < TREES; half++) {
        tree_t tree = find_tree(b->shape, b->recipe, half);
        gyre_build_lane(b, half);
        if (b->traits->reduces)
            up(b, &tree);
        if (!b->traits->rooted)
            gyre_build_lane(b, TREES + half);
        if (b->recipe->collective != GYRE_REDUCE)
            down(b, &tree);
    }
}

static double edge_pace(const gyre_shape_t *shape, int from, int to)
{
    if (gyre_shape_is_one_gpu(shape))
        return 0;
    const gyre_link_t *link = &shape->fabric->link[from][to];
    return gyre_pace(link->rate) * (link->kind == GYRE_LINK_NVLINK ? 1 : CROWDING) +
           (link->reachable ? 0 : gyre_pace(shape->host_rate));
}

/* The fabric's rate is for both ways at once. Going one way, an edge shares its link only with those that join the same
 * two members, leave the same port or cross between the sockets. */
static double one_way_pace(const gyre_shape_t *shape, const tree_t *trees)
{
    const gyre_fabric_t *fabric = shape->fabric;
    int children[GYRE_FABRIC_MEMBERS] = {0}, crossings = 0;
    double pace = 0;
    for (int i = 0; i < TREES * fabric->size; i++) {
        int member = i / TREES, parent = (int)trees[i % TREES].parent[member];
        if (parent < 0)
            continue;
        const gyre_link_t *link = &fabric->link[parent][member];
        int sharing = link->kind == GYRE_LINK_NVLINK   ? 1 + (trees[0].parent[member] == trees[1].parent[member])
                      : link->kind == GYRE_LINK_SYSTEM ? ++crossings
                                                       : ++children[parent];
        pace = gyre_larger(pace, sharing * gyre_pace(link->rate));
    }
    return pace;
}

static bool demand(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand)
{
    if (!gyre_is_spread_or_sum(recipe->collective) || gyre_shape_members(shape) == 1)
        return false;
    if (recipe->in_order && (recipe->collective != GYRE_ALLREDUCE || shape->seats > 1))
        return false;
    int size = shape->fabric->size, height = 0;
    double slowest = 0; /* of the ways from a leaf to the top */
    gyre_edges_t edges = {0};
    tree_t trees[TREES] = {find_tree(shape, recipe, 0), find_tree(shape, recipe, 1)};
    for (const tree_t *tree = trees; tree < trees + TREES; tree++) {
        for (int member = 0; member < size; member++) {
            int depth = 0;
            double pace = 0;
            for (int at = member; tree->parent[at] >= 0; at = (int)tree->parent[at], depth++)
                pace += edge_pace(shape, at, tree->parent[at]);
            height = depth > height ? depth : height;
            slowest = gyre_larger(slowest, pace);
            if (depth > 0)
                gyre_edges_add(&edges, shape, member, tree->parent[member], shape->fabric->tree_rate);
        }
    }
    int ways = recipe->collective == GYRE_ALLREDUCE ? 2 : 1;
    if (recipe->in_order || (ways == 1 && shape->crowd == 1))
        edges.pace = gyre_shape_is_one_gpu(shape) ? 0 : ways * one_way_pace(shape, trees);
    int mailboxes = TREES * (size <= NEIGHBOURS ? size - 1 : NEIGHBOURS);
    bool lands = !recipe->pushes && !edges.through_host && recipe->collective != GYRE_REDUCE;
    bool uses_scratch = edges.direct && (recipe->pushes || recipe->collective != GYRE_BCAST);
    *demand = (gyre_demand_t){.units = TREES,
                              .work[GYRE_SLOT_SCRATCH] = uses_scratch ? mailboxes : 0,
                              .work[GYRE_SLOT_HOST] = edges.through_host ? mailboxes : 0,
                              .lanes = TREES * ways,
                              .moves = ways * height + !lands,
                              .lane_moves = 1,
                              .busy = edges.pace / TREES,
                              .path = gyre_larger(edges.pace, slowest * ways) / TREES,
                              .passes = (2 * ways - 1.5 * lands) * (size - 1) / size};
    return true;
}

const gyre_method_t gyre_tree = {GYRE_ALGORITHM_TREE, false, 1, demand, build};
