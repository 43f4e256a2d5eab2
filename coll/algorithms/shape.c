/* Group ranks by node, and sum a fabric up in the few figures that the cost model needs. */
#include "coll/algorithms/shape.h"

#include <float.h>
#include <stdlib.h>

typedef struct {
    uint64_t key;
    int32_t rank;
} keyed_rank_t;

static int compare_keyed(const void *left, const void *right)
{
    const keyed_rank_t *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

/* Gives each rank the lowest rank of its node, and its own place there. */
static gyre_status_t find_leaders(int size, const uint64_t *node_keys, int32_t *leader_of, int32_t *local_of)
{
    keyed_rank_t *sorted = malloc((size_t)size * sizeof *sorted);
    if (!sorted)
        return GYRE_ERR_MEMORY;
    for (int rank = 0; rank < size; rank++)
        sorted[rank] = (keyed_rank_t){node_keys[rank], rank};
    qsort(sorted, (size_t)size, sizeof *sorted, compare_keyed);
    for (int i = 0, start = 0; i < size; i++) {
        if (sorted[i].key != sorted[start].key)
            start = i;
        leader_of[sorted[i].rank] = sorted[start].rank;
        local_of[sorted[i].rank] = i - start;
    }
    free(sorted);
    return GYRE_OK;
}

gyre_status_t gyre_shape_init(gyre_shape_t *shape, int size, const uint64_t *node_keys)
{
    *shape = (gyre_shape_t){.size = size, .fewest = size, .seats = 1, .crowd = 1};
    if (size < 1)
        return GYRE_ERR_INVALID;
    int32_t *node_of = calloc((size_t)size * 4 + 1, sizeof *node_of);
    if (!node_of)
        return GYRE_ERR_MEMORY;
    int32_t *local_of = node_of + size, *ranks = local_of + size, *first = ranks + size;
    if (find_leaders(size, node_keys, node_of, local_of) != GYRE_OK) {
        free(node_of);
        return GYRE_ERR_MEMORY;
    }
    for (int rank = 0; rank < size; rank++) {
        node_of[rank] = local_of[rank] == 0 ? shape->node_count++ : node_of[node_of[rank]];
        first[node_of[rank] + 1]++;
        shape->runs += rank == 0 || node_of[rank] != node_of[rank - 1];
    }
    for (int node = 0; node < shape->node_count; node++) {
        int count = first[node + 1];
        shape->fewest = count < shape->fewest ? count : shape->fewest;
        shape->most = count > shape->most ? count : shape->most;
        first[node + 1] += first[node];
    }
    for (int rank = 0; rank < size; rank++)
        ranks[first[node_of[rank]] + local_of[rank]] = rank;
    shape->node_of = node_of;
    shape->local_of = local_of;
    shape->ranks = ranks;
    shape->first = first;
    return GYRE_OK;
}

void gyre_shape_free(gyre_shape_t *shape)
{
    free((void *)shape->node_of);
    *shape = (gyre_shape_t){0};
}

static void lower(float *rate, float limit)
{
    if (limit > 0 && limit < *rate)
        *rate = limit;
}

/* A PCIe link is shared by all who are nearer than its far end, on their way to all who are at least that far. */
static void add_member(gyre_shape_t *shape, int member)
{
    const gyre_fabric_t *fabric = shape->fabric;
    const gyre_link_t *links = fabric->link[member];
    int nearer[GYRE_LINK_SYSTEM + 2] = {0};
    for (int other = 0; other < fabric->size; other++)
        nearer[(other == member ? GYRE_LINK_SAME_GPU : links[other].kind) + 1]++;
    for (int kind = 1; kind <= GYRE_LINK_SYSTEM; kind++)
        nearer[kind] += nearer[kind - 1];
    int crowd = nearer[GYRE_LINK_SAME_GPU + 1];
    shape->crowd = crowd > shape->crowd ? crowd : shape->crowd;
    lower(&shape->port_rate, fabric->port_rate[member]);
    lower(&shape->host_rate, fabric->host_rate[member] / (float)crowd);

    for (int other = 0; other < fabric->size; other++) {
        int kind = links[other].kind;
        if (other == member)
            continue;
        if (!links[other].reachable) {
            shape->all_reachable = shape->all_switched = false;
            lower(&shape->pair_rate, fabric->host_rate[member] / (float)(crowd * (fabric->size - 1)));
        }
        if (kind == GYRE_LINK_SAME_GPU)
            continue;
        int sharing = kind == GYRE_LINK_NVLINK ? crowd * crowd : nearer[kind] * (fabric->size - nearer[kind]);
        lower(&shape->pair_rate, links[other].rate / (float)sharing);
        lower(&shape->pair_rate, fabric->port_rate[member] / (float)(fabric->size - crowd));
        shape->all_switched &= kind <= GYRE_LINK_PCIE_SWITCH;
        shape->slow_reads |= kind >= GYRE_LINK_PCIE_SWITCH && links[other].reachable;
    }
}

void gyre_shape_set_fabric(gyre_shape_t *shape, const gyre_fabric_t *fabric, const int32_t *member_rank,
                           const int32_t *member_of)
{
    shape->fabric = fabric;
    shape->member_rank = member_rank;
    shape->member_of = member_of;
    shape->all_reachable = shape->all_switched = true;
    shape->slow_reads = false;
    shape->port_rate = shape->pair_rate = shape->host_rate = FLT_MAX;
    shape->seats = shape->crowd = 1;
    for (int member = 0; member < fabric->size; member++)
        add_member(shape, member);

    int seats[GYRE_FABRIC_MEMBERS] = {0};
    for (int local = 0; shape->node_count == 1 && local < shape->size; local++)
        if (++seats[member_of[local]] > shape->seats)
            shape->seats++;
}
