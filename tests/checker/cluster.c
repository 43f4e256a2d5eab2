/* Make up communicators. */
#include "tests/checker/cluster.h"

#include "base/numbers.h"
#include "tests/mpi/support/random.h"
#include "topo/model.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define UNKNOWN_NET_RATE 10.0F

static void *or_exit(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t count, size_t bytes)
{
    return or_exit(calloc(count + 1, bytes));
}

void *reallocate(void *items, size_t count, size_t bytes)
{
    return or_exit(realloc(items, (count + 1) * bytes));
}

gyre_machine_t *cluster_read_machine(const char *name)
{
    const char *source = getenv("srcdir");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/machines/%s.xml", source ? source : ".", name);
    gyre_machine_t *machine;
    if (gyre_machine_read(path, &machine) != GYRE_OK)
        exit(EXIT_FAILURE);
    return machine;
}

gyre_plan_key_t cluster_plan_key(gyre_collective_t collective, size_t block_bytes)
{
    return (gyre_plan_key_t){.collective = collective,
                             .block_bytes = block_bytes,
                             .device_budget = DEVICE_BUDGET,
                             .host_budget = HOST_BUDGET};
}

int cluster_gpu(const cluster_t *cluster, int launcher)
{
    return cluster->layout.gpus ? launcher % cluster->layout.gpus : launcher;
}

int cluster_launcher(const cluster_t *cluster, int rank)
{
    return cluster->launcher_of[cluster->map.local_of[rank]];
}

/* A random reach need not be the same both ways. */
static bool reaches(reach_t reach, int a, int b, int count)
{
    random_t random = random_from((uint64_t)count, a * count + b);
    if (reach == REACH_RANDOM)
        return !random_one_in(&random, 4);
    return reach == REACH_HALVES && (2 * a < count) == (2 * b < count);
}

static gyre_fabric_t *make_fabric(const cluster_t *cluster, int count)
{
    const layout_t *layout = &cluster->layout;
    gyre_gpu_id_t ids[GYRE_FABRIC_MEMBERS] = {0};
    bool reachable[GYRE_FABRIC_MEMBERS * GYRE_FABRIC_MEMBERS];
    for (int a = 0; a < count; a++) {
        if (layout->machine)
            ids[a] = layout->machine->gpu[cluster_gpu(cluster, a)].id;
        else
            ids[a].uuid[0] = (unsigned char)(cluster_gpu(cluster, a) + 1);
        for (int b = 0; b < count; b++)
            reachable[a * count + b] = reaches(layout->reach, a, b, count);
    }
    gyre_fabric_t *fabric = allocate(1, sizeof *fabric);
    gyre_fabric_find(layout->machine, ids, count, layout->reach == REACH_MACHINE ? NULL : reachable, fabric);
    return fabric;
}

static void add_node(cluster_t *cluster, int locals, int launchers, gyre_rank_map_t *worst)
{
    gyre_rank_map_t map = cluster->map;
    cluster->fabrics[locals] = make_fabric(cluster, launchers);
    gyre_map_set_fabric(&map, cluster->fabrics[locals], cluster->launcher_rank, cluster->launcher_of);
    map.net_rate = map.fabric->nic_rate[0] > 0 ? map.fabric->nic_rate[0] : UNKNOWN_NET_RATE;
    map.net_latency = NET_LATENCY;
    if (!worst->fabric)
        *worst = map;
    worst->all_reachable &= map.all_reachable;
    worst->all_switched &= map.all_switched;
    worst->port_rate = map.port_rate < worst->port_rate ? map.port_rate : worst->port_rate;
}

cluster_t *cluster_make(layout_t layout)
{
    cluster_t *cluster = allocate(1, sizeof *cluster);
    uint64_t *one_node = allocate((size_t)layout.size, sizeof *one_node);
    if (gyre_map_init(&cluster->map, layout.size, layout.node_keys ? layout.node_keys : one_node) != GYRE_OK)
        exit(EXIT_FAILURE);
    free(one_node);
    if (layout.machine && layout.gpus == 0)
        layout.gpus = layout.machine->gpu_count;
    cluster->layout = layout;

    bool shares = layout.share_launch && cluster->map.node_count == 1 && layout.gpus > 0;
    for (int local = 0; local < GYRE_FABRIC_MEMBERS; local++) {
        cluster->launcher_rank[local] = local;
        cluster->launcher_of[local] = shares ? cluster_gpu(cluster, local) : local;
    }
    gyre_rank_map_t worst = {0};
    for (int node = 0; node < cluster->map.node_count; node++) {
        int locals = gyre_map_node_size(&cluster->map, node);
        if (!cluster->fabrics[locals])
            add_node(cluster, locals, shares && layout.gpus < locals ? layout.gpus : locals, &worst);
    }
    cluster->map = worst;
    return cluster;
}

cluster_t *cluster_of_machines(const gyre_machine_t *machine, int nodes)
{
    int gpus = machine->gpu_count;
    uint64_t *keys = allocate((size_t)nodes * (size_t)gpus, sizeof *keys);
    for (int rank = 0; rank < nodes * gpus; rank++)
        keys[rank] = (uint64_t)(rank / gpus);
    cluster_t *cluster = cluster_make((layout_t){.size = nodes * gpus, .node_keys = keys, .machine = machine});
    cluster->layout.node_keys = NULL;
    free(keys);
    return cluster;
}

void cluster_free(cluster_t *cluster)
{
    for (size_t i = 0; i < GYRE_LENGTH(cluster->fabrics); i++)
        free(cluster->fabrics[i]);
    gyre_map_free(&cluster->map);
    free(cluster);
}

gyre_rank_map_t cluster_shape(const cluster_t *cluster, int node)
{
    gyre_rank_map_t map = cluster->map;
    map.fabric = cluster->fabrics[gyre_map_node_size(&map, node)];
    return map;
}
