/* Make and free lines, and end their calls. */
#include "coll/line.h"

#include "base/clock.h"
#include "base/log.h"
#include "coll/algorithms/shape.h"

#include <stdlib.h>

gyre_line_t *gyre_line_new(gyre_group_t *group)
{
    gyre_line_t *line = calloc(1, sizeof *line);
    if (line) {
        line->group = group;
        line->state = group->state;
    }
    return line;
}

gyre_group_state_t *gyre_group_state(gyre_group_t *group)
{
    if (group->state)
        return group->state;
    group->state = calloc(1, sizeof *group->state);
    if (group->state && !(group->state->line = gyre_line_new(group))) {
        free(group->state);
        group->state = NULL;
    }
    return group->state;
}

size_t gyre_line_make_board(gyre_line_t *line)
{
    const gyre_group_state_t *state = line->state;
    line->peers = calloc((size_t)state->local_size, sizeof *line->peers);
    line->cursors = malloc(GYRE_MAX_DEPTH * sizeof *line->cursors);
    size_t table = 2 * (size_t)line->group->courier.size * sizeof(gyre_listed_block_t);
    size_t offset = line->peers && line->cursors ? gyre_segment_allocate(sizeof(gyre_board_t) + table) : 0;
    if (offset)
        line->boards[state->local] = gyre_segment_at(gyre_segment_own(), offset);
    return offset;
}

void gyre_line_attach(gyre_line_t *line, int local, size_t offset)
{
    if (local == line->state->local)
        return;
    line->boards[local] = gyre_segment_at(line->state->segments[local], offset);
    line->boards[local]->piece.users++;
}

void gyre_line_free(gyre_line_t *line)
{
    if (!line)
        return;
    if (line->persistent)
        LIST_REMOVE(line, in_persistent);
    if (line->broken)
        return; /* a late message or a late peer may still write here */
    for (int local = 0; local < GYRE_NODE_RANKS; local++)
        if (line->boards[local])
            line->boards[local]->piece.users--;
    gyre_placement_release(line->placement);
    gyre_cache_free(line->cache);
    free(line->transfers);
    free(line->cursors);
    free(line->peers);
    free(line);
}

void gyre_group_state_free(gyre_group_t *group)
{
    gyre_group_state_t *state = group->state;
    gyre_line_free(state->line);
    gyre_roll_free(state->roll);
    if (state->net)
        gyre_net_close(state->net);
    gyre_shape_free(&state->shape);
    free(state);
    group->state = NULL;
}

void gyre_line_release(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    gyre_watch_stop(&job->watch, line->group);
    gyre_export_release(job->offers[GYRE_INPUT]);
    gyre_export_release(job->offers[GYRE_OUTPUT]);
    gyre_claim_release(&job->device_claim);
    gyre_claim_release(&job->host_claim);
    if (job->holds_fusing)
        job->device->fusing = false;
    gyre_placement_release(job->placing);
    gyre_line_free(job->opening);
    free(job->gathered);
    *job = (gyre_job_t){0};
}

gyre_status_t gyre_line_finish(gyre_line_t *line, gyre_outcome_t outcome, gyre_status_t status)
{
    gyre_line_release(line);
    gyre_call_t *call = line->call;
    line->call = call->next;
    line->phase = gyre_begin;
    line->needs_courier = false;
    if (line->serial == 0)
        line->group->queued--;
    call->status = status;
    atomic_store_explicit(&call->outcome, outcome, memory_order_release);
    return GYRE_OK;
}

gyre_status_t gyre_line_hand_back(gyre_line_t *line, gyre_reason_t reason, int culprit)
{
    line->call->reason = reason;
    line->call->culprit = culprit;
    return gyre_line_finish(line, GYRE_HANDED_BACK, GYRE_OK);
}

/* The first rank of the node whose kernels may yet write to this one's memory, or -1. */
static int find_launcher(gyre_line_t *line)
{
    const gyre_group_state_t *state = line->state;
    if (!gyre_line_is_quiet(line))
        return state->local;
    if (!line->group->warm)
        return -1;
    line->boards[state->local]->launching = false;
    for (int local = 0; local < state->local_size; local++)
        if (line->boards[local]->launching && !gyre_segment_owner_is_dead(state->segments[local]))
            return local;
    return -1;
}

/* The program gets its buffers back, and other calls the scratch, only when no kernel can write there any more. A rank
 * that has yet to launch sees the abandoned board first. */
static gyre_status_t drain(gyre_line_t *line)
{
    enum { LONGEST_SECONDS = 60 };
    int launcher = find_launcher(line);
    if (launcher >= 0 && gyre_seconds_since(line->job.waiting_since) < LONGEST_SECONDS)
        return GYRE_PENDING;
    if (launcher >= 0) {
        gyre_warn("a kernel of rank %d may still write to the buffers of a call that has failed",
                  line->state->local_ranks[launcher]);
        line->call->unshared = true;
        gyre_claim_quarantine(&line->job.device_claim);
        gyre_claim_quarantine(&line->job.host_claim);
    }
    return gyre_line_finish(line, GYRE_FAILED, line->broken);
}

/* The ranks are no longer in step, so every later call on the line fails too. */
void gyre_line_break(gyre_line_t *line, gyre_status_t status)
{
    gyre_job_t *job = &line->job;
    line->broken = status;
    /* Neighbours see the board, other ranks time out by themselves, and a rank that failed first speaks for itself. */
    line->call->unshared =
        (!line->group->warm || line->group->many_nodes) && status != GYRE_ERR_TIMEOUT && status != GYRE_ERR_PEER;
    gyre_exchange_cancel(&line->exchange);
    job->gathered = NULL; /* a cancelled message may still land there */
    for (size_t i = 0; i < line->transfer_room; i++) {
        if (line->transfers[i]) /* nothing says when it has stopped using its memory */
            gyre_claim_quarantine(job->net_on_device ? &job->device_claim : &job->host_claim);
        gyre_net_cancel(&line->transfers[i]);
    }
    gyre_board_t *own = line->boards[line->state->local];
    if (own)
        own->abandoned = true;
    job->holds_fusing = false; /* peers may yet write its flags, so the device keeps the claim and never fuses again */
    gyre_watch_stop(&job->watch, line->group);
    job->waiting_since = gyre_clock_ns();
    line->phase = drain;
}
