/* Fill in where the ranks of a communicator are. */
#ifndef GYRE_COLL_SHAPE_H
#define GYRE_COLL_SHAPE_H

#include "coll/algorithms/plan.h"

/* `node_keys` is by rank, and equal keys mean one node. Leaves the fabric and the rates of the network zero. */
gyre_status_t gyre_shape_init(gyre_shape_t *shape, int size, const uint64_t *node_keys);

/* Copies of a shape share its arrays: free only one of them. */
void gyre_shape_free(gyre_shape_t *shape);

/* Keeps the pointers. Sets all_reachable, all_switched and port_rate from this node; on several nodes the caller then
 * overwrites these three with the worst of all nodes. */
void gyre_shape_set_fabric(gyre_shape_t *shape, const gyre_fabric_t *fabric, const int32_t *member_rank,
                           const int32_t *member_of);

static inline int gyre_shape_node_size(const gyre_shape_t *shape, int node)
{
    return shape->first[node + 1] - shape->first[node];
}

static inline int gyre_shape_rank(const gyre_shape_t *shape, int node, int local)
{
    return shape->ranks[shape->first[node] + local];
}

/* The most members on any node. */
static inline int gyre_shape_members(const gyre_shape_t *shape)
{
    return shape->node_count > 1 || shape->size == 1 ? shape->most : shape->fabric->size;
}

/* Whether two members of this node can each use the other's device memory. */
static inline bool gyre_shape_reach(const gyre_shape_t *shape, int a, int b)
{
    return a == b || (shape->fabric->link[a][b].reachable && shape->fabric->link[b][a].reachable);
}

static inline bool gyre_shape_is_one_gpu(const gyre_shape_t *shape)
{
    return shape->node_count == 1 && shape->all_reachable && shape->crowd == gyre_shape_members(shape);
}

#endif
