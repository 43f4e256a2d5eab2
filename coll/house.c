/* Give memory back: mappings of what peers have freed, all that has been idle for long, and at the end everything.
 *
 * Each of these would stall a program whose kernels are running. The best moment is when the program has just waited
 * for its GPU, on that very thread, which cannot launch anything meanwhile. Failing that, the keeper looks for an idle
 * context four times a second, and at once when a neighbour needs its memory.
 */
#include "base/patience.h"
#include "base/settings.h"
#include "coll/line.h"
#include "kernels/activity.h"
#include "kernels/copy.h"
#include "kernels/hooks.h"

#include <unistd.h>

static bool has_chores(void)
{
    return atomic_load_explicit(gyre_segment_mail(), memory_order_relaxed) || gyre_devices_await_arming();
}

static void do_chores(void)
{
    uint32_t mail = atomic_exchange(gyre_segment_mail(), 0);
    if (mail && !gyre_imports_close_stale(mail & GYRE_MAIL_NEEDED ? GYRE_CLOSE_SOON : GYRE_CLOSE_IF_IDLE))
        *gyre_segment_mail() |= GYRE_MAIL_STALE;
    gyre_devices_arm_postponed();
}

void gyre_house_attend(bool at_once)
{
    enum { PAUSE_NS = 1000000 }; /* a look at a busy context takes a hundredth of this */
    static _Atomic uint64_t failed_at;
    if (!has_chores() || (!at_once && gyre_clock_ns() - failed_at < PAUSE_NS))
        return;
    do_chores();
    if (has_chores())
        failed_at = gyre_clock_ns();
}

/* Until no rank of the node holds freed memory any more. */
static void recall(uint32_t mail, gyre_patience_t *patience, uint64_t longest)
{
    enum { ROUND_US = 300 };
    gyre_exports_check_all();
    for (uint64_t since = gyre_clock_ns(); gyre_exports_are_held() && gyre_patience_lasts(patience, since, longest);) {
        gyre_segments_post(mail, true);
        do_chores();
        usleep(ROUND_US);
    }
}

static void recall_from_idle_peers(void)
{
    static gyre_patience_t patience;
    recall(GYRE_MAIL_STALE, &patience, GYRE_NS_PER_SECOND / 4);
}

/* A peer's kernel may be waiting for this very rank, so there has to be an end. */
static void recall_from_all_peers(void)
{
    recall(GYRE_MAIL_STALE | GYRE_MAIL_NEEDED, &(gyre_patience_t){0}, 60 * GYRE_NS_PER_SECOND);
}

/* Another library, such as UCX, is opening a small allocation that has taken a freed one's place. */
static void make_way(void)
{
    gyre_imports_close_stale(GYRE_CLOSE_NOW);
}

void gyre_engine_open(void)
{
    static const gyre_hooks_t hooks = {.will_free = gyre_exports_withdraw_at,
                                       .has_waited = gyre_house_attend,
                                       .will_ask_for_free_memory = recall_from_idle_peers,
                                       .is_out_of_memory = recall_from_all_peers,
                                       .is_already_mapped = make_way};
    if (gyre_settings.hooks && gyre_settings.priority >= 0)
        gyre_hooks_place(&hooks);
}

bool gyre_engine_keep_house(void)
{
    static uint64_t idle_since;
    gyre_exports_check_all();
    gyre_engine_lock();
    if (gyre_engine_was_busy())
        idle_since = gyre_clock_ns();
    gyre_engine_unlock();
    bool idle = gyre_settings.idle_release > 0 && gyre_seconds_since(idle_since) >= gyre_settings.idle_release;
    if (idle)
        gyre_exports_withdraw_idle();
    bool trims = idle && gyre_devices_are_idle();
    gyre_pool_t *pool = NULL;
    if (trims) {
        gyre_engine_lock();
        pool = gyre_pools_trim();
        gyre_engine_unlock();
        if (pool)
            gyre_pool_destroy(pool);
        gyre_pinned_trim();
    }
    do_chores();
    return gyre_exports_any() || gyre_imports_any() || has_chores() ||
           (gyre_settings.idle_release > 0 && (!trims || pool));
}

void gyre_engine_finalize(void)
{
    gyre_hooks_remove();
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
