/* Gather moves and packing into as few launches as possible, and learn when they are complete.
 *
 * A device's kernels run in the order of their tickets. Nothing here blocks. The caller holds the engine's lock.
 */
#ifndef GYRE_KERNELS_LAUNCH_H
#define GYRE_KERNELS_LAUNCH_H

#include "kernels/device.h"
#include "kernels/layout.h"

/* After a failure, `status` keeps it and nothing more is launched. */
typedef struct {
    gyre_device_t *device;
    gyre_status_t status;
    gyre_reduction_t reduction;
    bool copy_engines; /* large copies may use them */

    uint64_t ticket;
    bool copied; /* a copy is in the stream with no ticket behind it */
    int move_count, address_count;
    gyre_move_word_t moves[GYRE_MANY_WORDS / 3];
    uint64_t addresses[GYRE_MANY_WORDS];
    unsigned layout_bits; /* of the pieces in `pack` */
    gyre_pack_t pack;
} gyre_batch_t;

void gyre_batch_init(gyre_batch_t *batch, gyre_device_t *device, gyre_reduction_t reduction, bool copy_engines);

/* What is added between two flushes may run in any order. */
void gyre_batch_move(gyre_batch_t *batch, size_t bytes, int sources, int targets, const uint64_t *addresses);
void gyre_batch_pack(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table, bool unpack, gyre_piece_t piece);

/* Copy a layout's runs to device memory, for later packing. */
void gyre_batch_upload(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table);

/* Returns the ticket after which all that was added is complete; 0 if nothing was launched. */
uint64_t gyre_batch_flush(gyre_batch_t *batch);

/* Launch a fused or polled program of `words` words on `lanes` rows of `blocks` blocks. */
void gyre_batch_fuse(gyre_batch_t *batch, gyre_long_program_t *program, bool polled, int words, int lanes, int blocks);

static inline bool gyre_ticket_is_done(const gyre_device_t *device, uint64_t ticket)
{
    return atomic_load_explicit(&device->flags->finished, memory_order_acquire) >= ticket;
}

/* Has the stream failed, so that tickets will never be done? Costs a microsecond. */
gyre_status_t gyre_ticket_check(gyre_device_t *device);

#endif
