/* Enqueued collectives as one kernel each, for the ranks of one node whose kernels may wait for each other.
 *
 * Each rank has an area of device memory that its peers map once, and that it keeps until the communicator is gone. So
 * a call needs no vote, and its buffers may be any memory that the rank's own kernels can reach.
 */
#pragma once

#include "btl/imports.h"
#include "coll/desc/call.h"
#include "kernels/enqueued.h"
#include "kernels/room.h"
#include "topo/machine.h"

/* Collective: gathers `bytes` from each rank. */
typedef void gyre_gather_t(void *context, const void *own, void *all, size_t bytes);

/* Zeroed, it is closed. */
typedef struct {
    gyre_device_t *device;
    int ranks, self;
    int blocks;         /* the most that a call has */
    size_t slot_bytes;  /* of the simple protocol */
    gyre_memory_t area; /* this rank's */
    gyre_export_t export;
    uint64_t areas[GYRE_ENQUEUED_RANKS]; /* as mapped here */
    gyre_notes_t *notes;                 /* as kernels see them */
} gyre_fused_team_t;

/* Collective. All ranks get the same answer, and must close the team whatever it is. `device` and `notes` are NULL on
 * a rank without a CUDA stream. The notes are zeroed, and the device has joined its GPU's tenants. `room` has at most
 * one block, and grows by what the team needs. */
bool gyre_fused_team_open(gyre_fused_team_t *team, gyre_device_t *device, gyre_room_t *room, gyre_notes_t *notes,
                          int rank, int ranks, gyre_gather_t *gather, void *context);

/* When none of its kernels is left. Waits for the context's others. */
void gyre_fused_team_close(gyre_fused_team_t *team);

/* On contiguous blocks. With no buffers, the kernel only compares the signature with the other ranks'. */
gyre_status_t gyre_fused_enqueue(const gyre_fused_team_t *team, CUstream stream, const gyre_signature_t *sig,
                                 const gyre_buffer_t *input, const gyre_buffer_t *output);

/* Where the simple protocol's slots start in an area. */
static inline size_t gyre_fused_simple_slots(const gyre_fused_team_t *team)
{
    return sizeof(gyre_area_head_t) + (size_t)team->blocks * 2 * (size_t)team->ranks * GYRE_ENQUEUED_LL_SLOT;
}
