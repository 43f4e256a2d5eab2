/* The wires of a simulated cluster. Each carries one transfer at a time, in the order in which they ask.
 *
 * The wires and their rates come from the machine's description, not from the fabric or the cost model, so that the
 * simulation can judge both. Between nodes, only the NICs set a limit.
 */
#ifndef GYRE_CHECKER_WIRES_H
#define GYRE_CHECKER_WIRES_H

#include "tests/checker/cluster.h"

typedef struct {
    const cluster_t *cluster;
    int gpus;
    int count;    /* on a node */
    double *free; /* by node and wire: the time from which it is idle */
} wires_t;

void wires_init(wires_t *wires, const cluster_t *cluster);
void wires_free(wires_t *wires);

/* These return the time, in microseconds, at which a transfer that asks at `now` has crossed its last wire. */
double wires_access(wires_t *wires, double now, int rank, const gyre_place_t *place, bool writes, size_t bytes);
double wires_message(wires_t *wires, double now, int from, int to, size_t bytes);

#endif
