/* Offer a buffer, wait until it has been read, and pack it into scratch if the receiver asks for that. */
#include "p2p/rendezvous.h"

#include "base/settings.h"
#include "base/stats.h"
#include "coll/desc/export.h"
#include "kernels/memcpy.h"

enum { CHUNK_BYTES = 4 << 20, SCRATCH_WAIT_NS = 20000000 };

static void make_ready(gyre_sender_t *sender)
{
    gyre_cell_t *cell = sender->cell;
    gyre_status_t status = sender->ordered ? GYRE_OK : gyre_memcpy_poll(sender->device);
    sender->ordered = status != GYRE_PENDING;
    if (status > GYRE_PENDING) {
        sender->unreadable = true;
        gyre_cell_give_up(cell, GYRE_REASON_CUDA_ERROR);
    }
    /* A receiver that maps the buffer must hear when it is freed. */
    if (!sender->destination->peer && cell->route == GYRE_ROUTE_CLAIMED) {
        gyre_peer_t *peer = gyre_peer_open(&cell->receiver);
        if (peer)
            sender->destination->peer = peer;
        else
            gyre_cell_give_up(cell, GYRE_REASON_NO_SHARED_MEMORY);
    }
    if (sender->ordered && sender->destination->peer)
        atomic_store_explicit(&cell->ready, true, memory_order_release);
}

void gyre_sender_offer(gyre_sender_t *sender)
{
    const gyre_buffer_t *buffer = &sender->call->buffer[GYRE_INPUT];
    const gyre_block_t *block = &buffer->first;
    gyre_cell_t *cell = sender->cell;
    gyre_detour_t detour = GYRE_DETOUR_NONE;
    if (!gyre_layout_strides(block->layout, block->address - buffer->memory.base, block->bytes, &cell->source))
        detour = GYRE_DETOUR_DATATYPE;
    else if (buffer->mixed)
        detour = GYRE_DETOUR_SCATTERED;
    else if (!sender->to_self)
        detour = gyre_buffer_export(buffer, (gyre_use_t){.device = sender->device, .call = gyre_use_number()},
                                    &sender->export, NULL);
    atomic_store_explicit(&cell->detour, detour, memory_order_relaxed);
    sender->was_known = sender->destination->peer != NULL;
    cell->export = sender->export;
    cell->gpu = gyre_gpu_address(sender->device);
    cell->device = sender->device;
    cell->base = buffer->memory.base;
    if (!gyre_settings.p2p && !sender->to_self)
        gyre_cell_give_up(cell, GYRE_REASON_NO_MAPPING);
    make_ready(sender);
}

/* Programs count on a small send to end before its receive is posted. Where they just have, it does not wait at all. */
static void leave_if_late(gyre_sender_t *sender)
{
    gyre_destination_t *destination = sender->destination;
    gyre_cell_t *early = destination->early;
    if (!sender->waits_since)
        sender->waits_since = gyre_clock_ns();
    if ((!early || early->done) && gyre_patience_lasts(&destination->patience, sender->waits_since,
                                                       (uint64_t)(gyre_settings.eager_wait * GYRE_NS_PER_SECOND)))
        return;
    gyre_reason_t none = GYRE_REASON_NONE;
    atomic_compare_exchange_strong(&sender->cell->reason, &none, GYRE_REASON_EARLY_MESSAGE);
    if (gyre_cell_move(sender->cell, GYRE_ROUTE_OPEN, GYRE_ROUTE_HOST)) {
        sender->cell->noted_at = &destination->early;
        destination->early = sender->cell;
    }
}

/* Only now that the message is matched, so that scratch is never held for a receive that is yet to be posted. */
static bool reserve_bounce(gyre_sender_t *sender)
{
    gyre_cell_t *cell = sender->cell;
    const gyre_buffer_t *buffer = &sender->call->buffer[GYRE_INPUT];
    if (buffer->mixed || (buffer->derived && !sender->device->armed)) {
        gyre_cell_give_up(cell, buffer->mixed ? GYRE_REASON_MIXED : GYRE_REASON_GPU_BUSY);
        return false;
    }
    cell->chunk = gyre_min(CHUNK_BYTES, gyre_round_up(gyre_settings.scratch_size / 8, GYRE_KIB));
    gyre_scratch_status_t status =
        gyre_scratch_reserve(&sender->bounce, sender->device, gyre_min(cell->wanted, GYRE_BOUNCE_DEPTH * cell->chunk));
    if (status == GYRE_SCRATCH_RESERVED) {
        cell->scratch = sender->to_self ? (gyre_export_t){0} : gyre_scratch_export(&sender->bounce);
        cell->scratch_offset = sender->bounce.offset + (sender->to_self ? (uintptr_t)sender->bounce.region->base : 0);
        return true;
    }
    if (!sender->waits_since)
        sender->waits_since = gyre_clock_ns();
    if (status > GYRE_SCRATCH_CONTESTED || gyre_clock_ns() - sender->waits_since > SCRATCH_WAIT_NS)
        gyre_cell_give_up(cell, status == GYRE_SCRATCH_NO_MEMORY ? GYRE_REASON_NO_MEMORY : GYRE_REASON_BUSY);
    return false;
}

static void produce(gyre_sender_t *sender, gyre_copy_list_t *due)
{
    gyre_cell_t *cell = sender->cell;
    if (!sender->bounce.pool && !reserve_bounce(sender))
        return;
    size_t first = cell->produced, ring = GYRE_BOUNCE_DEPTH * cell->chunk;
    if (first == cell->wanted || first - cell->consumed >= ring)
        return;
    sender->copy =
        (gyre_copy_t){.buffer = &sender->call->buffer[GYRE_INPUT],
                      .device = sender->device,
                      .first = first,
                      .bytes = gyre_min(cell->wanted - first, cell->chunk),
                      .other.address = (uintptr_t)sender->bounce.region->base + sender->bounce.offset + first % ring,
                      .residence = GYRE_IN_DEVICE};
    gyre_copy_queue(due, &sender->copy);
    sender->copying = true;
}

static gyre_status_t finish(gyre_sender_t *sender, gyre_route_t route)
{
    gyre_call_t *call = sender->call;
    gyre_detour_t detour = sender->cell->detour;
    if (detour == GYRE_DETOUR_NOT_MAPPED)
        gyre_export_set_mapped_by(sender->export, 0, false);
    gyre_export_release(sender->export);
    gyre_scratch_release(&sender->bounce);
    if (route == GYRE_ROUTE_HOST) {
        call->reason = sender->cell->reason;
        return GYRE_FALLBACK;
    }
    call->detour = route == GYRE_ROUTE_BOUNCE ? detour : GYRE_DETOUR_NONE;
    gyre_stats.ipc += sender->cell->wanted;
    return GYRE_OK;
}

gyre_status_t gyre_sender_advance(gyre_sender_t *sender, gyre_copy_list_t *due)
{
    gyre_cell_t *cell = sender->cell;
    if (sender->copying) {
        gyre_status_t status = gyre_copy_test(&sender->copy);
        if (status == GYRE_PENDING)
            return status;
        sender->copying = false;
        if (status == GYRE_OK)
            cell->produced += sender->copy.bytes;
        else
            gyre_cell_give_up(cell, GYRE_REASON_CUDA_ERROR);
    }
    if (!cell->ready)
        make_ready(sender);
    if (cell->route == GYRE_ROUTE_OPEN && sender->eager)
        leave_if_late(sender);
    bool done = cell->done;
    gyre_route_t route = cell->route;
    if (route == GYRE_ROUTE_HOST ? sender->ordered : done)
        return finish(sender, route);
    if (route == GYRE_ROUTE_BOUNCE)
        produce(sender, due);
    return GYRE_PENDING;
}
