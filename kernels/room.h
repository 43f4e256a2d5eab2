/* A GPU's room for blocks that wait without a limit, which all communicators share, and under MPS all jobs.
 *
 * Such blocks must never keep out what they wait for. That may be a kernel of the program's that needs a whole SM, so
 * each counts as one SM, and one SM is never given out. A block that waits only for its own process's host needs no
 * claim. Safe on any thread, for different claims.
 */
#pragma once

#include "kernels/device.h"

/* Zeroed, it holds nothing. It also ends with the last process that has its descriptor. */
typedef struct {
    int blocks;
    int file;
    int end;      /* it may grow into the SMs below this */
    uint64_t key; /* stands for the GPU, and without MPS for this process too */
} gyre_room_t;

/* For one block, unless the GPU has none left. */
void gyre_room_claim(gyre_room_t *room, const gyre_device_t *device);

/* What a claim of one block could grow by. A fifth of the GPU is kept for other claims' first blocks. */
int gyre_room_left(const gyre_room_t *room);

/* Once. Returns by how much, which is less if another claim was quicker. */
int gyre_room_grow(gyre_room_t *room, int blocks);

/* To its first block, and to none. */
void gyre_room_shrink(gyre_room_t *room);
void gyre_room_release(gyre_room_t *room);
