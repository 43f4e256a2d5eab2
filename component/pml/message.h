/* gyre's request for a send from device memory, and for any receive that could get a token. */
#pragma once

#include "component/common/buffer.h"
#include "component/insight/event.h"
#include "component/pml/chunks.h"
#include "component/pml/remote.h"

typedef struct {
    void *buffer;
    size_t count;
    ompi_datatype_t *type;
    int peer, tag;
    ompi_communicator_t *comm;
    mca_pml_base_send_mode_t mode;
    gyre_form_t form;
    bool sends;
    gyre_memory_t seen; /* by a look just before the start */
} gyre_envelope_t;

/* Such a message is recorded by its collective, and always has room for a token at its receiver. */
static inline bool gyre_is_part_of_collective(const gyre_envelope_t *envelope)
{
    return envelope->tag < MPI_ANY_TAG;
}

typedef enum {
    GYRE_TRANSIT_IN_PML, /* all of it, or nothing yet */
    GYRE_TRANSIT_LANDED, /* in host memory, from where it is copied */
    GYRE_TRANSIT_COPYING,
    GYRE_TRANSIT_RENDEZVOUS,
    GYRE_TRANSIT_CHUNKS,
    GYRE_TRANSIT_REMOTE,
} gyre_transit_state_t;

/* What a message needs beyond the PML's request. Messages between host buffers have none. */
typedef struct {
    gyre_call_t call;
    gyre_device_t *device;
    gyre_transit_state_t state;
    bool in_place; /* the PML has the program's device buffer */
    bool ordered;  /* after the program's own copies */
    int error;
    size_t landed; /* bytes of data that came in place of a token */
    uint64_t began, range, probed_at;
    gyre_endpoint_t *endpoint;
    gyre_cell_t *cell;
    gyre_host_buffer_t host;
    union {
        gyre_copy_t copy;
        gyre_sender_t sender;
        gyre_receiver_t receiver;
        gyre_chunks_t chunks;
        gyre_remote_t remote;
    };
} gyre_transit_t;

typedef enum { GYRE_MESSAGE_POSTED, GYRE_MESSAGE_AWAITED, GYRE_MESSAGE_MATCHED } gyre_match_t;

typedef struct gyre_message {
    ompi_request_t super;
    gyre_envelope_t envelope;
    atomic_int references; /* the program's, and one while it is active */
    ompi_request_t *inner; /* the PML's */
    gyre_transit_t *transit;
    bool on_device;
    void *landing; /* where the PML receives, unless that is the program's buffer */
    gyre_token_t token;
    bool left_in_slots; /* an enqueued receive has ended with the token of an eager buffer, and without its data */

    gyre_path_t path; /* these three once it is complete, if it is on a device */
    gyre_reason_t reason;
    gyre_detour_t detour;

    /* The engine's. */
    bool (*advance)(struct gyre_message *message, gyre_copy_list_t *due); /* true at the end */
    void (*arrived)(struct gyre_message *message);
    _Atomic gyre_match_t match;
    TAILQ_ENTRY(gyre_message) link;
    bool unconfirmed;
} gyre_message_t;

void gyre_messages_open(void);
void gyre_messages_close(void);

/* Inactive. NULL if out of memory. Free it as any request. */
gyre_message_t *gyre_message_new(const gyre_envelope_t *envelope, ompi_request_start_fn_t start);

/* NULL for any other request. */
gyre_message_t *gyre_message_of(ompi_request_t *request);

void gyre_message_activate(gyre_message_t *message);

/* Gives it a transit, with so many elements of its buffer described. Returns an MPI error class. */
int gyre_message_describe(gyre_message_t *message, size_t count);

/* With the status filled in but for the transit's error, and with no lock held: it may free or restart the request. */
void gyre_message_complete(gyre_message_t *message);

/* Ends a message that could not be started, and returns the error. A persistent one keeps it for its wait instead,
 * since MPI_Startall drops errors. */
int gyre_message_abandon(gyre_message_t *message, int error);
