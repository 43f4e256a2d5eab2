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
    int left;   /* of its GPU's room for waiting blocks */
    int blocks; /* that it allows */
    uint64_t node;
    gyre_gpu_id_t gpu;
    gyre_peer_address_t address;
    gyre_export_t export;
} card_t;

typedef struct {
    gyre_fused_team_t *team;
    gyre_room_t *room;
    gyre_gather_t *gather;
    void *context;
    card_t own, cards[GYRE_ENQUEUED_RANKS];
} meeting_t;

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
    if ((!gyre_settings.p2p && meeting->team->ranks > 1) || !gyre_stream_may_launch(device) || !meeting->room->blocks)
        return false;
    meeting->own = (card_t){.mps = device->mps,
                            .left = gyre_room_left(meeting->room),
                            .blocks = gyre_settings.max_blocks ? gyre_settings.max_blocks : GYRE_ENQUEUED_BLOCKS,
                            .node = gyre_process.node,
                            .gpu = gyre_core_gpu_id(device)};
    return true;
}

static bool share_a_gpu(const card_t *one, const card_t *other)
{
    return !memcmp(one->gpu.uuid, other->gpu.uuid, GYRE_UUID_BYTES);
}

static bool may_wait(const meeting_t *meeting)
{
    const gyre_fused_team_t *team = meeting->team;
    for (const card_t *card = meeting->cards; card < meeting->cards + team->ranks; card++)
        if (card != meeting->cards + team->self &&
            (card->node != meeting->own.node || !gyre_core_may_map(&meeting->own.gpu, &card->gpu) ||
             (!card->mps && share_a_gpu(card, &meeting->own))))
            return false;
    return team->ranks == 1 || !gyre_tenant_takes_turns(team->device);
}

/* The ranks whose blocks can all be waiting on this one's GPU. A block waits only while some rank's has not started. */
static int count_waiters(const meeting_t *meeting, const card_t *card)
{
    int sharers = 0;
    for (int rank = 0; rank < meeting->team->ranks; rank++)
        sharers += share_a_gpu(&meeting->cards[rank], card);
    return sharers - (sharers == meeting->team->ranks);
}

static int blocks_allowed(const meeting_t *meeting)
{
    size_t blocks = GYRE_ENQUEUED_BLOCKS;
    for (int rank = 0; rank < meeting->team->ranks; rank++)
        blocks = gyre_min(blocks, (size_t)meeting->cards[rank].blocks);
    return (int)blocks;
}

/* A single waiter leaves a third of the room to later communicators. */
static int blocks_that_fit(const meeting_t *meeting)
{
    size_t blocks = (size_t)blocks_allowed(meeting);
    for (const card_t *card = meeting->cards; card < meeting->cards + meeting->team->ranks; card++) {
        int waiters = count_waiters(meeting, card);
        if (waiters)
            blocks = gyre_min(blocks, 1 + (size_t)(waiters == 1 ? card->left * 2 / 3 : card->left / waiters));
    }
    return (int)blocks;
}

/* Each rank has room for its first block. The first on each GPU claims the others for all of them. */
static bool claim_room(meeting_t *meeting)
{
    if (!may_wait(meeting))
        return false;
    int blocks = blocks_that_fit(meeting), waiters = count_waiters(meeting, &meeting->own), first = 0;
    while (!share_a_gpu(&meeting->cards[first], &meeting->own))
        first++;
    if (first == meeting->team->self && waiters)
        blocks = 1 + gyre_room_grow(meeting->room, (blocks - 1) * waiters) / waiters;
    meeting->own.blocks = blocks;
    return true;
}

static bool make_area(meeting_t *meeting)
{
    gyre_fused_team_t *team = meeting->team;
    team->blocks = blocks_allowed(meeting);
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

bool gyre_fused_team_open(gyre_fused_team_t *team, gyre_device_t *device, gyre_room_t *room, gyre_notes_t *notes,
                          int rank, int ranks, gyre_gather_t *gather, void *context)
{
    *team = (gyre_fused_team_t){.device = device, .ranks = ranks, .self = rank, .notes = notes};
    meeting_t meeting = {.team = team, .room = room, .gather = gather, .context = context};
    if (ranks > GYRE_ENQUEUED_RANKS || !all_are_able(&meeting, introduce(&meeting)) ||
        !all_are_able(&meeting, claim_room(&meeting)) || !all_are_able(&meeting, make_area(&meeting)) ||
        !all_are_able(&meeting, map_areas(&meeting)) || !all_are_able(&meeting, proofs_have_arrived(team)))
        return false;
    gyre_log(GYRE_LOG_SETUP, "enqueued collectives are kernels of up to %d blocks, with %zu MiB of device memory",
             team->blocks, team->area.bytes / GYRE_MIB);
    return true;
}

void gyre_fused_team_close(gyre_fused_team_t *team)
{
    if (team->export.serial)
        gyre_export_withdraw(team->export);
    if (team->area.base)
        gyre_memory_free(team->device, team->area.base);
    *team = (gyre_fused_team_t){0};
}
