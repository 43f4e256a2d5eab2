/* Find out whether the ranks' kernels may wait for each other, and map their areas. */
#include "coll/stream/fused.h"

#include "base/log.h"
#include "base/settings.h"
#include "btl/core.h"
#include "btl/progress_thread.h"
#include "kernels/batch.h"
#include "kernels/memory.h"
#include "kernels/stream.h"
#include "kernels/tenants.h"

#include <string.h>

#define SIMPLE_BYTES (16 * GYRE_MIB) /* of an area; more would not stay in the L2 cache */
#define LONGEST_SLOT (128 * GYRE_KIB)

typedef struct {
    bool able, mps;
    int resident, taken, most; /* blocks: that its GPU holds, that its other teams have, and that it allows */
    int node_ranks;
    uint64_t node;
    gyre_gpu_id_t gpu;
    gyre_peer_address_t address;
    gyre_export_t export;
} card_t;

typedef struct {
    gyre_fused_team_t *team;
    gyre_gather_t *gather;
    void *context;
    card_t own, cards[GYRE_ENQUEUED_RANKS];
} meeting_t;

static atomic_int blocks_taken;

/* Blocks that wait must never keep out those that they wait for, however many communicators are at work. So each takes
 * half of the room that is left. Under MPS, every rank of the node may be on a GPU, unless the team has it on another.
 */
static int share_of_blocks(const meeting_t *meeting, const card_t *card)
{
    int sharers = card->node_ranks;
    for (const card_t *other = meeting->cards; other < meeting->cards + meeting->team->ranks; other++)
        sharers -= memcmp(other->gpu.uuid, card->gpu.uuid, GYRE_UUID_BYTES) != 0;
    int room = card->resident / (card->mps && sharers > 1 ? sharers : 1) - card->taken;
    return (int)gyre_min(room > 2 ? (size_t)room / 2 : 1, (size_t)card->most);
}

static bool all_are_able(meeting_t *meeting, bool able)
{
    meeting->own.able = able;
    meeting->gather(meeting->context, &meeting->own, meeting->cards, sizeof meeting->own);
    for (int rank = 0; rank < meeting->team->ranks; rank++)
        able &= meeting->cards[rank].able;
    return able;
}

static bool introduce(meeting_t *meeting)
{
    gyre_device_t *device = meeting->team->device;
    if ((!gyre_settings.p2p && meeting->team->ranks > 1) || !gyre_stream_may_launch(device))
        return false;
    meeting->own = (card_t){.mps = device->mps,
                            .resident = device->fused_blocks,
                            .taken = blocks_taken,
                            .most = gyre_settings.max_blocks ? gyre_settings.max_blocks : GYRE_ENQUEUED_BLOCKS,
                            .node_ranks = gyre_process.node_ranks,
                            .node = gyre_process.node,
                            .gpu = gyre_core_gpu_id(device)};
    return true;
}

static bool may_wait(meeting_t *meeting)
{
    gyre_fused_team_t *team = meeting->team;
    team->blocks = GYRE_ENQUEUED_BLOCKS;
    for (const card_t *card = meeting->cards; card < meeting->cards + team->ranks; card++) {
        team->blocks = (int)gyre_min((size_t)team->blocks, (size_t)share_of_blocks(meeting, card));
        if (card == meeting->cards + team->self)
            continue;
        if (card->node != meeting->own.node || !gyre_core_may_map(&meeting->own.gpu, &card->gpu) ||
            (!card->mps && !memcmp(card->gpu.uuid, meeting->own.gpu.uuid, GYRE_UUID_BYTES)))
            return false;
    }
    return team->ranks == 1 || !gyre_tenant_takes_turns(team->device);
}

static bool make_area(meeting_t *meeting)
{
    gyre_fused_team_t *team = meeting->team;
    size_t slots = (size_t)team->blocks * 2 * (size_t)team->ranks, cleared = gyre_fused_simple_slots(team);
    team->slot_bytes = gyre_min(SIMPLE_BYTES / slots / GYRE_ENQUEUED_ROW * GYRE_ENQUEUED_ROW, LONGEST_SLOT);
    /* A smaller allocation would share its pages, and their mapping, with the program's. */
    size_t bytes = gyre_round_up(cleared + slots * team->slot_bytes, 2 * GYRE_MIB);
    if (gyre_memory_allocate(team->device, bytes, &team->area) != GYRE_OK ||
        gyre_memory_copy(team->device, team->area.base, 0, cleared) != GYRE_OK)
        return false;
    team->areas[team->self] = team->area.base;
    if (team->ranks == 1)
        return true;
    const gyre_peer_t *self = gyre_peer_self();
    if (!self)
        return false;
    meeting->own.address = self->address;
    meeting->own.export = team->export = gyre_export_own(team->device, &team->area);
    gyre_progress_thread_wake(false);
    return team->export.serial;
}

/* Behind a translating IOMMU a mapping opens, and what a kernel writes there is lost. So each rank writes its peers a
 * word that is not 0. */
static bool map_areas(meeting_t *meeting)
{
    gyre_fused_team_t *team = meeting->team;
    gyre_batch_t batch;
    gyre_batch_init(&batch, team->device, (gyre_reduction_t){.element = 1}, false);
    for (int rank = 0; rank < team->ranks; rank++) {
        if (rank != team->self) {
            gyre_peer_t *peer = gyre_peer_open(&meeting->cards[rank].address);
            gyre_imports_t *imports = peer ? gyre_imports_find(team->device, peer) : NULL;
            if (!imports || gyre_import_map(imports, meeting->cards[rank].export, true, &team->areas[rank]) != GYRE_OK)
                return false;
        }
        gyre_batch_move(&batch, sizeof(uint64_t), 1, 1,
                        (uint64_t[]){team->device->control.base + GYRE_CONTROL_SECRET,
                                     team->areas[rank] + offsetof(gyre_area_head_t, proofs[team->self])});
    }
    return gyre_batch_run(&batch) == GYRE_OK;
}

static bool proofs_have_arrived(const gyre_fused_team_t *team)
{
    uint64_t proofs[GYRE_ENQUEUED_RANKS] = {0};
    uint64_t from = team->area.base + offsetof(gyre_area_head_t, proofs);
    bool arrived = gyre_memory_copy(team->device, (uintptr_t)proofs, from, sizeof proofs) == GYRE_OK;
    for (int rank = 0; rank < team->ranks; rank++)
        arrived &= proofs[rank] != 0;
    return arrived;
}

bool gyre_fused_team_open(gyre_fused_team_t *team, gyre_device_t *device, gyre_notes_t *notes, int rank, int ranks,
                          gyre_gather_t *gather, void *context)
{
    *team = (gyre_fused_team_t){.device = device, .ranks = ranks, .self = rank, .notes = notes};
    meeting_t meeting = {.team = team, .gather = gather, .context = context};
    if (ranks > GYRE_ENQUEUED_RANKS || !all_are_able(&meeting, introduce(&meeting)) ||
        !all_are_able(&meeting, may_wait(&meeting)) || !all_are_able(&meeting, make_area(&meeting)) ||
        !all_are_able(&meeting, map_areas(&meeting)) || !all_are_able(&meeting, proofs_have_arrived(team)))
        return false;
    blocks_taken += team->taken = team->blocks;
    gyre_log(GYRE_LOG_SETUP, "enqueued collectives are kernels of up to %d blocks, with %zu MiB of device memory",
             team->blocks, team->area.bytes / GYRE_MIB);
    return true;
}

void gyre_fused_team_close(gyre_fused_team_t *team)
{
    blocks_taken -= team->taken;
    if (team->export.serial)
        gyre_export_withdraw(team->export);
    if (team->area.base)
        gyre_memory_free(team->device, team->area.base);
    *team = (gyre_fused_team_t){0};
}
