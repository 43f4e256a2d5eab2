/* Notices: send CTS and FINs, and bring each to the message that it concerns. */
#include "btl/net/verbs/protocol.h"

#include "base/log.h"

#include <stdlib.h>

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

gyre_status_t gyre_message_tell(gyre_message_t *message, gyre_notice_kind_t kind, gyre_message_state_t next)
{
    const gyre_bundle_t *bundle = &message->connection->bundle;
    message->told.kind = kind;
    message->told.view = bundle->view;
    message->stage = next;
    message->connection->listeners += next == GYRE_STAGE_LISTENING;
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
        message->stage = GYRE_STAGE_ANSWERED;
        return GYRE_OK;
    }
    message->stage = GYRE_STAGE_DETOUR;
    return gyre_pml_post(&message->by_pml, message->transfer, GYRE_TAG_VERBS_DETOUR);
}

void gyre_message_match(gyre_message_t *message)
{
    gyre_verbs_connection_t *connection = message->connection;
    message->stage = GYRE_STAGE_UNMATCHED;
    connection->listeners++;
    gyre_message_t *early = TAILQ_FIRST(&connection->early_cts);
    while (early && early->heard.tag != message->transfer->tag)
        early = TAILQ_NEXT(early, siblings);
    if (!early)
        return;
    hear(message, &early->heard);
    TAILQ_REMOVE(&connection->early_cts, early, siblings);
    free(early);
}

static bool concerns(const gyre_notice_t *notice, const gyre_message_t *message)
{
    if (notice->kind == GYRE_CTS_FIRST)
        return message->stage == GYRE_STAGE_UNMATCHED && message->transfer->tag == notice->tag;
    return message->stage == GYRE_STAGE_LISTENING && message->told.id == notice->id;
}

static gyre_status_t deliver(gyre_verbs_connection_t *connection, const gyre_notice_t *notice)
{
    gyre_bundle_learn(&connection->bundle, &notice->view);
    bool is_cts = notice->kind == GYRE_CTS_FIRST || notice->kind == GYRE_CTS_AGAIN;
    gyre_message_t *message = TAILQ_FIRST(is_cts ? &connection->sends : &connection->receives);
    while (message && !concerns(notice, message))
        message = TAILQ_NEXT(message, siblings);
    if (message)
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
