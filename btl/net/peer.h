/* A network's dealings with one other rank. */
#pragma once

#include "btl/net/transport.h"

/* Best first. The last carries whatever the others leave. */
enum { GYRE_TRANSPORT_VERBS, GYRE_TRANSPORT_PML, GYRE_TRANSPORTS };

extern const gyre_transport_t *const gyre_transports[GYRE_TRANSPORTS];

struct gyre_net {
    gyre_oob_t *oob;
    void *endpoints[GYRE_TRANSPORTS];
    gyre_net_address_t addresses[GYRE_TRANSPORTS];
    void *peers; /* a search tree, with only the ranks that were used */
};

typedef struct gyre_net_peer gyre_net_peer_t;

/* Making a peer sends this rank's addresses, so a transfer must follow. NULL without memory. */
gyre_net_peer_t *gyre_net_peer_find(gyre_net_t *net, int rank);
void gyre_net_peers_destroy(gyre_net_t *net);

void gyre_net_peer_add(gyre_net_peer_t *peer, gyre_transfer_t *transfer);
gyre_status_t gyre_net_peer_test(gyre_transfer_t *transfer);
void gyre_net_peer_cancel(gyre_transfer_t *transfer);

/* Advance every transfer of the process. */
void gyre_net_peer_progress(void);
