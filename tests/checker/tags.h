/* The tags of a simulated cluster. Each carries one transfer at a time, in the order in which they ask.
 *
 * The tags and their rates come from the machine's description, not from the fabric or the cost model, so that the
 * simulation can judge both. Between nodes, only the NICs set a limit.
 */
#pragma once

#include "tests/checker/cluster.h"

typedef struct {
    const cluster_t *cluster;
    int gpus;
    int count;    /* on a node */
    double *free; /* by node and tag: the time from which it is idle */
} tags_t;

void tags_init(tags_t *tags, const cluster_t *cluster);
void tags_free(tags_t *tags);

/* These return the time, in microseconds, at which a transfer that asks at `now` has crossed its last tag. */
double tags_access(tags_t *tags, double now, int rank, const gyre_place_t *place, bool writes, size_t bytes);
double tags_message(tags_t *tags, double now, int from, int to, size_t bytes);
