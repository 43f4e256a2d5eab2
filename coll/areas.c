/* Turn the slots of the node's ranks into addresses that this rank's kernels can use. */
#include "coll/line.h"

/* Where a rank's memory starts, as seen from here. Where it is out of reach the address is 0, and no schedule uses it.
 */
typedef struct {
    uint64_t buffer[2], device, host;
} bases_t;

static gyre_status_t find_own(gyre_line_t *line, bases_t *bases)
{
    const gyre_job_t *job = &line->job;
    for (int slot = 0; slot < 2; slot++) {
        const gyre_buffer_t *buffer = &line->call->buffer[slot];
        bases->buffer[slot] = buffer->blocks ? buffer->low : buffer->first.address;
    }
    if (job->device_claim.pool)
        bases->device = (uintptr_t)gyre_pool_region(job->device_claim.pool)->base;
    bases->host = job->host_address;
    return job->host_claim.pool && !bases->host ? gyre_segment_pin(gyre_segment_own(), job->device, &bases->host)
                                                : GYRE_OK;
}

/* A launcher maps all that it can reach, whether this schedule uses it or not: then one stamp covers every later call.
 */
static gyre_status_t find_peer(gyre_line_t *line, int local, bases_t *bases)
{
    const gyre_placement_t *placement = line->placement;
    const gyre_peer_t *peer = &line->peers[local];
    gyre_imports_t *imports = placement->peer[local].imports;
    gyre_status_t status = GYRE_OK;
    if (line->job.plan.bytes[GYRE_SLOT_HOST])
        status = gyre_segment_pin(line->state->segments[local], placement->device, &bases->host);
    if (!(placement->peer[line->state->local].reach >> local & 1))
        return status;
    for (int slot = 0; slot < 2 && status == GYRE_OK; slot++) {
        if (peer->views[slot].export.serial) {
            status = gyre_import_map(imports, peer->views[slot].export, false, &bases->buffer[slot]);
            bases->buffer[slot] += (uint64_t)peer->views[slot].offset;
        }
    }
    if (status == GYRE_OK && line->job.claimed && peer->claimed.scratch.serial)
        status = gyre_import_map(imports, peer->claimed.scratch, false, &bases->device);
    return status;
}

static void set_areas(gyre_line_t *line, gyre_peer_t *peer, const bases_t *bases)
{
    const gyre_job_t *job = &line->job;
    uint64_t device = bases->device + peer->claimed.device_offset, host = bases->host + peer->claimed.host_offset;
    memcpy(peer->origin, bases->buffer, sizeof peer->origin);
    for (int slot = 0; slot < 2; slot++)
        peer->areas[slot] = peer->shadowed[slot]
                                ? (gyre_area_t){device + job->device_at[slot], gyre_shadow_bytes(line, slot)}
                                : (gyre_area_t){bases->buffer[slot], 0};
    for (int slot = GYRE_SLOT_SCRATCH; slot < GYRE_SLOTS && job->claimed; slot++) {
        bool on_device = slot == GYRE_SLOT_SCRATCH || (slot == GYRE_SLOT_NET && job->net_on_device);
        peer->areas[slot] =
            (gyre_area_t){on_device ? device + job->device_at[slot] : host + job->host_at[slot], job->plan.bytes[slot]};
    }
}

/* After a failure a run may go on without kernels, and the network still needs the areas' shapes. */
static gyre_status_t find_all(gyre_line_t *line)
{
    gyre_status_t failure = GYRE_OK;
    bool launches = gyre_line_launches(line);
    for (int local = 0; local < line->state->local_size; local++) {
        bases_t bases = {0};
        if (local != line->state->local && !launches)
            continue;
        gyre_status_t status = local == line->state->local ? find_own(line, &bases) : find_peer(line, local, &bases);
        if (status != GYRE_OK)
            failure = status;
        set_areas(line, &line->peers[local], &bases);
    }
    return failure;
}

/* A buffer that a peer cannot map can still go through scratch. */
static gyre_status_t mapped(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    gyre_reason_t reason = line->tally.reason;
    gyre_export_stamp(job->offers[GYRE_INPUT], line->placement->stamp, !reason);
    gyre_export_stamp(job->offers[GYRE_OUTPUT], line->placement->stamp, !reason);
    if (reason && !job->remaps) {
        gyre_line_release(line);
        job->remaps = true;
        return gyre_line_go(line, gyre_ask);
    }
    if (gyre_vote_refused(line))
        return GYRE_OK;
    if (job->claimed)
        gyre_export_stamp(line->peers[line->state->local].claimed.scratch, line->placement->stamp, true);
    return gyre_run(line);
}

gyre_status_t gyre_map(gyre_line_t *line)
{
    gyre_status_t status = find_all(line);
    if (!line->job.fresh) {
        line->job.run.status = status;
        return gyre_run(line);
    }
    gyre_keeper_start(); /* even a rank with nothing to move has mappings to close */
    gyre_keeper_rouse(GYRE_KEEPER_KEEP_HOUSE);
    gyre_vote_prepare(line, status == GYRE_OK           ? GYRE_REASON_NONE
                            : status == GYRE_ERR_MEMORY ? GYRE_REASON_NO_MEMORY
                                                        : GYRE_REASON_NO_MAPPING);
    return gyre_vote_open(line, mapped);
}
