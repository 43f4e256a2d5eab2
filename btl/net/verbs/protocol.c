/* The protocol: the notices (CTS and FIN), then the receiver's side of a message, then the sender's. */
#include "btl/net/verbs/protocol.h"

#include "base/log.h"
#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { STRIPE_ALIGNMENT = 4096 }; /* the largest MTU, so that only the last stripe ends in a short packet */

gyre_path_set_t gyre_message_register(gyre_message_t *message, gyre_path_set_t paths)
{
    const gyre_bundle_t *bundle = &message->connection->bundle;
    const gyre_transfer_t *transfer = message->transfer;
    gyre_path_set_t registered = 0;
    for (int i = 0; i < bundle->count; i++) {
        gyre_registration_t **registration = &message->registrations[i];
        if (!gyre_path_is_in(paths, i))
            gyre_registry_release(registration);
        else if (!*registration)
            *registration = gyre_registry_acquire(bundle->paths[i].rail->device, transfer->region, !transfer->sending,
                                                  bundle->rails->insisted);
        if (*registration)
            registered |= 1U << i;
    }
    return registered;
}

/* Send `told` as this kind of notice, and move on to this state. The message's last request must be complete. */
static gyre_status_t send_notice(gyre_message_t *message, gyre_notice_kind_t kind, gyre_message_state_t next)
{
    const gyre_bundle_t *bundle = &message->connection->bundle;
    message->told.kind = kind;
    message->told.view = bundle->view;
    message->state = next;
    message->connection->listeners += next == GYRE_MESSAGE_LISTENING;
    return bundle->oob->send(bundle->oob, bundle->peer, GYRE_TAG_VERBS_NOTICE, &message->told, sizeof message->told,
                             &message->request);
}

/* A detour's request is posted here, since that must happen in the order of the FINs. */
static gyre_status_t hear(gyre_message_t *message, const gyre_notice_t *notice)
{
    message->heard = *notice;
    message->told.id = notice->id;
    message->connection->listeners--;
    if (notice->kind != GYRE_FIN_DETOUR) {
        message->state = GYRE_MESSAGE_ANSWERED;
        return GYRE_OK;
    }
    message->state = GYRE_MESSAGE_DETOUR;
    return gyre_pml_post(&message->by_pml, message->transfer, GYRE_TAG_VERBS_DETOUR);
}

void gyre_message_match(gyre_message_t *message)
{
    gyre_verbs_connection_t *connection = message->connection;
    message->state = GYRE_MESSAGE_UNMATCHED;
    connection->listeners++;
    gyre_message_t *early;
    TAILQ_FOREACH (early, &connection->early_cts, siblings)
        if (early->heard.tag == message->transfer->tag)
            break;
    if (!early)
        return;
    hear(message, &early->heard);
    TAILQ_REMOVE(&connection->early_cts, early, siblings);
    free(early);
}

static bool concerns(const gyre_notice_t *notice, const gyre_message_t *message)
{
    if (notice->kind == GYRE_CTS_FIRST)
        return message->state == GYRE_MESSAGE_UNMATCHED && message->transfer->tag == notice->tag;
    return message->state == GYRE_MESSAGE_LISTENING && message->told.id == notice->id;
}

static gyre_status_t deliver(gyre_verbs_connection_t *connection, const gyre_notice_t *notice)
{
    gyre_bundle_learn(&connection->bundle, &notice->view);
    bool is_cts = notice->kind == GYRE_CTS_FIRST || notice->kind == GYRE_CTS_AGAIN;
    gyre_message_t *message;
    TAILQ_FOREACH (message, is_cts ? &connection->sends : &connection->receives, siblings)
        if (concerns(notice, message))
            return hear(message, notice);
    if (notice->kind != GYRE_CTS_FIRST) {
        gyre_warn("rank %d answered a message that this rank does not know", connection->bundle.peer);
        return GYRE_ERR_NETWORK;
    }
    gyre_message_t *early = calloc(1, sizeof *early);
    if (!early)
        return GYRE_ERR_MEMORY;
    early->heard = *notice;
    TAILQ_INSERT_TAIL(&connection->early_cts, early, siblings);
    return GYRE_OK;
}

/* A receive is posted only while a notice is sure to come, so none is left when the last message ends. */
gyre_status_t gyre_notices_read(gyre_verbs_connection_t *connection)
{
    gyre_oob_t *oob = connection->bundle.oob;
    gyre_status_t status = GYRE_OK;
    while (status == GYRE_OK && connection->listeners > 0) {
        if (!connection->request)
            status = oob->receive(oob, connection->bundle.peer, GYRE_TAG_VERBS_NOTICE, &connection->inbox,
                                  sizeof connection->inbox, &connection->request);
        if (status == GYRE_OK)
            status = oob->test(&connection->request);
        if (status == GYRE_OK)
            status = deliver(connection, &connection->inbox);
    }
    return status == GYRE_PENDING ? GYRE_OK : status;
}

/* A CTS without paths asks for a detour. */
gyre_status_t gyre_message_send_cts(gyre_message_t *message, gyre_notice_kind_t kind)
{
    const gyre_transfer_t *transfer = message->transfer;
    gyre_notice_t *cts = &message->told;
    cts->tag = transfer->tag;
    cts->address = (uintptr_t)transfer->data;
    cts->bytes = (uint32_t)transfer->bytes;
    cts->paths = gyre_message_register(message, gyre_bundle_pick(&message->connection->bundle, transfer->bytes));
    for (int i = 0; i < GYRE_VERBS_RAILS; i++)
        cts->keys[i] = message->registrations[i] ? message->registrations[i]->keys->rkey : 0;
    return send_notice(message, kind, GYRE_MESSAGE_LISTENING);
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

static gyre_status_t take_fin(gyre_message_t *message)
{
    const gyre_region_t *region = message->transfer->region;
    if (message->heard.kind == GYRE_FIN_REFUSED) {
        message->state = GYRE_MESSAGE_DONE;
        return GYRE_ERR_MISMATCH;
    }
    gyre_status_t status = await_writes(&message->connection->bundle, &message->heard);
    if (status == GYRE_OK && region->device && region->flush)
        status = region->flush(region);
    if (status != GYRE_OK)
        return status;
    if (message->heard.kind == GYRE_FIN_AGAIN)
        return gyre_message_send_cts(message, GYRE_CTS_AGAIN);
    message->state = GYRE_MESSAGE_DONE;
    return GYRE_OK;
}

static gyre_status_t detour(gyre_message_t *message)
{
    gyre_status_t status = send_notice(message, GYRE_FIN_DETOUR, GYRE_MESSAGE_DETOUR);
    return status == GYRE_OK ? gyre_pml_post(&message->by_pml, message->transfer, GYRE_TAG_VERBS_DETOUR) : status;
}

static void write_stripes(gyre_message_t *message, gyre_path_set_t paths)
{
    gyre_bundle_t *bundle = &message->connection->bundle;
    const gyre_transfer_t *transfer = message->transfer;
    size_t stripe = gyre_round_up(gyre_divide_up(transfer->bytes, (size_t)__builtin_popcount(paths)), STRIPE_ALIGNMENT);
    size_t offset = 0;
    for (int i = 0; i < bundle->count && offset < transfer->bytes; i++) {
        if (!gyre_path_is_in(paths, i))
            continue;
        gyre_path_t *path = &bundle->paths[i];
        struct ibv_sge source = {.addr = (uintptr_t)transfer->data + offset,
                                 .length = (uint32_t)gyre_min(stripe, transfer->bytes - offset),
                                 .lkey = message->registrations[i]->keys->lkey};
        gyre_bundle_check(bundle, i,
                          gyre_path_write(path, source, message->heard.address + offset, message->heard.keys[i]));
        message->told.writes[i] = path->posted;
        offset += source.length;
    }
}

static gyre_status_t take_cts(gyre_message_t *message)
{
    const gyre_bundle_t *bundle = &message->connection->bundle;
    const gyre_notice_t *cts = &message->heard;
    memset(message->told.writes, 0, sizeof message->told.writes);
    if (cts->bytes != message->transfer->bytes) {
        gyre_warn("rank %d expects %u bytes, but this rank sends %zu", bundle->peer, cts->bytes,
                  message->transfer->bytes);
        return send_notice(message, GYRE_FIN_REFUSED, GYRE_MESSAGE_DONE);
    }
    if (cts->paths & ~gyre_bundle_ready(bundle))
        return send_notice(message, GYRE_FIN_AGAIN, GYRE_MESSAGE_LISTENING);
    for (int i = 0; i < bundle->count; i++)
        if (gyre_path_is_in(cts->paths, i) && !gyre_path_has_room(&bundle->paths[i]))
            return GYRE_PENDING;
    gyre_path_set_t paths = gyre_message_register(message, cts->paths);
    if (!paths)
        return detour(message);
    write_stripes(message, paths);
    message->state = GYRE_MESSAGE_WRITING;
    return GYRE_OK;
}

/* A write that a dead path did not acknowledge may have landed or not. Writing the same bytes again settles that. */
static gyre_status_t send_fin(gyre_message_t *message)
{
    const gyre_bundle_t *bundle = &message->connection->bundle;
    bool lost = false;
    for (int i = 0; i < bundle->count; i++) {
        if (bundle->paths[i].acknowledged >= message->told.writes[i])
            continue;
        if (!gyre_path_is_in(bundle->view.dead, i))
            return GYRE_PENDING;
        lost = true;
    }
    if (lost)
        return send_notice(message, GYRE_FIN_AGAIN, GYRE_MESSAGE_LISTENING);
    gyre_stats.verbs += message->transfer->bytes;
    return send_notice(message, GYRE_FIN_WRITTEN, GYRE_MESSAGE_DONE);
}

gyre_status_t gyre_message_step(gyre_message_t *message)
{
    gyre_transfer_t *transfer = message->transfer;
    if (message->state == GYRE_MESSAGE_ANSWERED)
        return transfer->sending ? take_cts(message) : take_fin(message);
    if (message->state == GYRE_MESSAGE_WRITING)
        return send_fin(message);
    if (message->state != GYRE_MESSAGE_DETOUR)
        return GYRE_PENDING;
    gyre_status_t status = gyre_pml_test(&message->by_pml, transfer);
    if (status == GYRE_OK)
        message->state = GYRE_MESSAGE_DONE;
    return status;
}
