/* A communicator's ranks, and the ways to reach them. It is cold until a vote has heard of device memory. */
#pragma once

#include "btl/net/net.h"
#include "btl/peer.h"
#include "coll/algorithms/plan.h"

enum {
    GYRE_NODE_RANKS = 64,
    GYRE_VOTE_TAGS = 64, /* the OOB's first; one for each queue that can exist at once on several nodes */
};

typedef struct {
    gyre_oob_t *oob;
    _Atomic uint64_t entered; /* calls that may vote */
    struct gyre_probe *probe;

    atomic_bool warm;
    bool spans_nodes;
    gyre_rank_map_t map;
    int local, local_size; /* this rank's place on its node, and how many ranks are there */
    const int32_t *local_ranks;
    gyre_peer_t **peers; /* by place */
    gyre_net_t *net;
} gyre_team_t;
