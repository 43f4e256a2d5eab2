/* How a message crosses a bundle.
 *
 *     receiver                                  sender
 *        │ ── CTS: address, paths, keys ──────────▶ │     by OOB
 *        │ ◀═════════ one RDMA write on each path ═ │     by verbs
 *        │ ◀───────────────────────────────── FIN ─ │     by OOB, once every write is acknowledged or lost
 *
 * Each CTS gets exactly one FIN, and the receive lasts until then. So a rail cannot lose either, a sender that
 * is unsure whether its write landed always has a receiver to tell, and no notice is ever left unread.
 *
 * If a path is dead or not yet connected, the FIN asks for a new CTS. The receiver first catches up with the
 * sender's view, which destroys its end of every dead path: no late write can follow the message's second copy.
 */
#pragma once

#include "btl/net/pml.h"
#include "btl/net/verbs/bundle.h"
#include "btl/net/verbs/registry.h"

typedef enum {
    GYRE_CTS_FIRST, /* goes to the oldest send with its tag; all other notices go by id */
    GYRE_CTS_AGAIN,
    GYRE_FIN_WRITTEN,
    GYRE_FIN_AGAIN,
    GYRE_FIN_DETOUR,  /* the bytes follow by OOB, in the order of these FINs */
    GYRE_FIN_REFUSED, /* the two lengths differ */
} gyre_notice_kind_t;

typedef struct {
    uint32_t kind; /* a gyre_notice_kind_t */
    int32_t tag;
    uint64_t id; /* the receiver's number for the message */
    gyre_bundle_view_t view;
    /* Of a CTS: */
    uint64_t address;
    uint32_t bytes;
    gyre_path_set_t paths;
    uint32_t keys[GYRE_VERBS_RAILS];
    /* Of a FIN: the place of the message's write among all on that path, from 1; or 0 if it has none there. */
    uint64_t writes[GYRE_VERBS_RAILS];
} gyre_notice_t;

typedef enum {
    GYRE_MESSAGE_UNMATCHED, /* a send, before its first CTS */
    GYRE_MESSAGE_LISTENING, /* for a FIN, or a later CTS */
    GYRE_MESSAGE_ANSWERED,  /* `heard` is to be acted on */
    GYRE_MESSAGE_WRITING,
    GYRE_MESSAGE_DETOUR,
    GYRE_MESSAGE_DONE, /* but for the request that says so */
} gyre_message_state_t;

/* A transfer's state. A CTS that comes before its send waits in one of these that has no transfer. */
typedef struct gyre_message {
    struct gyre_verbs_connection *connection;
    gyre_transfer_t *transfer;
    gyre_message_state_t state;
    gyre_notice_t heard, told;
    gyre_oob_request_t *request; /* of `told` */
    gyre_registration_t *registrations[GYRE_VERBS_RAILS];
    gyre_pml_message_t by_pml;
    TAILQ_ENTRY(gyre_message) siblings;
} gyre_message_t;

typedef TAILQ_HEAD(, gyre_message) gyre_messages_t;

typedef struct gyre_verbs_connection {
    gyre_bundle_t bundle;
    size_t smallest, largest;
    gyre_messages_t sends, receives, early_cts; /* each oldest first */
    uint64_t last_id;
    int listeners; /* messages that wait for a notice */
    gyre_notice_t inbox;
    gyre_oob_request_t *request; /* of `inbox` */
    bool broken;                 /* a message was given up, so the two ends no longer count alike */
} gyre_verbs_connection_t;

gyre_status_t gyre_message_send_cts(gyre_message_t *message, gyre_notice_kind_t kind);

/* GYRE_OK if the message moved on. */
gyre_status_t gyre_message_step(gyre_message_t *message);

/* Give a new send its CTS, or let it wait for one. */
void gyre_message_match(gyre_message_t *message);

/* Hand every notice that has come to its message. */
gyre_status_t gyre_notices_read(gyre_verbs_connection_t *connection);

/* Register the message's region for these paths and no others. Returns the paths for which that worked. */
gyre_path_set_t gyre_message_register(gyre_message_t *message, gyre_path_set_t paths);
