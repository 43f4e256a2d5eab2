/* Give memory back: mappings of what peers have freed, all that has been idle for long, and at the end everything. */
#include "base/clock.h"
#include "base/settings.h"
#include "coll/line.h"
#include "kernels/copy.h"

#include <sched.h>

/* Closing a mapping waits for the program's kernels, which may be waiting for this thread, so the keeper does it. A
 * caller that may block gives it a moment, so that the memory is back when the call returns. */
void gyre_engine_tidy(bool may_block)
{
    enum { PATIENCE_NS = 20000000 };
    if (!gyre_imports_are_stale())
        return;
    if (!gyre_keeper_rouse(GYRE_KEEPER_CLOSE)) {
        gyre_imports_close_stale();
        return;
    }
    for (uint64_t until = gyre_clock_ns() + PATIENCE_NS; may_block && gyre_imports_are_stale();) {
        static _Atomic uint64_t in_vain_at; /* it is not worth waiting for in every call */
        uint64_t now = gyre_clock_ns();
        if (now > until)
            in_vain_at = now;
        if (now - in_vain_at < GYRE_NS_PER_SECOND)
            break;
        sched_yield();
    }
}

bool gyre_engine_keep_house(void)
{
    static uint64_t idle_since;
    gyre_engine_lock();
    if (gyre_engine_was_busy())
        idle_since = gyre_clock_ns();
    bool idle = gyre_settings.idle_release > 0 && gyre_seconds_since(idle_since) >= gyre_settings.idle_release;
    gyre_exports_check_all();
    if (idle)
        gyre_exports_withdraw_idle();
    gyre_pool_t *pool = idle ? gyre_pools_trim() : NULL;
    gyre_imports_sweep();
    bool more = gyre_exports_any() || gyre_imports_any() || (gyre_settings.idle_release > 0 && (!idle || pool));
    gyre_engine_unlock();

    gyre_imports_close_stale();
    if (pool)
        gyre_pool_destroy(pool);
    if (idle)
        gyre_pinned_trim();
    return more;
}

void gyre_engine_finalize(void)
{
    gyre_keeper_stop();
    gyre_imports_finalize();
    gyre_pools_finalize();
    gyre_net_finalize();
    gyre_exports_finalize();
    gyre_pinned_trim();
    gyre_segment_finalize();
    gyre_device_finalize();
    gyre_placement_finalize();
}
