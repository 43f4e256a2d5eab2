/* One rank's part of a window, and what the other ranks of its node can reach of it without its help.
 *
 * The caller serialises the calls on one window.
 */
#pragma once

#include "btl/shm.h"
#include "coll/desc/call.h"
#include "p2p/reach.h"

/* The counters that all synchronisation is made of. They only grow. */
typedef struct {
    gyre_shm_head_t head;
    _Atomic uint64_t counter[];
} gyre_board_t;

/* What its owner tells the other ranks. */
typedef struct {
    uint64_t base, bytes, unit;
    bool on_device;
    uint64_t node;
    gyre_peer_address_t peer;
    size_t board;         /* in that peer's segment; 0 if it is not shared */
    gyre_export_t export; /* none if it cannot be mapped */
    uint64_t offset;      /* into the export */
    gyre_gpu_address_t gpu;
    unsigned inbox; /* of that GPU's control area */
} gyre_target_card_t;

typedef struct {
    gyre_target_card_t card;
    gyre_peer_t *peer;     /* NULL unless the board is shared */
    gyre_board_t *board;   /* NULL if only its owner reaches it */
    gyre_device_t *device; /* that `address` is for */
    uint64_t address;      /* of the base; 0 if that device does not reach it */
    bool time_sliced;      /* it shares that device's GPU, without MPS */
} gyre_target_t;

/* This rank's own part, whose base, bytes and unit are filled in. `device` is NULL for host memory. False if out of
 * memory. */
bool gyre_target_offer(gyre_target_t *own, const gyre_buffer_t *memory, gyre_device_t *device, size_t counters);

/* When no rank uses it any more. */
void gyre_target_withdraw(gyre_target_t *own);

/* Another rank's, from its card. */
void gyre_target_meet(gyre_target_t *target, const gyre_target_card_t *card);

/* Can this device read and write another rank's part? The first question maps it, and between GPUs waits for kernels
 * that prove it. `asker` is this rank. */
bool gyre_target_map(gyre_target_t *target, gyre_device_t *device, int asker);
