/* A network's dealings with one other rank: swap addresses, give each transfer to a transport, and drive it.
 *
 * Every message has a sender and a receiver, so both ranks come to use each other. Each sends its addresses at its
 * first transfer and starts none until it has the other's. Thus no address is left unread, and nobody listens for
 * strangers.
 */
#include "btl/net/peer.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct gyre_net_peer {
    int rank; /* first, since it is the key in the search tree */
    const gyre_net_t *net;
    gyre_status_t status; /* GYRE_PENDING until the addresses are swapped; an error is for good */
    gyre_oob_request_t *outgoing, *incoming;
    gyre_net_address_t our_addresses[GYRE_TRANSPORTS], their_addresses[GYRE_TRANSPORTS];
    void *connections[GYRE_TRANSPORTS];
    uint64_t round;
    TAILQ_HEAD(, gyre_transfer) transfers; /* those that are pending, oldest first */
    LIST_ENTRY(gyre_net_peer) busy;
};

const gyre_transport_t *const gyre_transports[GYRE_TRANSPORTS] = {
    [GYRE_TRANSPORT_VERBS] = &gyre_verbs_transport,
    [GYRE_TRANSPORT_PML] = &gyre_pml_transport,
};

static LIST_HEAD(, gyre_net_peer) busy_peers; /* those with pending transfers */

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

gyre_net_peer_t *gyre_net_peer_find(gyre_net_t *net, int rank)
{
    gyre_net_peer_t **found = tfind(&rank, &net->peers, compare_ranks);
    if (found)
        return *found;
    gyre_net_peer_t *peer = malloc(sizeof *peer);
    if (peer)
        *peer = (gyre_net_peer_t){.rank = rank, .net = net};
    if (!peer || !tsearch(peer, &net->peers, compare_ranks)) {
        free(peer);
        return NULL;
    }
    TAILQ_INIT(&peer->transfers);
    /* A copy, since a dropped request may outlive the network. */
    memcpy(peer->our_addresses, net->addresses, sizeof peer->our_addresses);

    gyre_oob_t *oob = net->oob;
    size_t bytes = sizeof peer->our_addresses;
    gyre_status_t status = oob->receive(oob, rank, GYRE_TAG_ADDRESSES, peer->their_addresses, bytes, &peer->incoming);
    if (status == GYRE_OK)
        status = oob->send(oob, rank, GYRE_TAG_ADDRESSES, peer->our_addresses, bytes, &peer->outgoing);
    peer->status = status == GYRE_OK ? GYRE_PENDING : status;
    return peer;
}

static void finish(gyre_transfer_t *transfer, gyre_status_t status)
{
    gyre_net_peer_t *peer = transfer->owner;
    if (transfer->transport)
        transfer->transport->release(transfer);
    transfer->status = status;
    TAILQ_REMOVE(&peer->transfers, transfer, pending);
    if (TAILQ_EMPTY(&peer->transfers))
        LIST_REMOVE(peer, busy);
}

static void destroy(void *node)
{
    gyre_net_peer_t *peer = node;
    while (!TAILQ_EMPTY(&peer->transfers))
        finish(TAILQ_FIRST(&peer->transfers), GYRE_ERR_NETWORK);
    for (int i = 0; i < GYRE_TRANSPORTS; i++)
        if (peer->connections[i])
            gyre_transports[i]->disconnect(peer->connections[i]);
    bool dropped = gyre_oob_drop(peer->net->oob, &peer->incoming);
    dropped |= gyre_oob_drop(peer->net->oob, &peer->outgoing);
    gyre_oob_free_buffer(peer, dropped);
}

void gyre_net_peers_destroy(gyre_net_t *net)
{
    tdestroy(net->peers, destroy);
}

static gyre_status_t meet(gyre_net_peer_t *peer)
{
    const gyre_net_t *net = peer->net;
    gyre_status_t status = net->oob->test(&peer->outgoing);
    if (status == GYRE_OK)
        status = net->oob->test(&peer->incoming);
    for (int i = 0; i < GYRE_TRANSPORTS && status == GYRE_OK; i++)
        if (net->endpoints[i])
            status = gyre_transports[i]->connect(net->endpoints[i], net->oob, peer->rank, &peer->their_addresses[i],
                                                 &peer->connections[i]);
    return status;
}

static gyre_status_t start(gyre_net_peer_t *peer, gyre_transfer_t *transfer)
{
    int i = 0;
    while (i < GYRE_TRANSPORT_PML &&
           !(peer->connections[i] && gyre_transports[i]->carries(peer->connections[i], transfer->bytes)))
        i++;
    transfer->transport = gyre_transports[i];
    gyre_status_t status = transfer->transport->start(peer->connections[i], transfer);
    if (status != GYRE_OK)
        peer->status = status; /* later messages with this tag would match the wrong partners */
    return status;
}

static gyre_status_t step(gyre_net_peer_t *peer, gyre_transfer_t *transfer)
{
    gyre_status_t status = peer->status;
    if (status == GYRE_OK && !transfer->transport)
        status = start(peer, transfer);
    return status == GYRE_OK ? transfer->transport->advance(transfer) : status;
}

static void advance(gyre_net_peer_t *peer)
{
    peer->round++;
    if (peer->status == GYRE_PENDING)
        peer->status = meet(peer);
    for (int i = 0; i < GYRE_TRANSPORTS && peer->status == GYRE_OK; i++)
        if (peer->connections[i])
            peer->status = gyre_transports[i]->poll(peer->connections[i]);

    gyre_transfer_t *next = NULL;
    for (gyre_transfer_t *transfer = TAILQ_FIRST(&peer->transfers); transfer; transfer = next) {
        next = TAILQ_NEXT(transfer, pending);
        gyre_status_t status = step(peer, transfer);
        if (status != GYRE_PENDING)
            finish(transfer, status);
    }
}

void gyre_net_peer_add(gyre_net_peer_t *peer, gyre_transfer_t *transfer)
{
    transfer->owner = peer;
    transfer->status = GYRE_PENDING;
    transfer->round = peer->round;
    if (TAILQ_EMPTY(&peer->transfers))
        LIST_INSERT_HEAD(&busy_peers, peer, busy);
    TAILQ_INSERT_TAIL(&peer->transfers, transfer, pending);
    gyre_status_t status = step(peer, transfer);
    if (status != GYRE_PENDING)
        finish(transfer, status);
}

/* A caller that tests each of n transfers in turn pays for one round, not for n. */
gyre_status_t gyre_net_peer_test(gyre_transfer_t *transfer)
{
    if (transfer->status != GYRE_PENDING)
        return transfer->status;
    gyre_net_peer_t *peer = transfer->owner;
    if (transfer->round == peer->round)
        advance(peer);
    transfer->round = peer->round;
    return transfer->status;
}

void gyre_net_peer_cancel(gyre_transfer_t *transfer)
{
    if (transfer->status == GYRE_PENDING)
        finish(transfer, GYRE_ERR_NETWORK);
}

void gyre_net_peer_progress(void)
{
    gyre_net_peer_t *next = NULL;
    for (gyre_net_peer_t *peer = LIST_FIRST(&busy_peers); peer; peer = next) {
        next = LIST_NEXT(peer, busy);
        advance(peer);
    }
}
