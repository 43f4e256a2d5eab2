/* Gather moves and packing into as few launches as possible. None is empty. */
#pragma once

#include "kernels/launch.h"
#include "kernels/layout.h"

/* After a failure, `status` keeps it and nothing more is launched. */
typedef struct {
    gyre_device_t *device;
    gyre_status_t status;
    gyre_reduction_t reduction;
    bool copy_engines; /* large copies may use them */
    bool links;        /* the moves may use several links, and should keep all of them busy; true at first */
    size_t most_sms;   /* 0 for no limit */

    gyre_launched_t launched;
    int move_count, words;
    bool alike;                         /* the moves have one shape */
    uint64_t address_bits, length_bits; /* those that are set in any */
    size_t longest;
    gyre_move_word_t moves[GYRE_LONG_MOVES / 3];
    gyre_long_moves_t list; /* as if they were alike */
    unsigned layout_bits;   /* of the pieces in `pack` */
    gyre_pack_t pack;
} gyre_batch_t;

void gyre_batch_init(gyre_batch_t *batch, gyre_device_t *device, gyre_reduction_t reduction, bool copy_engines);

/* For a call that the program may compute beside: its kernels keep to coll_gyre_nonblocking_share of the SMs,
 * together with those of the other launchers on this GPU. */
void gyre_batch_leave_room(gyre_batch_t *batch, int launchers);

/* What is added between two flushes may run in any order. */
void gyre_batch_move(gyre_batch_t *batch, size_t bytes, int sources, int targets, const uint64_t *addresses);
void gyre_batch_pack(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table, bool unpack, gyre_piece_t piece);

/* Launched at once. The caller sets its count, bytes and steps. */
void gyre_batch_scan(gyre_batch_t *batch, gyre_scan_t *scan);

/* At most GYRE_LONG_STRIDED, which are launched at once. Their grains are filled in here. */
void gyre_batch_strided(gyre_batch_t *batch, gyre_long_strided_t *copies);

/* Copy a layout's runs to device memory, for later packing. */
void gyre_batch_upload(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table);

/* Returns the sequence number after which all that was added is complete; 0 if nothing was launched. */
uint64_t gyre_batch_flush(gyre_batch_t *batch);

/* Flushes, and waits. */
gyre_status_t gyre_batch_run(gyre_batch_t *batch);

/* Launch a waiting kernel, named by its short twin, with a program of `words` words on `channels` rows of `blocks`
 * blocks. */
void gyre_batch_fuse(gyre_batch_t *batch, gyre_long_program_t *program, int kernel, int words, int channels,
                     int blocks);
