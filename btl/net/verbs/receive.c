/* The receiver's side of a message: give a CTS, and act on its FIN. */
#include "btl/net/verbs/protocol.h"

#include "base/log.h"

/* A CTS without paths asks for a detour. */
gyre_status_t gyre_message_offer(gyre_message_t *message, gyre_notice_kind_t kind)
{
    const gyre_transfer_t *transfer = message->transfer;
    gyre_notice_t *cts = &message->told;
    cts->tag = transfer->tag;
    cts->address = (uintptr_t)transfer->data;
    cts->bytes = (uint32_t)transfer->bytes;
    cts->paths = gyre_message_register(message, gyre_bundle_pick(&message->connection->bundle, transfer->bytes));
    for (int i = 0; i < GYRE_VERBS_RAILS; i++)
        cts->keys[i] = message->registrations[i] ? message->registrations[i]->keys->rkey : 0;
    return gyre_message_tell(message, kind, GYRE_STAGE_LISTENING);
}

/* An acknowledgement shows only that a write reached the NIC. Our own completion entry shows that it is in memory.
 * The writes of a failed attempt are waited for too, or they could land after the buffer has been put to other use. */
static gyre_status_t await_writes(const gyre_bundle_t *bundle, const gyre_notice_t *fin)
{
    for (int i = 0; i < bundle->count; i++) {
        if (bundle->paths[i].arrived >= fin->writes[i])
            continue;
        if (!gyre_path_is_in(bundle->view.dead, i))
            return GYRE_PENDING;
        if (fin->kind == GYRE_FIN_WRITTEN) {
            gyre_warn("%s acknowledged data from rank %d and failed before delivering it",
                      bundle->paths[i].rail->device->name, bundle->peer);
            return GYRE_ERR_NETWORK;
        }
    }
    return GYRE_OK;
}

gyre_status_t gyre_message_land(gyre_message_t *message)
{
    const gyre_region_t *region = message->transfer->region;
    if (message->heard.kind == GYRE_FIN_REFUSED) {
        message->stage = GYRE_STAGE_DONE;
        return GYRE_ERR_MISMATCH;
    }
    gyre_status_t status = await_writes(&message->connection->bundle, &message->heard);
    if (status == GYRE_OK && region->device && region->flush)
        status = region->flush(region);
    if (status != GYRE_OK)
        return status;
    if (message->heard.kind == GYRE_FIN_AGAIN)
        return gyre_message_offer(message, GYRE_CTS_AGAIN);
    message->stage = GYRE_STAGE_DONE;
    return GYRE_OK;
}
