/* How long to wait for something that may never come. Waits in vain take at most a hundredth of the time. */
#pragma once

#include "base/clock.h"
#include "base/numbers.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Zeroed, it allows the longest wait. Safe on any thread. */
typedef struct {
    _Atomic uint64_t lost_at;
} gyre_patience_t;

/* For a wait that began at `since`, and may last `longest` nanoseconds at best. */
static inline bool gyre_patience_lasts(gyre_patience_t *patience, uint64_t since, uint64_t longest)
{
    enum { SHARE = 100, SHORTEST_NS = 50000 };
    uint64_t lost_at = patience->lost_at, now = gyre_clock_ns();
    if (now - since < gyre_min(longest, lost_at ? gyre_max((now - lost_at) / SHARE, SHORTEST_NS) : longest))
        return true;
    patience->lost_at = now;
    return false;
}
