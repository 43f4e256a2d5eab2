/* --tune: find the fastest of gyre's algorithms for each collective and size on this machine. */
#pragma once

#include "contrib/bench/options.h"

/* Collective over the group. Rank 0 prints progress on standard error and the parameter file's lines on standard
 * output. Errors go to trouble.h, and then no lines are printed. */
bool gyre_bench_tune(const gyre_bench_table_t *table, const gyre_bench_group_t *group);
