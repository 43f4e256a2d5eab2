/* What the user asked for. The component fills this once; docs/parameters.md explains each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GYRE_DRIVER_AUTO, GYRE_DRIVER_STEPPED, GYRE_DRIVER_FUSED };
enum { GYRE_PROTOCOL_AUTO, GYRE_PROTOCOL_SIMPLE, GYRE_PROTOCOL_LL, GYRE_PROTOCOL_LL128 };
enum { GYRE_MAP_SMALL_AUTO, GYRE_MAP_SMALL_NEVER, GYRE_MAP_SMALL_ALWAYS };

enum { GYRE_GPUDIRECT_AUTO = 1, GYRE_GPUDIRECT_NEVER }; /* the distances after these are kinds of link */

#define GYRE_DEFAULT_SCRATCH_MIB 38
#define GYRE_DEFAULT_HOST_SCRATCH_MIB 40
#define GYRE_NO_BUDGET ((size_t)1 << 50)

typedef struct {
    int priority;
    bool native;
    bool messages;
    bool share_launch;
    bool stream_order;
    bool copy_engines;
    bool graphs;
    bool progress_thread;
    bool hooks;
    bool patch;
    bool p2p;
    bool reproducible;
    bool check;
    int p2p_level; /* see GYRE_PEER_LEVELS */
    int max_blocks;
    int nonblocking_share; /* percent of the SMs */
    int algorithm;         /* a gyre_algorithm_t */
    int driver;
    int protocol;
    const char *rules;
    const char *topology_file;
    size_t mapping_budget;
    int map_small;
    size_t scratch_size;
    size_t host_scratch_size;
    size_t eager_size;
    size_t pinned_limit;
    size_t network_threshold;
    int btl; /* a gyre_btl_t */
    const char *verbs_devices;
    int verbs_service_level;
    int verbs_traffic_class;
    int verbs_gid_index;
    int verbs_ack_timeout;
    int verbs_gpudirect_distance; /* the farthest gyre_link_kind_t */
    double eager_wait;
    double warn_after;
    double timeout;
    double idle_release;
    const char *report;
    bool summary;
    const char *timeline;
    const char *prometheus;
    _Atomic bool timed; /* someone wants to know how long calls take; an MPI_T tool may come at any time */
} gyre_settings_t;

/* What the component knows about this process. */
typedef struct {
    uint64_t node; /* the same for the processes of one node */
    uint32_t job;
    int node_ranks;
    bool cuda_aware_mpi;
    void *(*hwloc_topology)(void);
} gyre_process_t;

extern gyre_settings_t gyre_settings;
extern gyre_process_t gyre_process;
