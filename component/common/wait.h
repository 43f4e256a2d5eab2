/* How a blocking call waits. */
#pragma once

#include "component/common/compat.h"

#include "base/clock.h"

#include <sched.h>

/* Zeroed at the start of a wait. */
typedef struct {
    uint64_t since;
} gyre_wait_t;

/* One round. */
static inline void gyre_progress_wait(gyre_wait_t *wait)
{
    enum { YIELD_AFTER_NS = 100000 }; /* from then on, whoever is awaited may need this core */
    opal_progress();
    uint64_t now = gyre_clock_ns();
    if (!wait->since)
        wait->since = now;
    if (now - wait->since > YIELD_AFTER_NS)
        sched_yield();
}
