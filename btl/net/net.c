/* The network's entry points: check what the caller asks, and find the peer that it concerns. */
#include "btl/net/net.h"

#include "base/lock.h"
#include "base/log.h"
#include "btl/net/peer.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

gyre_status_t gyre_net_open(gyre_oob_t *oob, const gyre_net_settings_t *settings, gyre_net_t **net)
{
    GYRE_LOCK(&lock);
    *net = calloc(1, sizeof **net);
    if (!*net)
        return GYRE_ERR_MEMORY;
    (*net)->oob = oob;
    for (int i = 0; i < GYRE_TRANSPORTS && settings->btl != GYRE_BTL_PML; i++)
        if (gyre_transports[i]->open)
            (*net)->endpoints[i] = gyre_transports[i]->open(settings, &(*net)->addresses[i]);
    return GYRE_OK;
}

void gyre_net_close(gyre_net_t *net)
{
    GYRE_LOCK(&lock);
    if (!net)
        return;
    gyre_net_peers_destroy(net);
    for (int i = 0; i < GYRE_TRANSPORTS; i++)
        if (net->endpoints[i])
            gyre_transports[i]->close(net->endpoints[i]);
    free(net);
}

bool gyre_net_has_verbs(const gyre_net_t *net)
{
    return net->endpoints[GYRE_TRANSPORT_VERBS] != NULL;
}

bool gyre_net_reaches(gyre_net_t *net, const gyre_region_t *region)
{
    GYRE_LOCK(&lock);
    if (!region->device)
        return true;
    for (int i = 0; i < GYRE_TRANSPORTS; i++)
        if (net->endpoints[i] && gyre_transports[i]->reaches)
            return gyre_transports[i]->reaches(net->endpoints[i], region);
    return false;
}

void gyre_net_forget(const gyre_region_t *region)
{
    GYRE_LOCK(&lock);
    for (int i = 0; i < GYRE_TRANSPORTS; i++)
        if (gyre_transports[i]->forget)
            gyre_transports[i]->forget(region);
}

static gyre_status_t begin(gyre_net_t *net, gyre_transfer_t wanted, size_t offset, gyre_transfer_t **transfer)
{
    GYRE_LOCK(&lock);
    *transfer = NULL;
    size_t room = wanted.region->bytes;
    if (wanted.peer < 0 || wanted.peer >= net->oob->size || wanted.tag < 0 || wanted.tag >= GYRE_NET_TAGS ||
        wanted.bytes == 0 || offset > room || wanted.bytes > room - offset) {
        gyre_warn("no such message: rank %d, tag %d, %zu bytes at offset %zu of %zu", wanted.peer, wanted.tag,
                  wanted.bytes, offset, room);
        return GYRE_ERR_INVALID;
    }
    gyre_transfer_t *made = malloc(sizeof *made);
    gyre_net_peer_t *peer = made ? gyre_net_peer_find(net, wanted.peer) : NULL;
    if (!peer) {
        free(made);
        return GYRE_ERR_MEMORY;
    }
    *made = wanted;
    made->oob = net->oob;
    made->data = (char *)wanted.region->base + offset;
    gyre_net_peer_add(peer, made);
    *transfer = made;
    return GYRE_OK;
}

gyre_status_t gyre_net_send(gyre_net_t *net, int peer, int tag, const gyre_region_t *region, size_t offset,
                            size_t bytes, gyre_transfer_t **transfer)
{
    gyre_transfer_t wanted = {.peer = peer, .tag = tag, .sending = true, .region = region, .bytes = bytes};
    return begin(net, wanted, offset, transfer);
}

gyre_status_t gyre_net_receive(gyre_net_t *net, int peer, int tag, const gyre_region_t *region, size_t offset,
                               size_t bytes, gyre_transfer_t **transfer)
{
    gyre_transfer_t wanted = {.peer = peer, .tag = tag, .region = region, .bytes = bytes};
    return begin(net, wanted, offset, transfer);
}

gyre_status_t gyre_net_test(gyre_transfer_t **transfer)
{
    GYRE_LOCK(&lock);
    gyre_status_t status = *transfer ? gyre_net_peer_test(*transfer) : GYRE_OK;
    if (status != GYRE_PENDING) {
        free(*transfer);
        *transfer = NULL;
    }
    return status;
}

void gyre_net_cancel(gyre_transfer_t **transfer)
{
    GYRE_LOCK(&lock);
    if (*transfer)
        gyre_net_peer_cancel(*transfer);
    free(*transfer);
    *transfer = NULL;
}

void gyre_net_progress(void)
{
    GYRE_LOCK(&lock);
    gyre_net_peer_progress();
}

void gyre_net_finalize(void)
{
    for (int i = 0; i < GYRE_TRANSPORTS; i++)
        if (gyre_transports[i]->finalize)
            gyre_transports[i]->finalize();
    gyre_oob_free_dropped();
}
