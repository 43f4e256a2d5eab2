/* A monotonic clock. */
#ifndef GYRE_BASE_CLOCK_H
#define GYRE_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define GYRE_NS_PER_SECOND 1000000000ULL

static inline uint64_t gyre_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * GYRE_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

#endif
