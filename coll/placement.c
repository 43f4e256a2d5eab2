/* Learn which GPUs a line's ranks are on, by votes: who is where, who can map whom, whose writes arrive, and what links
 * join them.
 *
 * Reach is measured, by mapping each neighbour's control area and using it. No model knows about cgroups, MIG,
 * containers or IOMMUs.
 */
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "coll/algorithms/shape.h"
#include "coll/line.h"

#include <stdlib.h>

/* For a network that the machine's model says nothing of: GB/s, and microseconds a message. */
#define UNKNOWN_NET_RATE 8.0F
#define VERBS_LATENCY 4.0F
#define COURIER_LATENCY 8.0F

static gyre_machine_t *machine;
static bool machine_loaded;

static const gyre_machine_t *the_machine(void)
{
    if (!machine_loaded) {
        void *hwloc = gyre_process.hwloc_topology();
        if (gyre_machine_load(hwloc, gyre_settings.topology_file, &machine) != GYRE_OK) {
            gyre_warn("going on without coll_gyre_topology_file");
            if (gyre_machine_load(hwloc, NULL, &machine) != GYRE_OK)
                machine = NULL;
        }
    }
    machine_loaded = true;
    return machine;
}

void gyre_placement_finalize(void)
{
    gyre_machine_free(machine);
    machine = NULL;
    machine_loaded = false;
}

void gyre_placement_release(gyre_placement_t *placement)
{
    if (placement && --placement->references == 0)
        free(placement);
}

static bool reaches(const gyre_placement_t *placement, int from, int to)
{
    return placement->peer[from].reach >> to & 1;
}

static bool share_a_gpu(const gyre_placement_t *placement, int a, int b)
{
    return !memcmp(placement->peer[a].introduction.gpu.uuid, placement->peer[b].introduction.gpu.uuid, GYRE_UUID_BYTES);
}

/* The first rank of each GPU launches for the others on it that it can map. Returns the number of members. */
static int choose_members(const gyre_line_t *line, gyre_placement_t *placement, int *member_local)
{
    bool share = gyre_settings.share_launch && !line->group->many_nodes;
    int members = 0;
    for (int local = 0; local < line->state->local_size; local++) {
        int member = share ? 0 : members;
        while (member < members && !(share_a_gpu(placement, member_local[member], local) &&
                                     reaches(placement, member_local[member], local)))
            member++;
        if (member == members) {
            member_local[members] = local;
            placement->member_rank[members++] = line->state->local_ranks[local];
        }
        placement->member_of[local] = member;
    }
    placement->member = placement->member_of[line->state->local];
    return members;
}

static void find_fabric(const gyre_line_t *line, gyre_placement_t *placement, bool trust_machine)
{
    int member_local[GYRE_NODE_RANKS];
    gyre_gpu_id_t gpus[GYRE_NODE_RANKS];
    bool reachable[GYRE_NODE_RANKS * GYRE_NODE_RANKS];
    int members = choose_members(line, placement, member_local);
    bool one_gpu = true;
    placement->may_fuse = !line->group->many_nodes && members > 1 && members <= GYRE_FUSED_MEMBERS;
    for (int a = 0; a < members; a++) {
        const gyre_introduction_t *introduction = &placement->peer[member_local[a]].introduction;
        gpus[a] = introduction->gpu;
        one_gpu &= share_a_gpu(placement, 0, member_local[a]);
        for (int b = 0; b < members; b++) {
            reachable[a * members + b] = true;
            if (a != b && share_a_gpu(placement, member_local[a], member_local[b]) && !introduction->mps)
                placement->may_fuse = false;
        }
        for (int local = 0; local < line->state->local_size; local++)
            reachable[a * members + placement->member_of[local]] &= reaches(placement, member_local[a], local);
    }
    bool wanted = !one_gpu || line->group->many_nodes || *gyre_settings.topology_file;
    gyre_fabric_find(wanted && trust_machine ? the_machine() : NULL, gpus, members, reachable, &placement->fabric);
    placement->shape = line->state->shape;
    gyre_shape_set_fabric(&placement->shape, &placement->fabric, placement->member_rank, placement->member_of);
}

static gyre_status_t placed(gyre_line_t *line)
{
    static uint64_t stamps;
    if (gyre_vote_refused(line))
        return GYRE_OK;
    gyre_placement_t *placement = line->job.placing;
    for (int local = 1; local < line->state->local_size; local++) {
        if (gyre_vote_ballot(line, local)->number != gyre_vote_ballot(line, 0)->number) {
            gyre_log(GYRE_LOG_PATHS, "the ranks of this node see different machines, so none of them uses its model");
            find_fabric(line, placement, false);
            break;
        }
    }
    if (line->group->many_nodes) {
        placement->shape.all_reachable = !(line->tally.says & GYRE_SAYS_UNREACHABLE);
        placement->shape.all_switched = !(line->tally.says & GYRE_SAYS_UNSWITCHED);
        placement->shape.port_rate = line->tally.least[0];
        placement->shape.net_rate = line->tally.least[1];
        placement->shape.net_latency = line->tally.most[0] ? COURIER_LATENCY : VERBS_LATENCY;
    }
    placement->stamp = ++stamps;
    line->placement = placement;
    line->job.placing = NULL;
    return gyre_prepare(line);
}

static gyre_status_t open_network(gyre_line_t *line, gyre_placement_t *placement, gyre_tally_t *tally)
{
    gyre_group_state_t *state = line->state;
    char nearest[256];
    gyre_link_kind_t distance = GYRE_LINK_SYSTEM;
    gyre_machine_nearest_nics(the_machine(), &placement->peer[state->local].introduction.gpu, nearest, sizeof nearest,
                              &distance);
    gyre_net_settings_t settings = {.btl = gyre_settings.btl,
                                    .devices = gyre_settings.verbs_devices,
                                    .nearest = nearest,
                                    .service_level = gyre_settings.verbs_service_level,
                                    .traffic_class = gyre_settings.verbs_traffic_class,
                                    .gid_index = gyre_settings.verbs_gid_index,
                                    .ack_timeout = gyre_settings.verbs_ack_timeout};
    gyre_status_t status = state->net ? GYRE_OK : gyre_net_open(&line->group->courier, &settings, &state->net);
    if (status != GYRE_OK)
        return status;
    bool verbs = gyre_net_has_verbs(state->net);
    float rate = placement->fabric.nic_rate[placement->member];
    placement->gpudirect =
        verbs && (int)gyre_max(distance, GYRE_LINK_PCIE_SWITCH) <= gyre_settings.verbs_gpudirect_distance;
    tally->least[1] = verbs && rate > 0 ? rate : UNKNOWN_NET_RATE;
    tally->most[0] = !verbs;
    return GYRE_OK;
}

static gyre_status_t survey(gyre_line_t *line)
{
    gyre_placement_t *placement = line->job.placing;
    find_fabric(line, placement, true);
    gyre_ballot_t *ballot = gyre_vote_prepare(line, GYRE_REASON_NONE);
    ballot->number = gyre_hash(GYRE_HASH_SEED, &placement->fabric, sizeof placement->fabric);
    ballot->tally.says = (placement->shape.all_reachable ? 0 : GYRE_SAYS_UNREACHABLE) |
                         (placement->shape.all_switched ? 0 : GYRE_SAYS_UNSWITCHED);
    ballot->tally.least[0] = placement->shape.port_rate;
    if (line->group->many_nodes && open_network(line, placement, &ballot->tally) != GYRE_OK)
        ballot->tally.reason = GYRE_REASON_NO_MEMORY;
    return gyre_vote_open(line, placed);
}

static gyre_status_t judge_proofs(gyre_line_t *line)
{
    gyre_placement_t *placement = line->job.placing;
    int self = line->state->local;
    for (int from = 0; from < line->state->local_size; from++) {
        for (int to = 0; to < line->state->local_size; to++) {
            if (!(placement->peer[from].unproven >> to & 1))
                continue;
            bool arrived = gyre_vote_ballot(line, to)->number >> from & 1;
            placement->peer[from].reach &= ~((uint64_t)!arrived << to);
            if (from == self && arrived)
                gyre_import_set_proven(placement->peer[to].imports, placement->peer[to].introduction.control);
            else if (from == self)
                gyre_log(GYRE_LOG_PATHS,
                         "the GPU memory of rank %d maps, but a kernel's read and write of it go astray, so data "
                         "between us goes through shared host memory; turn the IOMMU and PCIe ACS off, or to "
                         "passthrough",
                         line->state->local_ranks[to]);
        }
    }
    return survey(line);
}

static gyre_status_t confirm_proofs(gyre_line_t *line)
{
    if (!gyre_line_is_quiet(line))
        return GYRE_PENDING;
    gyre_vote_prepare(line, GYRE_REASON_NONE)->number =
        gyre_proof_writers(line->job.placing, line->state->local, line->state->local_size);
    return gyre_vote_open(line, judge_proofs);
}

static gyre_status_t compare_probes(gyre_line_t *line)
{
    gyre_placement_t *placement = line->job.placing;
    uint64_t awaited = 0;
    for (int local = 0; local < line->state->local_size; local++) {
        placement->peer[local].reach = gyre_vote_ballot(line, local)->probe.mapped;
        awaited |= placement->peer[local].unproven = gyre_vote_ballot(line, local)->probe.unproven;
    }
    if (!(line->tally.says & GYRE_SAYS_FRESH))
        return survey(line);
    if (awaited >> line->state->local & 1)
        line->job.run.ticket = gyre_proof_fetch(placement, line->state->local);
    return gyre_line_go(line, confirm_proofs);
}

static gyre_status_t report_probe(gyre_line_t *line)
{
    if (!gyre_line_is_quiet(line))
        return GYRE_PENDING;
    const gyre_placement_t *placement = line->job.placing;
    gyre_ballot_t *ballot = gyre_vote_prepare(line, GYRE_REASON_NONE);
    ballot->probe.mapped = placement->peer[line->state->local].reach;
    ballot->probe.unproven = placement->peer[line->state->local].unproven;
    ballot->tally.says = ballot->probe.unproven ? GYRE_SAYS_FRESH : 0;
    return gyre_vote_open(line, compare_probes);
}

static gyre_status_t probe(gyre_line_t *line)
{
    if (gyre_vote_refused(line))
        return GYRE_OK;
    const gyre_group_state_t *state = line->state;
    gyre_placement_t *placement = line->job.placing;
    uint64_t reach = (uint64_t)1 << state->local, unproven = 0;
    placement->peer[state->local].control = placement->device->control.base;
    for (int local = 0; local < state->local_size; local++) {
        gyre_introduction_t *introduction = &placement->peer[local].introduction;
        *introduction = gyre_vote_ballot(line, local)->introduction;
        if (local == state->local || !introduction->control.serial)
            continue;
        gyre_imports_t *imports = gyre_imports_find(placement->device, state->segments[local]);
        placement->peer[local].imports = imports;
        if (imports &&
            gyre_import_map(imports, introduction->control, true, &placement->peer[local].control) == GYRE_OK) {
            reach |= (uint64_t)1 << local;
            unproven |= (uint64_t)!gyre_import_is_proven(imports, introduction->control) << local;
        } else {
            gyre_log(GYRE_LOG_PATHS,
                     "cannot map the GPU memory of rank %d, so data between us goes through shared host "
                     "memory; if the GPUs do have a link: %s",
                     state->local_ranks[local], gyre_reason_remedies[GYRE_REASON_NO_MAPPING]);
        }
    }
    placement->peer[state->local].reach = reach;
    placement->peer[state->local].unproven = unproven;
    line->job.run.ticket = gyre_proof_write(placement, state->local, unproven);
    return gyre_line_go(line, report_probe);
}

gyre_status_t gyre_place(gyre_line_t *line)
{
    gyre_device_t *device = line->job.device;
    gyre_placement_release(line->placement);
    line->placement = NULL;
    gyre_cache_free(line->cache);
    line->cache = NULL;
    gyre_placement_t *placement = line->job.placing = calloc(1, sizeof *placement);
    gyre_ballot_t *ballot = gyre_vote_prepare(line, placement ? GYRE_REASON_NONE : GYRE_REASON_NO_MEMORY);
    if (placement) {
        placement->references = 1;
        placement->device = device;
    }
    ballot->introduction = (gyre_introduction_t){
        .secret = device->secret, .inbox = device->inboxes_used++ % GYRE_INBOXES, .mps = device->mps};
    memcpy(ballot->introduction.gpu.uuid, &device->uuid, sizeof device->uuid);
    memcpy(ballot->introduction.gpu.bus_id, device->bus_id, sizeof device->bus_id);
    if (gyre_settings.p2p && line->state->local_size > 1)
        ballot->introduction.control = gyre_export_own(device, &device->control);
    return gyre_vote_open(line, probe);
}
