/* The two ends of a message within a node, from device memory to device memory.
 *
 * Both advance without waiting, and queue their copies in the caller's list. They return GYRE_OK when the message has
 * arrived, or GYRE_FALLBACK with a reason in the call when it has to go through host memory. That is also what becomes
 * of any error. One thread at a time may use an end.
 */
#pragma once

#include "base/patience.h"
#include "p2p/cell.h"
#include "p2p/copy.h"

/* What a sender knows of one receiver. Zeroed, nothing. */
typedef struct {
    gyre_peer_t *_Atomic peer;
    gyre_patience_t patience;
    gyre_cell_t *_Atomic early; /* of the last send that did not wait for its receive */
} gyre_destination_t;

/* The caller fills the first part of each, and zeroes the rest. */
typedef struct {
    gyre_call_t *call;
    gyre_device_t *device;
    gyre_cell_t *cell;
    gyre_destination_t *destination;
    bool to_self;
    bool eager; /* it must not wait long for its receive */

    bool was_known;  /* at the offer, the receiver had opened this process's segment */
    bool unreadable; /* the program's own copies may not have written the buffer, so none of it must be sent */
    bool ordered, copying;
    uint64_t waits_since;
    gyre_export_t export;
    gyre_scratch_t bounce;
    gyre_copy_t copy;
} gyre_sender_t;

/* Before the receiver hears of the cell. */
void gyre_sender_offer(gyre_sender_t *sender);
gyre_status_t gyre_sender_advance(gyre_sender_t *sender, gyre_copy_list_t *due);

typedef struct {
    gyre_call_t *call;
    gyre_device_t *device; /* NULL for host memory */
    gyre_cell_t *cell;
    gyre_peer_t *peer;
    size_t bytes;  /* to take; not 0 */
    bool may_wait; /* for other messages to be launched with */

    bool copying;
    gyre_imports_t *imports;
    gyre_copy_t copy;
} gyre_receiver_t;

/* The caller advances it only after the program's own copies, and sets the cell's `done` in the end. */
void gyre_receiver_claim(gyre_receiver_t *receiver);
gyre_status_t gyre_receiver_advance(gyre_receiver_t *receiver, gyre_copy_list_t *due);
