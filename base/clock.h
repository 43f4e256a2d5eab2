/* A monotonic clock, and passing time. */
#pragma once

#include <stdint.h>
#include <time.h>

#define GYRE_NS_PER_SECOND 1000000000ULL

static inline uint64_t gyre_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * GYRE_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline double gyre_seconds_since(uint64_t ns)
{
    return (double)(gyre_clock_ns() - ns) / GYRE_NS_PER_SECOND;
}

/* In each round of a busy wait. */
static inline void gyre_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
