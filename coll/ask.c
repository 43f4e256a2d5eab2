/* A call's own vote: what each rank was asked to do, what it can do, and where its buffers are. */
#include "base/clock.h"
#include "base/numbers.h"
#include "base/patience.h"
#include "base/settings.h"
#include "coll/line.h"
#include "kernels/activity.h"
#include "kernels/hooks.h"

static uint64_t asks; /* tells one call's offers from the next's */

/* The first vote of a call is over, cold or warm. */
static gyre_status_t judge(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    job->asked = line->tally;
    if (job->asked_at)
        line->call->waited_ns += gyre_clock_ns() - job->asked_at;
    if (line->tally.says & GYRE_SAYS_DISAGREE)
        return gyre_line_go(line, gyre_dispute);
    for (int local = 0; line->group->warm && local < line->state->local_size; local++)
        memcpy(line->peers[local].views, gyre_vote_ballot(line, local)->views, sizeof line->peers[local].views);
    bool check =
        gyre_settings.check && gyre_traits[line->call->ask.collective].varies && line->tally.reason < GYRE_FIRST_FAULT;
    return gyre_line_go(line, check ? gyre_check_counts : gyre_decide);
}

static bool is_revocable(const gyre_line_t *line)
{
    return line->group->warm && !line->group->many_nodes && gyre_policy_may_be_eager(line->call);
}

/* A rank with an error stays, since the others have no other way to learn of it. */
static gyre_status_t open_vote(gyre_line_t *line)
{
    const gyre_call_t *call = line->call;
    line->job.asked_at = gyre_settings.timed ? gyre_clock_ns() : 0;
    if (is_revocable(line))
        return gyre_vote_open_revocable(line, judge, !call->obstacle && gyre_policy_leaves_early(line->group, call));
    return gyre_vote_open(line, judge);
}

static gyre_status_t ask_cold(gyre_line_t *line)
{
    gyre_group_t *group = line->group;
    if (!group->ranks_are_alike(group)) {
        group->never = GYRE_REASON_STRANGER;
        return gyre_line_hand_back(line, group->never, -1);
    }
    gyre_ballot_t *ballot = gyre_vote_prepare(line, line->call->obstacle);
    ballot->tally.says = (gyre_driver_open() ? GYRE_SAYS_DRIVER : 0) | (group->saw_device ? GYRE_SAYS_DEVICE : 0);
    return open_vote(line);
}

/* Between nodes no rank can leave a vote, so a gatherv or scatterv votes only if all of its blocks are large. The root
 * knows that, and tells the ranks with large blocks, which would wait for it anyway. */
static gyre_status_t hear_from_root(gyre_line_t *line)
{
    const gyre_call_t *call = line->call;
    gyre_exchange_t *exchange = &line->exchange;
    int rank = line->group->courier.rank;
    bool large = !gyre_policy_is_small_remote(line->group, gyre_call_shortest_block(call, rank));
    gyre_status_t status = GYRE_OK;
    if (rank == call->ask.root)
        status = gyre_exchange_tell(exchange, &call->buffer[call->ask.collective == GYRE_GATHERV],
                                    gyre_settings.network_threshold, large);
    else if (large)
        status = gyre_exchange_hear(exchange, call->ask.root, &large);
    if (status != GYRE_OK)
        return status;
    return large ? gyre_line_go(line, gyre_ask) : gyre_line_hand_back(line, GYRE_REASON_SMALL_REMOTE, -1);
}

gyre_status_t gyre_begin(gyre_line_t *line)
{
    gyre_call_t *call = line->call;
    if (gyre_call_poll_order(call) == GYRE_PENDING)
        return GYRE_PENDING;
    if (line->broken)
        return gyre_line_finish(line, GYRE_FAILED, line->broken);
    if (!call->must_vote && !gyre_policy_votes(line->group, call))
        return gyre_line_hand_back(line, call->reason, -1);
    if (!line->group->warm)
        return gyre_line_exchange(line, ask_cold);
    if (gyre_policy_is_small_remote(line->group, 0) && gyre_policy_may_be_eager(call) &&
        gyre_traits[call->ask.collective].varies)
        return gyre_line_exchange(line, hear_from_root);
    return gyre_ask(line);
}

/* A rank with nothing to move takes part from wherever it was last, or from its current context. */
static gyre_reason_t find_device(gyre_line_t *line)
{
    const gyre_call_t *call = line->call;
    const gyre_buffer_t *buffer = &call->buffer[call->buffer[GYRE_INPUT].bytes ? GYRE_INPUT : GYRE_OUTPUT];
    gyre_device_t *device = NULL;
    if (buffer->bytes)
        device = gyre_device_find(buffer->context, &buffer->memory);
    else if (line->placement && gyre_device_is_alive(line->placement->device))
        device = line->placement->device;
    else if (gyre_pointer_cuda_is_up())
        device = gyre_device_find(gyre_pointer_current_context(), NULL);
    if (!device)
        return buffer->bytes ? GYRE_REASON_NO_MEMORY : GYRE_REASON_NO_CONTEXT;
    gyre_status_t status = gyre_device_arm_if_idle(device);
    line->job.device = device;
    if (status == GYRE_PENDING)
        return call->opens ? GYRE_REASON_NONE : GYRE_REASON_GPU_BUSY;
    return status == GYRE_OK ? GYRE_REASON_NONE : device->unarmable ? GYRE_REASON_NO_KERNELS : GYRE_REASON_NO_MEMORY;
}

/* In place, these would overwrite what another rank has yet to read, so one side goes through scratch. */
static bool overlaps(const gyre_call_t *call, int slot)
{
    const gyre_traits_t *traits = &gyre_traits[call->ask.collective];
    if (!call->in_place)
        return false;
    if (traits->many_inputs)
        return traits->reduces ? slot == GYRE_OUTPUT : traits->many_outputs && slot == GYRE_INPUT;
    return slot == GYRE_INPUT && gyre_is_scan(call->ask.collective);
}

static void list_blocks(gyre_line_t *line, int slot)
{
    const gyre_buffer_t *buffer = &line->call->buffer[slot];
    gyre_listed_block_t *table = gyre_line_listed(line, line->state->local, slot);
    for (int i = 0; i < buffer->count; i++)
        table[i] = (gyre_listed_block_t){(int64_t)(buffer->blocks[i].address - buffer->low), buffer->blocks[i].bytes};
}

/* Small allocations share CUDA's blocks. While a peer still maps one that was freed, it cannot map another that took
 * its place, and UCX then ends the job, unless a hook closes the old mapping for it. */
static bool maps_small_allocations(void)
{
    return gyre_settings.map_small == GYRE_MAP_SMALL_AUTO ? !gyre_process.cuda_aware_mpi || gyre_hooks_are_placed()
                                                          : gyre_settings.map_small == GYRE_MAP_SMALL_ALWAYS;
}

/* Returns why there is no export, if so. */
static gyre_detour_t offer(gyre_line_t *line, int slot, uint32_t *says)
{
    static const gyre_detour_t detours[] = {[GYRE_OFFER_TOO_EARLY] = GYRE_DETOUR_FIRST_USE,
                                            [GYRE_OFFER_OVER_BUDGET] = GYRE_DETOUR_BUDGET,
                                            [GYRE_OFFER_FAILED] = GYRE_DETOUR_NOT_MAPPED};
    const size_t block_bytes = 2 * GYRE_MIB;
    gyre_job_t *job = &line->job;
    const gyre_buffer_t *buffer = &line->call->buffer[slot];
    if (!gyre_settings.p2p)
        return GYRE_DETOUR_NO_PEER_ACCESS;
    if (buffer->memory.kind != GYRE_MEMORY_PLAIN)
        return GYRE_DETOUR_MEMORY_KIND;
    if (buffer->scattered)
        return GYRE_DETOUR_SCATTERED;
    if (buffer->memory.bytes < block_bytes && !maps_small_allocations())
        return GYRE_DETOUR_SMALL;
    gyre_use_t use = {job->device, &buffer->memory, buffer->bytes, asks, line->placement ? line->placement->stamp : 0,
                      job->remaps};
    gyre_offer_t answer = gyre_export_offer(&use, &job->offers[slot]);
    if (answer == GYRE_OFFER_FRESH)
        *says |= GYRE_SAYS_FRESH;
    return detours[answer];
}

static void show(gyre_line_t *line, int slot, gyre_view_t *view, uint32_t *says)
{
    gyre_job_t *job = &line->job;
    const gyre_buffer_t *buffer = &line->call->buffer[slot];
    *view = (gyre_view_t){.kind = GYRE_VIEW_EMPTY};
    if (buffer->bytes == 0)
        return;
    view->stride = buffer->stride;
    view->bytes = buffer->first.bytes;
    view->listed = buffer->blocks != NULL;
    if (view->listed)
        list_blocks(line, slot);
    bool alone = line->state->local_size == 1, packed = buffer->derived || overlaps(line->call, slot);
    if (packed)
        gyre_call_divert(line->call, buffer->derived ? GYRE_DETOUR_DATATYPE : GYRE_DETOUR_IN_PLACE);
    if (!alone && (!packed || gyre_shadow_offer_layout(line, slot)))
        gyre_call_divert(line->call, offer(line, slot, says));
    view->export = job->offers[slot];
    view->offset = (int64_t)((view->listed ? buffer->low : buffer->first.address) - buffer->memory.base);
    view->derived = buffer->derived;
    view->kind = packed ? GYRE_VIEW_PACKED : alone || view->export.serial ? GYRE_VIEW_MAPPED : GYRE_VIEW_HIDDEN;
    if (view->kind != GYRE_VIEW_MAPPED)
        *says |= (packed ? GYRE_SAYS_PACKED : GYRE_SAYS_HIDDEN) << slot;
}

/* The program's queued work usually ends soon, and the first call then need not be staged. */
static bool awaits_idle_context(gyre_line_t *line)
{
    enum { BLOCKING_NS = 100000000, NONBLOCKING_NS = 1000000 };
    static gyre_patience_t patience;
    if (!line->job.waiting_since)
        line->job.waiting_since = gyre_clock_ns();
    return gyre_patience_lasts(&patience, line->job.waiting_since,
                               line->call->ask.form == GYRE_BLOCKING ? BLOCKING_NS : NONBLOCKING_NS);
}

gyre_status_t gyre_ask(gyre_line_t *line)
{
    const gyre_call_t *call = line->call;
    gyre_reason_t reason = call->ask.collective == GYRE_BARRIER ? GYRE_REASON_EMPTY : call->obstacle;
    if (!reason)
        reason = find_device(line);
    if (reason == GYRE_REASON_GPU_BUSY && awaits_idle_context(line)) {
        line->phase = gyre_ask;
        return GYRE_PENDING;
    }
    if (reason && reason < GYRE_FIRST_FAULT && is_revocable(line))
        return gyre_vote_decline(line, reason);
    line->call->detour = GYRE_DETOUR_NONE;
    gyre_ballot_t *ballot = gyre_vote_prepare(line, reason);
    if (!reason) {
        asks++;
        gyre_tally_t *tally = &ballot->tally;
        show(line, GYRE_INPUT, &ballot->views[GYRE_INPUT], &tally->says);
        show(line, GYRE_OUTPUT, &ballot->views[GYRE_OUTPUT], &tally->says);
        if (!line->placement || line->placement->device != line->job.device)
            tally->says |= GYRE_SAYS_MOVED;
        tally->most[0] = gyre_max(call->buffer[GYRE_INPUT].longest, call->buffer[GYRE_OUTPUT].longest);
        tally->most[1] = gyre_shadow_table_bytes(call);
    }
    return open_vote(line);
}

static gyre_status_t decide_cold(gyre_line_t *line)
{
    uint32_t says = line->tally.says;
    if (says & GYRE_SAYS_DEVICE && line->tally.reason < GYRE_FIRST_FAULT && !line->group->never)
        return gyre_line_go(line, gyre_warm_up);
    if (!(says & GYRE_SAYS_DRIVER) && !gyre_settings.check)
        line->group->never = GYRE_REASON_NO_DRIVER;
    return gyre_vote_refused(line) ? GYRE_OK : gyre_line_hand_back(line, GYRE_REASON_EMPTY, -1);
}

gyre_status_t gyre_decide(gyre_line_t *line)
{
    if (!line->group->warm)
        return decide_cold(line);
    if (gyre_vote_refused(line))
        return GYRE_OK;
    size_t longest = line->tally.most[0];
    size_t blocks = gyre_blocks_of(line->call->ask.collective, line->group->courier.size);
    if (longest == 0)
        return gyre_line_hand_back(line, GYRE_REASON_EMPTY, -1);
    if (gyre_policy_is_small_remote(line->group, longest * blocks))
        return gyre_line_hand_back(line, GYRE_REASON_SMALL_REMOTE, -1);
    if (line->call->opens)
        return gyre_open_line(line);
    line->job.fresh = line->tally.says & (GYRE_SAYS_FRESH | GYRE_SAYS_MOVED);
    return line->tally.says & GYRE_SAYS_MOVED ? gyre_place(line) : gyre_prepare(line);
}
