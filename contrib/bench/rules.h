/* From measured times to the value of coll_gyre_rules. */
#pragma once

#include <stdio.h>

typedef enum {
    GYRE_BENCH_DIRECT,
    GYRE_BENCH_RING,
    GYRE_BENCH_TREE,
    GYRE_BENCH_HALVING,
    GYRE_BENCH_ALGORITHMS
} gyre_bench_algorithm_t;

extern const char *const gyre_bench_algorithms[GYRE_BENCH_ALGORITHMS];

typedef struct {
    size_t block_bytes;
    double microseconds[GYRE_BENCH_ALGORITHMS]; /* 0 where one was not measured; at least one was */
} gyre_bench_trial_t;

/* Writes rules, with commas between them, that cover all sizes of a collective. There is at least one trial, and their
 * sizes ascend. */
void gyre_bench_rules_write(FILE *file, const char *collective, const gyre_bench_trial_t *trials, size_t count);
