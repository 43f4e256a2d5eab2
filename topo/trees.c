/* Find the two binary trees of a fabric. Each carries half of a message.
 *
 * Where all links are alike, they are the usual pair, in which no member has children in both:
 *
 *             3                     4
 *         1       5             2       6
 *       0   2   4   6         1   3   5   0
 *
 * Elsewhere that pair may cross slow links, so it competes with pairs that grow along the cheapest ones, and with the
 * first ring cut open.
 */
#include <string.h>

#include "topo/wiring.h"

/* Trees serve middle sizes, where both depth and bandwidth matter. Pairs are compared by the time that they would take
 * for such a message, if going up and down one level took this long. */
#define HALF_MESSAGE_KBYTES 256.0F
#define LEVEL_MICROSECONDS 4.0F

/* Growing a pair takes size³ steps, so fewer roots are tried in a large fabric. */
enum { GROWING_STEPS = 40000, TREES = 2, MAX_CHILDREN = 2 };

typedef struct {
    int8_t parent[TREES][GYRE_FABRIC_MEMBERS];
} pair_t;

typedef struct {
    int hardship; /* 0 on NVLinks alone, 1 with PCIe, 2 with detours through host memory */
    float microseconds;
} merit_t;

static int depth_of(const int8_t *parent, int member)
{
    int depth = 0;
    for (; parent[member] >= 0; member = (uint8_t)parent[member])
        depth++;
    return depth;
}

/* Writes the pair into the fabric if it is the best so far. */
static void offer(const gyre_wiring_t *wiring, const pair_t *pair, merit_t *best)
{
    gyre_fabric_t *fabric = wiring->fabric;
    gyre_traffic_t traffic = {.rate = FLT_MAX};
    int height = 0;
    for (int tree = 0; tree < TREES; tree++) {
        for (int member = 0; member < fabric->size; member++) {
            if (pair->parent[tree][member] < 0)
                continue;
            gyre_traffic_add(&traffic, wiring, member, pair->parent[tree][member], 1);
            gyre_traffic_add(&traffic, wiring, pair->parent[tree][member], member, 1);
            int depth = depth_of(pair->parent[tree], member);
            height = depth > height ? depth : height;
        }
    }
    float rate = fabric->size > 1 ? traffic.rate : fabric->link[0][0].rate;
    merit_t merit = {traffic.has_pci + (traffic.detours > 0),
                     HALF_MESSAGE_KBYTES / rate + LEVEL_MICROSECONDS * (float)height};
    if (fabric->tree_rate > 0 &&
        (merit.hardship != best->hardship ? merit.hardship > best->hardship : merit.microseconds >= best->microseconds))
        return;
    *best = merit;
    memcpy(fabric->tree_parent, pair->parent, sizeof pair->parent);
    fabric->tree_rate = rate;
}

/* The second tree is the first moved on by one member, which turns leaves into inner members. */
static pair_t usual_pair(const uint8_t *order, int size)
{
    pair_t pair = {0};
    for (int tree = 0; tree < TREES; tree++) {
        for (int place = 1; place <= size; place++) {
            int above = gyre_tree_parent(place, size);
            pair.parent[tree][order[(place - 1 + tree) % size]] =
                (int8_t)(above ? order[(above - 1 + tree) % size] : -1);
        }
    }
    return pair;
}

/* Both trees hang from the middle of the ring, which is cut at its dearest hop. */
static pair_t chain_pair(const gyre_wiring_t *wiring, const uint8_t *order, int size)
{
    int cut = 0;
    for (int i = 1; i < size; i++)
        if (wiring->cost[order[i - 1]][order[i]] > wiring->cost[order[(cut + size - 1) % size]][order[cut]])
            cut = i;
    pair_t pair = {0};
    for (int tree = 0; tree < TREES; tree++) {
        int root = (size - tree) / 2;
        for (int i = 0; i < size; i++) {
            int above = i < root ? i + 1 : i - 1;
            pair.parent[tree][order[(cut + i) % size]] = (int8_t)(i == root ? -1 : order[(cut + above) % size]);
        }
    }
    return pair;
}

typedef struct {
    const gyre_wiring_t *wiring;
    const int8_t *first; /* the first tree, while the second grows; else NULL */
    bool inner_in_first[GYRE_FABRIC_MEMBERS];
    int depth[GYRE_FABRIC_MEMBERS]; /* -1 until it joins */
    int children[GYRE_FABRIC_MEMBERS];
} growth_t;

typedef struct {
    int parent, child;
    float cost;
    int burden; /* breaks ties: a shallow parent is best, and one that is a leaf of the other tree */
} edge_t;

static edge_t make_edge(const growth_t *growth, int parent, int child)
{
    edge_t edge = {parent, child, growth->wiring->cost[parent][child], growth->depth[parent]};
    if (growth->first) {
        bool is_taken = growth->first[child] == parent || growth->first[parent] == child;
        if (is_taken && growth->wiring->fabric->link[parent][child].kind == GYRE_LINK_NVLINK)
            edge.cost *= 2;
        edge.burden += growth->inner_in_first[parent] ? GYRE_FABRIC_MEMBERS : 0;
    }
    return edge;
}

static edge_t cheapest_edge(const growth_t *growth, int size)
{
    edge_t best = {.parent = -1};
    for (int parent = 0; parent < size; parent++) {
        if (growth->depth[parent] < 0 || growth->children[parent] == MAX_CHILDREN)
            continue;
        for (int child = 0; child < size; child++) {
            if (growth->depth[child] >= 0)
                continue;
            edge_t edge = make_edge(growth, parent, child);
            if (best.parent < 0 || edge.cost * GYRE_COST_ROUNDING < best.cost ||
                (edge.cost <= best.cost * GYRE_COST_ROUNDING && edge.burden < best.burden))
                best = edge;
        }
    }
    return best;
}

/* Prim's algorithm, with at most two children each. Returns the member that joined last, which is a leaf. */
static int grow(growth_t *growth, int root, int8_t *parent)
{
    int size = growth->wiring->fabric->size;
    for (int member = 0; member < size; member++) {
        growth->depth[member] = member == root ? 0 : -1;
        growth->children[member] = 0;
    }
    parent[root] = -1;
    int last = root;
    for (int joined = 1; joined < size; joined++) {
        edge_t edge = cheapest_edge(growth, size);
        parent[edge.child] = (int8_t)edge.parent;
        growth->depth[edge.child] = growth->depth[edge.parent] + 1;
        growth->children[edge.parent]++;
        last = edge.child;
    }
    return last;
}

static pair_t grown_pair(const gyre_wiring_t *wiring, int root)
{
    pair_t pair = {0};
    growth_t growth = {.wiring = wiring};
    int leaf = grow(&growth, root, pair.parent[0]);
    growth.first = pair.parent[0];
    for (int member = 0; member < wiring->fabric->size; member++)
        growth.inner_in_first[member] = growth.children[member] > 0;
    grow(&growth, leaf, pair.parent[1]);
    return pair;
}

void gyre_trees_find(const gyre_wiring_t *wiring)
{
    int size = wiring->fabric->size;
    const uint8_t *order = wiring->fabric->ring[0].order;
    merit_t best = {0};
    pair_t pair = usual_pair(order, size);
    offer(wiring, &pair, &best);
    if (wiring->uniform)
        return;
    for (int root = 0; root < size && root <= GROWING_STEPS / (size * size * size); root++) {
        pair = grown_pair(wiring, root);
        offer(wiring, &pair, &best);
    }
    pair = chain_pair(wiring, order, size);
    offer(wiring, &pair, &best);
}
