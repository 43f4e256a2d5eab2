/* Claim what a plan needs of the process's shared resources, and vote on whether everyone got it.
 *
 * Two communicators may be served in opposite orders on two ranks, so nothing waits without limit for a call that is
 * itself still voting. Ranks that lose such a contest all let go and try again; in the end the call is staged.
 */
#include "base/clock.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "coll/line.h"

enum { CONTESTS = 16, LONGEST_PATIENCE_NS = 2000000, TABLE_ALIGNMENT = 128 };

typedef struct {
    size_t device, host;
} need_t;

/* Append `bytes` for each chunk in flight. Every rank of the node lays its claim out alike. */
static void append(const gyre_job_t *job, size_t *end, size_t *at, size_t bytes)
{
    *at = *end;
    *end += (size_t)job->plan.depth * bytes;
}

static need_t lay_out(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    const gyre_peer_t *self = &line->peers[line->state->local];
    bool launches = gyre_line_launches(line);
    size_t device = 0, host = 0;
    append(job, &device, &job->device_at[GYRE_SLOT_SCRATCH],
           job->flags_in_data ? 0 : job->plan.bytes[GYRE_SLOT_SCRATCH]);
    append(job, &host, &job->host_at[GYRE_SLOT_HOST], job->plan.bytes[GYRE_SLOT_HOST]);
    need_t need = {device, host};
    for (int slot = 0; slot < 2; slot++) {
        bool any = false;
        for (int local = 0; local < line->state->local_size; local++)
            any |= line->peers[local].shadowed[slot];
        append(job, &device, &job->device_at[slot], any ? gyre_shadow_bytes(line, slot) : 0);
        if (self->shadowed[slot])
            need.device = device;
    }
    /* The rest is private. */
    size_t net = launches ? job->plan.bytes[GYRE_SLOT_NET] : 0;
    append(job, job->net_on_device ? &need.device : &need.host,
           job->net_on_device ? &job->device_at[GYRE_SLOT_NET] : &job->host_at[GYRE_SLOT_NET], net);
    job->tables_at = gyre_round_up(need.device, TABLE_ALIGNMENT);
    need.device = job->tables_at + gyre_shadow_table_bytes(line->call);
    return need;
}

static void let_go(gyre_job_t *job)
{
    gyre_claim_release(&job->device_claim);
    gyre_claim_release(&job->host_claim);
    if (job->holds_fusing)
        job->device->fusing = false;
    job->holds_fusing = false;
}

static gyre_status_t claimed(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    uint32_t says = line->tally.says;
    if (gyre_vote_refused(line))
        return GYRE_OK;
    if (says & GYRE_SAYS_CONTESTED && ++job->contests == CONTESTS)
        return gyre_line_hand_back(line, GYRE_REASON_BUSY, -1);
    if (says & (GYRE_SAYS_CONTESTED | GYRE_SAYS_UNFUSED)) {
        let_go(job);
        job->fused &= !(says & GYRE_SAYS_UNFUSED);
        job->patience_ends = 0;
        line->phase = gyre_claim;
        return GYRE_PENDING; /* so that the other call gets its turn */
    }
    for (int local = 0; local < line->state->local_size; local++)
        line->peers[local].claimed = gyre_vote_ballot(line, local)->claimed;
    job->claimed = true;
    job->fresh |= (says & GYRE_SAYS_FRESH) != 0;
    job->epoch = line->tally.most[0];
    job->fused_blocks = job->fused ? (int)line->tally.least[0] : 0;
    return gyre_map(line);
}

/* A pseudo-random while, so that two ranks do not give up in step. */
static bool is_patient(gyre_job_t *job)
{
    uint64_t now = gyre_clock_ns();
    if (!job->patience_ends)
        job->patience_ends = now + gyre_hash(GYRE_HASH_SEED, &now, sizeof now) % LONGEST_PATIENCE_NS;
    return now < job->patience_ends;
}

/* GYRE_PENDING to wait; anything else that goes wrong is put in the tally. */
static gyre_status_t take(gyre_job_t *job, gyre_claim_t *claim, gyre_pool_t *pool, size_t bytes, gyre_tally_t *tally)
{
    if (!pool) {
        tally->reason = GYRE_REASON_NO_MEMORY;
        return GYRE_OK;
    }
    gyre_claim_answer_t answer = gyre_claim_make(claim, pool, bytes);
    if (answer == GYRE_CLAIM_LATER || (answer == GYRE_CLAIM_CONTESTED && is_patient(job))) {
        let_go(job);
        return GYRE_PENDING;
    }
    if (answer == GYRE_CLAIM_CONTESTED)
        tally->says |= GYRE_SAYS_CONTESTED;
    if (answer == GYRE_CLAIM_TOO_LARGE)
        tally->reason = GYRE_REASON_NO_PLAN;
    return GYRE_OK;
}

static void take_fusing(gyre_line_t *line, gyre_tally_t *tally)
{
    gyre_job_t *job = &line->job;
    int blocks = job->device->fusing ? 0 : gyre_fused_capacity(line);
    if (blocks == 0) {
        tally->says |= GYRE_SAYS_UNFUSED;
        return;
    }
    job->holds_fusing = job->device->fusing = true;
    tally->least[0] = (float)blocks;
    tally->most[0] = job->device->epoch;
}

static void offer_scratch(gyre_line_t *line, gyre_ballot_t *ballot)
{
    gyre_job_t *job = &line->job;
    ballot->claimed =
        (gyre_claimed_t){.device_offset = job->device_claim.offset, .host_offset = job->host_claim.offset};
    if (line->state->local_size == 1)
        return;
    if (job->plan.bytes[GYRE_SLOT_HOST])
        ballot->tally.says |= GYRE_SAYS_FRESH; /* a peer may have to pin it */
    if (!job->device_claim.pool || !line->placement->peer[line->state->local].introduction.control.serial)
        return;
    ballot->claimed.scratch = gyre_pool_export(job->device_claim.pool);
    if (!ballot->claimed.scratch.serial)
        ballot->tally.reason = GYRE_REASON_NO_MAPPING;
    else if (!gyre_export_is_stamped(ballot->claimed.scratch, line->placement->stamp))
        ballot->tally.says |= GYRE_SAYS_FRESH;
}

static bool network_reaches_device(gyre_line_t *line)
{
    gyre_pool_t *pool = line->placement->gpudirect ? gyre_pool_on_device(line->job.device) : NULL;
    return pool && gyre_net_reaches(line->state->net, gyre_pool_region(pool));
}

gyre_status_t gyre_claim(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    job->flags_in_data = job->fused && gyre_fused_takes_flags_in_data(line);
    job->net_on_device = network_reaches_device(line);
    need_t need = lay_out(line);
    gyre_ballot_t *ballot = gyre_vote_prepare(line, GYRE_REASON_NONE);
    gyre_tally_t *tally = &ballot->tally;
    if (need.device && take(job, &job->device_claim, gyre_pool_on_device(job->device), need.device, tally))
        return GYRE_PENDING;
    if (need.host && take(job, &job->host_claim, gyre_pool_on_host(), need.host, tally))
        return GYRE_PENDING;
    if (job->fused && gyre_line_launches(line))
        take_fusing(line, tally);
    offer_scratch(line, ballot);
    /* The network's host memory is private, so pinning it needs no vote of its own. */
    if (job->host_claim.pool && !job->plan.bytes[GYRE_SLOT_HOST]) {
        if (gyre_segment_pin(gyre_segment_own(), job->device, &job->host_address) != GYRE_OK)
            tally->reason = GYRE_REASON_NO_MEMORY;
    }
    return gyre_vote_open(line, claimed);
}
