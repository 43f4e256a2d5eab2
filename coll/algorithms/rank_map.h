/* Fill in where the ranks of a communicator are. */
#pragma once

#include "coll/algorithms/plan.h"

/* `node_keys` is by rank, and equal keys mean one node. Leaves the fabric and the rates of the network zero. */
gyre_status_t gyre_map_init(gyre_rank_map_t *map, int size, const uint64_t *node_keys);

/* Copies of a rank map share its arrays: free only one of them. */
void gyre_map_free(gyre_rank_map_t *map);

/* Keeps the pointers. Sets all_reachable, all_switched and port_rate from this node; on several nodes the caller then
 * overwrites these three with the worst of all nodes. */
void gyre_map_set_fabric(gyre_rank_map_t *map, const gyre_fabric_t *fabric, const int32_t *launcher_rank,
                         const int32_t *launcher_of);

static inline int gyre_map_node_size(const gyre_rank_map_t *map, int node)
{
    return map->first[node + 1] - map->first[node];
}

static inline int gyre_map_rank(const gyre_rank_map_t *map, int node, int local)
{
    return map->ranks[map->first[node] + local];
}

/* The most launchers on any node. */
static inline int gyre_map_launchers(const gyre_rank_map_t *map)
{
    return map->node_count > 1 || map->size == 1 ? map->most : map->fabric->size;
}

/* Whether two launchers of this node can each use the other's device memory. */
static inline bool gyre_map_reach(const gyre_rank_map_t *map, int a, int b)
{
    return a == b || (map->fabric->link[a][b].reachable && map->fabric->link[b][a].reachable);
}

static inline bool gyre_map_is_one_gpu(const gyre_rank_map_t *map)
{
    return map->node_count == 1 && map->all_reachable && map->crowd == gyre_map_launchers(map);
}
