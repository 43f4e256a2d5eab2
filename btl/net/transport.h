/* What a transport implements, and what it may use. docs/network.md says how to add one. */
#pragma once

#include "base/stats.h"
#include "btl/net/net.h"

#include <sys/queue.h>

/* The OOB's tags: first the caller's, then these. */
enum {
    GYRE_TAG_ADDRESSES = GYRE_NET_FIRST_TAG + GYRE_NET_TAGS,
    GYRE_TAG_VERBS_NOTICE,
    GYRE_TAG_VERBS_DETOUR,
};

enum { GYRE_NET_ADDRESS_BYTES = 256 };

/* How to reach a rank by one transport. All zero if it cannot be reached that way. */
typedef struct {
    unsigned char bytes[GYRE_NET_ADDRESS_BYTES];
} gyre_net_address_t;

typedef struct gyre_transport gyre_transport_t;

struct gyre_transfer {
    gyre_oob_t *oob;
    int peer;
    int tag;
    bool sending;
    const gyre_region_t *region;
    char *data;
    size_t bytes;
    void *state; /* the transport's own */

    /* The rest belongs to peer.c. */
    struct gyre_net_peer *owner;
    const gyre_transport_t *transport; /* NULL until it starts */
    gyre_status_t status;
    uint64_t round; /* the owner's round at the last test */
    TAILQ_ENTRY(gyre_transfer) pending;
};

/* An endpoint is a transport's state for one network, and a connection its state for one peer. Only the last three
 * functions are required. */
struct gyre_transport {
    /* NULL, with the reason logged, if this rank cannot use the transport. */
    void *(*open)(const gyre_net_settings_t *settings, gyre_net_address_t *address);
    void (*close)(void *endpoint);
    bool (*reaches)(void *endpoint, const gyre_region_t *region);
    void (*forget)(const gyre_region_t *region);
    void (*finalize)(void);

    gyre_status_t (*connect)(void *endpoint, gyre_oob_t *oob, int peer, const gyre_net_address_t *address,
                             void **connection);
    void (*disconnect)(void *connection);
    /* Both ends must give the same answer. */
    bool (*carries)(const void *connection, size_t bytes);
    /* An error fails every transfer with this peer. */
    gyre_status_t (*poll)(void *connection);

    /* Transfers start in the caller's order. Release follows every start, however far the transfer got. */
    gyre_status_t (*start)(void *connection, gyre_transfer_t *transfer);
    gyre_status_t (*advance)(gyre_transfer_t *transfer);
    void (*release)(gyre_transfer_t *transfer);
};

extern const gyre_transport_t gyre_verbs_transport, gyre_pml_transport;
