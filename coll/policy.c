/* Which calls vote. Every rank must give the same answer, so this uses only what MPI makes equal on all of them, the
 * count of earlier calls, and the results of earlier votes. */
#include "base/numbers.h"
#include "base/settings.h"
#include "coll/line.h"

/* From here on a vote, a few microseconds, is under a tenth of the call on host memory, and the call makes its ranks
 * wait for each other anyway. */
#define LARGE_BYTES (64 * GYRE_KIB)

/* A cold communicator's 1st, 2nd, 4th, ... call of each kind votes, and then every 64th. */
enum { LONGEST_GAP = 64 };

bool gyre_policy_is_small_remote(const gyre_group_t *group, size_t bytes)
{
    return group->many_nodes && gyre_settings.btl == GYRE_BTL_AUTO && bytes < gyre_settings.network_threshold;
}

static bool is_rooted_or_scan(gyre_collective_t collective)
{
    return gyre_traits[collective].rooted || gyre_is_scan(collective);
}

/* Of all blocks; but where a rank may go on as soon as its own is sent, of one. */
static size_t bytes_at_stake(const gyre_group_t *group, gyre_collective_t collective, size_t bytes)
{
    bool one = gyre_traits[collective].varies || is_rooted_or_scan(collective);
    return one ? bytes : bytes * gyre_blocks_of(collective, group->courier.size);
}

bool gyre_policy_may_be_eager(const gyre_call_t *call)
{
    return is_rooted_or_scan(call->ask.collective) && call->ask.bytes < LARGE_BYTES && !call->opens &&
           !gyre_settings.check;
}

bool gyre_policy_leaves_early(const gyre_group_t *group, const gyre_call_t *call)
{
    const gyre_traits_t *traits = &gyre_traits[call->ask.collective];
    bool root = call->ask.root == group->courier.rank;
    if (traits->varies)
        return (root || traits->many_outputs) && gyre_call_shortest_block(call, group->courier.rank) < LARGE_BYTES;
    return !traits->rooted || root == (traits->many_inputs || call->ask.collective == GYRE_BCAST);
}

/* Would a cold communicator's next call of this kind vote? */
static bool is_due(const gyre_group_t *group, gyre_collective_t collective, size_t bytes)
{
    uint32_t count = group->cold_calls[collective] + 1;
    return bytes >= LARGE_BYTES ||
           (gyre_traits[collective].meets && ((count & (count - 1)) == 0 || count % LONGEST_GAP == 0));
}

static gyre_reason_t reason_not_to_vote(gyre_group_t *group, const gyre_call_t *call)
{
    gyre_collective_t collective = call->ask.collective;
    if (group->never)
        return group->never;
    if (group->courier.size == 1)
        return gyre_call_on_device(call) ? GYRE_REASON_NONE : GYRE_REASON_HOST_MEMORY;
    if (gyre_settings.check)
        return GYRE_REASON_NONE;
    bool varies = gyre_traits[collective].varies;
    size_t bytes = bytes_at_stake(group, collective, call->ask.bytes);
    if (group->warm)
        return (bytes || !varies) && gyre_policy_is_small_remote(group, bytes) ? GYRE_REASON_SMALL_REMOTE
                                                                               : GYRE_REASON_NONE;
    if (call->opens)
        return GYRE_REASON_NONE;
    bool votes = is_due(group, collective, bytes);
    group->cold_calls[collective] += bytes < LARGE_BYTES;
    return votes ? GYRE_REASON_NONE : GYRE_REASON_COLD;
}

uint64_t gyre_group_wave_through(gyre_group_t *group, gyre_collective_t collective, size_t block_bytes)
{
    if (atomic_load_explicit(&group->queued, memory_order_acquire) > 0 || collective == GYRE_REDUCE_LOCAL)
        return 0;
    if (!group->never && group->courier.size > 1) {
        if (group->warm || gyre_settings.check ||
            is_due(group, collective, bytes_at_stake(group, collective, block_bytes)))
            return 0;
        group->cold_calls[collective]++;
    }
    return gyre_group_count(group);
}

bool gyre_policy_votes(gyre_group_t *group, gyre_call_t *call)
{
    group->saw_device |= gyre_call_on_device(call);
    call->reason = reason_not_to_vote(group, call);
    return call->reason == GYRE_REASON_NONE;
}
