/* The verbs transport: its endpoints, its connections, and the life of a message. protocol.h has the protocol. */
#include "base/numbers.h"
#include "btl/net/device_list.h"
#include "btl/net/verbs/protocol.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(gyre_verbs_addresses_t) <= sizeof(gyre_net_address_t), "the addresses must fit");

static void *open_endpoint(const gyre_net_settings_t *settings, gyre_net_address_t *local)
{
    bool insisted = settings->btl == GYRE_BTL_VERBS;
    gyre_verbs_device_t *devices = NULL;
    int count = 0;
    const char *missing = gyre_verbs_devices_list(&devices, &count);
    gyre_verbs_rails_t *rails = missing ? NULL : malloc(sizeof *rails);
    if (!rails) {
        gyre_verbs_explain(insisted, "%s", missing ? missing : "out of memory");
        return NULL;
    }
    char fault[GYRE_VERBS_FAULT_BYTES];
    if (!gyre_verbs_rails_choose(settings, devices, count, rails, fault)) {
        /* Where there are devices and the user named others, that is likely a slip. "none" is how to ask for it. */
        bool is_slip = gyre_device_list_selects(settings->devices) && strcmp(settings->devices, "none") != 0;
        gyre_verbs_explain(insisted || is_slip, "%s", fault);
        free(rails);
        return NULL;
    }
    memcpy(local, &rails->local, sizeof rails->local);
    return rails;
}

static bool reaches(void *endpoint, const gyre_region_t *region)
{
    const gyre_verbs_rails_t *rails = endpoint;
    for (int i = 0; i < rails->local.width; i++) {
        gyre_registration_t *registration = gyre_registry_acquire(rails->rails[i].device, region, false, false);
        if (!registration)
            return false;
        gyre_registry_release(&registration);
    }
    return true;
}

static void finalize(void)
{
    gyre_bundle_forget_failures();
    gyre_registry_clear();
    gyre_verbs_devices_close();
}

static gyre_status_t connect_peer(void *endpoint, gyre_oob_t *oob, int peer, const gyre_net_address_t *remote,
                                  void **result)
{
    const gyre_verbs_rails_t *rails = endpoint;
    gyre_verbs_addresses_t theirs;
    memcpy(&theirs, remote, sizeof theirs);
    if (peer == oob->rank)
        return GYRE_OK;
    gyre_verbs_connection_t *connection = calloc(1, sizeof *connection);
    if (!connection)
        return GYRE_ERR_MEMORY;
    if (!gyre_bundle_init(&connection->bundle, rails, oob, peer, &theirs)) {
        /* A peer that has no device has said so itself. */
        gyre_verbs_explain(rails->insisted && theirs.count > 0, "rank %d on %s has no verbs device%s", peer,
                           oob->host(oob, peer), theirs.count > 0 ? " on this rank's fabrics" : "");
        free(connection);
        return GYRE_OK;
    }
    connection->smallest = gyre_min(rails->local.smallest, theirs.smallest);
    connection->largest = gyre_min(rails->local.largest, theirs.largest);
    TAILQ_INIT(&connection->sends);
    TAILQ_INIT(&connection->receives);
    TAILQ_INIT(&connection->early_cts);
    *result = connection;
    return GYRE_OK;
}

static void disconnect(void *state)
{
    gyre_verbs_connection_t *connection = state;
    gyre_bundle_close(&connection->bundle);
    gyre_message_t *next = NULL;
    for (gyre_message_t *early = TAILQ_FIRST(&connection->early_cts); early; early = next) {
        next = TAILQ_NEXT(early, siblings);
        free(early);
    }
    gyre_oob_free_buffer(connection, gyre_oob_drop(connection->bundle.oob, &connection->request));
}

static bool carries(const void *state, size_t bytes)
{
    const gyre_verbs_connection_t *connection = state;
    return bytes >= connection->smallest && bytes <= connection->largest;
}

static gyre_status_t poll_connection(void *state)
{
    gyre_verbs_connection_t *connection = state;
    if (connection->broken)
        return GYRE_ERR_NETWORK;
    gyre_bundle_poll(&connection->bundle);
    return gyre_notices_read(connection);
}

static gyre_messages_t *list_of(const gyre_message_t *message)
{
    return message->transfer->sending ? &message->connection->sends : &message->connection->receives;
}

static gyre_status_t start(void *state, gyre_transfer_t *transfer)
{
    gyre_verbs_connection_t *connection = state;
    if (connection->broken)
        return GYRE_ERR_NETWORK;
    gyre_message_t *message = transfer->state = calloc(1, sizeof *message);
    if (!message)
        return GYRE_ERR_MEMORY;
    message->connection = connection;
    message->transfer = transfer;
    TAILQ_INSERT_TAIL(list_of(message), message, siblings);
    if (transfer->sending) {
        gyre_message_match(message);
        return GYRE_OK;
    }
    message->told.id = ++connection->last_id;
    return gyre_message_send_cts(message, GYRE_CTS_FIRST);
}

static gyre_status_t advance(gyre_transfer_t *transfer)
{
    gyre_message_t *message = transfer->state;
    gyre_status_t status = message->connection->broken ? GYRE_ERR_NETWORK : GYRE_OK;
    while (status == GYRE_OK) {
        status = transfer->oob->test(&message->request);
        if (status == GYRE_OK && message->state == GYRE_MESSAGE_DONE)
            return message->told.kind == GYRE_FIN_REFUSED ? GYRE_ERR_MISMATCH : GYRE_OK;
        if (status == GYRE_OK)
            status = gyre_message_step(message);
    }
    return status;
}

/* The memory of a message that is given up may be freed next, so the NICs must stop reading and writing it. */
static void release(gyre_transfer_t *transfer)
{
    gyre_message_t *message = transfer->state;
    if (!message)
        return;
    if (message->state != GYRE_MESSAGE_DONE) {
        message->connection->broken = true;
        gyre_bundle_close(&message->connection->bundle);
    }
    gyre_message_register(message, 0);
    gyre_pml_release(&message->by_pml, transfer);
    TAILQ_REMOVE(list_of(message), message, siblings);
    gyre_oob_free_buffer(message, gyre_oob_drop(transfer->oob, &message->request));
}

const gyre_transport_t gyre_verbs_transport = {
    .open = open_endpoint,
    .close = free,
    .reaches = reaches,
    .forget = gyre_registry_forget,
    .finalize = finalize,
    .connect = connect_peer,
    .disconnect = disconnect,
    .carries = carries,
    .poll = poll_connection,
    .start = start,
    .advance = advance,
    .release = release,
};
