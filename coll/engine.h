/* The engine: vote on calls, and run the ones that all ranks can run natively.
 *
 * A group is a communicator. A line is an ordered stream of calls in a group: the communicator's own, and one more for
 * each persistent request. A line takes one call at a time, from its vote to its end. Nothing here waits for another
 * rank. All of it is safe on any thread, given that MPI lets one thread at a time call collectives on a communicator.
 */
#ifndef GYRE_COLL_ENGINE_H
#define GYRE_COLL_ENGINE_H

#include "btl/courier.h"
#include "coll/call.h"

/* The courier's tags below GYRE_NET_FIRST_TAG. */
enum {
    GYRE_NETWORK_LINES = 64, /* that can exist at once on several nodes */
    GYRE_TAG_VOTES = 0,      /* plus the line's index */
};

/* What the component knows about this process. */
typedef struct {
    uint64_t node; /* the same for the processes of one node */
    int node_ranks;
    bool cuda_aware_mpi;
    void *(*hwloc_topology)(void);
    gyre_algorithm_t (*rule)(gyre_collective_t collective, size_t block_bytes);
} gyre_process_t;

extern gyre_process_t gyre_process;

typedef struct gyre_group gyre_group_t;

/* The component fills the first part and zeroes the rest, which costs nothing until a call votes. */
struct gyre_group {
    gyre_courier_t courier;
    const char *(*name)(gyre_group_t *group);
    bool (*ranks_are_alike)(gyre_group_t *group); /* asked before each cold vote; says why not, once */

    gyre_reason_t never; /* why no call votes any more */
    bool warm, many_nodes, saw_device;
    uint32_t cold_calls[GYRE_COLLECTIVES];
    _Atomic uint64_t entered; /* calls that may vote */
    _Atomic int queued;       /* on its own line */
    struct gyre_group_state *state;
};

/* Once the settings are read. */
void gyre_engine_open(void);

/* Never communicates. */
void gyre_group_close(gyre_group_t *group);

/* For each call that may vote, in call order. False if it needs no engine, and has its reason; otherwise submit it. */
bool gyre_group_admit(gyre_group_t *group, gyre_call_t *call);

/* The same without a description, for a regular blocking call on host memory. Returns its number if it does not vote.
 * Otherwise returns 0 and has not counted it. */
uint64_t gyre_group_wave_through(gyre_group_t *group, gyre_collective_t collective, size_t block_bytes);

/* `line` is NULL, or a persistent request's. The call must stay where it is until its outcome is past GYRE_RUNNING. */
void gyre_engine_submit(gyre_group_t *group, gyre_line_t *line, gyre_call_t *call);

/* Advance every line, unless another thread is at it. Returns how many calls ended. Only inside an MPI call. */
int gyre_engine_progress(void);

/* Are there calls, and do they all advance without Open MPI's progress? */
bool gyre_engine_works_alone(void);

/* Close a persistent request's idle line. Never communicates. */
void gyre_engine_close_line(gyre_line_t *line);

typedef struct {
    uint64_t ipc, shm, verbs, pml; /* bytes */
    uint64_t stepped, fused, ll;   /* calls */
} gyre_totals_t;

gyre_totals_t gyre_engine_totals(void);

/* After every group is closed. */
void gyre_engine_finalize(void);

#endif
