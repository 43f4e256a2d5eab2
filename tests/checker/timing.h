/* Predict the time of a plan by running all of its schedules, chunk by chunk, on the links of a machine. */
#pragma once

#include "tests/checker/cluster.h"

/* Microseconds until the last rank returns, with equal blocks and no bounce buffers. The cluster needs a machine. */
double timing_simulate(const cluster_t *cluster, const gyre_plan_t *plan, size_t block_bytes);
