/* Times in microseconds, and their median. */
#pragma once

#include "base/clock.h"

#include <stdlib.h>

#define GYRE_BENCH_NS_PER_US 1e3

static inline double gyre_bench_now(void)
{
    return (double)gyre_clock_ns() / GYRE_BENCH_NS_PER_US;
}

static inline int gyre_bench_ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the samples. There is at least one. */
static inline double gyre_bench_median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, gyre_bench_ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}
