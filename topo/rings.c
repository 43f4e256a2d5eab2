/* Find the rings of a fabric. They are laid through its GPUs, and the members of one GPU follow each other.
 *
 * - Within one GPU or behind an NVSwitch, one ring in any order fills every port.
 * - Where NVLinks alone can carry a ring, as many as fit are packed into them.
 * - Otherwise a ring follows the PCI tree, which crosses each of its links once each way, and is then bent to take
 *   whatever NVLinks there are. The same ring backwards is added if that gains anything.
 */
#include <string.h>

#include "topo/packing.h"
#include "topo/wiring.h"

enum { IMPROVING_PASSES = 16 };

/* A smaller gain is not worth the kernels of another ring. */
#define WORTHWHILE 1.05F

/* Rings through the sites. Each carries data in proportion to its weight. */
typedef struct {
    int count;
    uint8_t order[GYRE_FABRIC_RINGS][GYRE_FABRIC_MEMBERS];
    int weight[GYRE_FABRIC_RINGS];
} tours_t;

typedef struct {
    float rate; /* of all the rings together */
    int detours;
} merit_t;

/* Writes the tours into the fabric, with the rates that they get together. */
static merit_t adopt(const gyre_wiring_t *wiring, const tours_t *tours)
{
    gyre_fabric_t *fabric = wiring->fabric;
    gyre_traffic_t traffic = {.rate = FLT_MAX};
    memset(fabric->ring, 0, sizeof fabric->ring);
    fabric->ring_count = tours->count;
    for (int r = 0; r < tours->count; r++) {
        uint8_t *order = fabric->ring[r].order;
        int placed = 0;
        for (int i = 0; i < wiring->site_count; i++)
            for (int member = 0; member < fabric->size; member++)
                if (wiring->site_of[member] == tours->order[r][i])
                    order[placed++] = (uint8_t)member;
        for (int i = 0; i < placed; i++)
            gyre_traffic_add(&traffic, wiring, order[i], order[(i + 1) % placed], (float)tours->weight[r]);
    }
    merit_t merit = {.detours = traffic.detours};
    for (int r = 0; r < tours->count; r++) {
        fabric->ring[r].rate = traffic.rate * (float)tours->weight[r];
        merit.rate += fabric->ring[r].rate;
    }
    return merit;
}

static int common_divisor(int a, int b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* The NVLinks that all members of two sites may use, counted in the largest bundles that divide them all. */
static void make_graph(const gyre_wiring_t *wiring, gyre_graph_t *graph)
{
    const gyre_fabric_t *fabric = wiring->fabric;
    *graph = (gyre_graph_t){.size = wiring->site_count};
    for (int a = 0; a < graph->size; a++)
        for (int b = 0; b < graph->size; b++)
            if (wiring->site[a].gpu != GYRE_NONE && wiring->site[b].gpu != GYRE_NONE)
                graph->capacity[a][b] = wiring->machine->gpu[wiring->site[a].gpu].links[wiring->site[b].gpu];
    for (int a = 0; a < fabric->size; a++)
        for (int b = 0; b < fabric->size; b++)
            if (fabric->link[a][b].kind != GYRE_LINK_NVLINK)
                graph->capacity[wiring->site_of[a]][wiring->site_of[b]] = 0;
    int bundle = 0;
    for (int a = 0; a < graph->size; a++)
        for (int b = 0; b < graph->size; b++)
            bundle = common_divisor(bundle, graph->capacity[a][b]);
    for (int a = 0; a < graph->size && bundle > 1; a++)
        for (int b = 0; b < graph->size; b++)
            graph->capacity[a][b] = (uint16_t)(graph->capacity[a][b] / bundle);
}

/* Rings of one speed are the simplest to share a message among, so a heavier one is repeated if there is room. */
static void even_out(tours_t *tours)
{
    int unit = 0;
    int total = 0;
    for (int r = 0; r < tours->count; r++) {
        unit = common_divisor(unit, tours->weight[r]);
        total += tours->weight[r];
    }
    if (total > unit * GYRE_FABRIC_RINGS)
        return;
    for (int r = 0; r < tours->count; r++) {
        for (; tours->weight[r] > unit; tours->weight[r] -= unit) {
            memcpy(tours->order[tours->count], tours->order[r], sizeof tours->order[r]);
            tours->weight[tours->count++] = unit;
        }
    }
}

/* Equal rings become one of greater weight. Returns the weight of those that there was room for. */
static int pack(const gyre_graph_t *graph, tours_t *tours)
{
    gyre_packing_t packing;
    /* Beyond a few GPUs rings hardly ever repeat, so more than a fabric holds would be wasted. */
    gyre_packing_find(graph, graph->size <= GYRE_FABRIC_RINGS ? GYRE_PACKING_RINGS : GYRE_FABRIC_RINGS, &packing);
    int total = 0;
    *tours = (tours_t){0};
    for (int i = 0; i < packing.count; i++) {
        int r = 0;
        while (r < tours->count && memcmp(tours->order[r], packing.ring[i], (size_t)graph->size) != 0)
            r++;
        if (r == GYRE_FABRIC_RINGS)
            continue;
        memcpy(tours->order[r], packing.ring[i], (size_t)graph->size);
        tours->count += r == tours->count;
        tours->weight[r]++;
        total++;
    }
    even_out(tours);
    return total;
}

static bool find_on_nvlinks(const gyre_wiring_t *wiring, tours_t *tours)
{
    gyre_graph_t graph;
    make_graph(wiring, &graph);
    int whole = pack(&graph, tours);
    if (whole == 0 || whole == gyre_graph_degree(&graph) || tours->count == GYRE_FABRIC_RINGS)
        return whole > 0;
    /* Some graphs can only be filled by rings that share links: four GPUs in a full mesh need six of half the width. */
    for (int a = 0; a < graph.size; a++)
        for (int b = 0; b < graph.size; b++)
            graph.capacity[a][b] *= 2;
    tours_t halves;
    if (pack(&graph, &halves) > 2 * whole)
        *tours = halves;
    return true;
}

static int closeness(const gyre_wiring_t *wiring, int a, int b)
{
    int top = gyre_model_common_ancestor(wiring->machine, wiring->site[a].part, wiring->site[b].part);
    return gyre_model_depth(wiring->machine, top);
}

/* Always going on to the closest site that is left finishes each subtree before it leaves it. */
static void follow_pci_tree(const gyre_wiring_t *wiring, uint8_t *order)
{
    for (int i = 1; i < wiring->site_count; i++) {
        int best = i;
        for (int j = i + 1; j < wiring->site_count; j++)
            if (closeness(wiring, order[i - 1], order[j]) > closeness(wiring, order[i - 1], order[best]))
                best = j;
        uint8_t chosen = order[best];
        memmove(&order[i + 1], &order[i], (size_t)(best - i));
        order[i] = chosen;
    }
}

static void reverse(uint8_t *order, int first, int last)
{
    for (; first < last; first++, last--) {
        uint8_t held = order[first];
        order[first] = order[last];
        order[last] = held;
    }
}

static float cost(const gyre_wiring_t *wiring, int a, int b)
{
    return wiring->cost[wiring->site[a].first][wiring->site[b].first];
}

/* Turns a stretch of the ring round wherever that makes the two hops at its ends cheaper (2-opt). */
static bool improve(const gyre_wiring_t *wiring, uint8_t *order)
{
    bool improved = false;
    for (int i = 1; i < wiring->site_count; i++) {
        for (int j = i + 1; j < wiring->site_count; j++) {
            int before = order[i - 1];
            int after = order[(j + 1) % wiring->site_count];
            float now = cost(wiring, before, order[i]) + cost(wiring, order[j], after);
            if ((cost(wiring, before, order[j]) + cost(wiring, order[i], after)) * GYRE_COST_ROUNDING < now) {
                reverse(order, i, j);
                improved = true;
            }
        }
    }
    return improved;
}

static void find_on_pci(const gyre_wiring_t *wiring, tours_t *tours)
{
    follow_pci_tree(wiring, tours->order[0]);
    merit_t best = adopt(wiring, tours);

    tours_t other = *tours;
    for (int pass = 0; pass < IMPROVING_PASSES; pass++)
        if (!improve(wiring, other.order[0]))
            break;
    merit_t merit = adopt(wiring, &other);
    if (merit.rate >= best.rate || (merit.detours == 0 && best.detours > 0)) {
        *tours = other;
        best = merit;
    }

    other = *tours;
    other.weight[other.count++] = 1;
    memcpy(other.order[1], other.order[0], sizeof other.order[1]);
    reverse(other.order[1], 1, wiring->site_count - 1);
    merit = adopt(wiring, &other);
    if (merit.rate > best.rate * WORTHWHILE && merit.detours <= 2 * best.detours)
        *tours = other;
}

void gyre_rings_find(const gyre_wiring_t *wiring)
{
    tours_t tours;
    bool is_plain = wiring->uniform || wiring->site_count == 1;
    if (is_plain || !find_on_nvlinks(wiring, &tours)) {
        tours = (tours_t){.count = 1, .weight = {1}};
        for (int i = 0; i < wiring->site_count; i++)
            tours.order[0][i] = (uint8_t)i;
        if (!is_plain)
            find_on_pci(wiring, &tours);
    }
    adopt(wiring, &tours);
}
