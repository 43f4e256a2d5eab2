/* Change MPI's control variables for one measurement, through MPI_T. Errors go to trouble.h. */
#ifndef GYRE_BENCH_SETTINGS_H
#define GYRE_BENCH_SETTINGS_H

#include "contrib/bench/contender.h"

bool gyre_bench_settings_apply(const gyre_bench_contender_t *contender);

/* Puts back whatever gyre_bench_settings_apply changed, even if it failed. */
void gyre_bench_settings_restore(void);

/* Before MPI_Finalize. */
void gyre_bench_settings_finish(void);

#endif
