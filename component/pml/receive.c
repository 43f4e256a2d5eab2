/* Post a receive, and deliver what comes: data that has landed in host memory, or the message behind a token. */
#include "component/pml/receive.h"

#include "base/log.h"
#include "component/pml/engine.h"
#include "component/pml/landing.h"
#include "kernels/memcpy.h"
#include "p2p/eager.h"

static size_t capacity_of(const gyre_envelope_t *envelope)
{
    return envelope->count * envelope->type->super.size;
}

/* Returns how many of so many bytes the buffer takes. */
static size_t accept_length(gyre_message_t *message, size_t bytes)
{
    gyre_call_t *call = &message->transit->call;
    size_t room = call->buffer[GYRE_OUTPUT].bytes;
    message->super.req_status._ucount = bytes;
    if (bytes > room)
        message->super.req_status.MPI_ERROR = MPI_ERR_TRUNCATE;
    if (bytes > room && room < capacity_of(&message->envelope)) {
        char name[GYRE_CALL_NAME_BYTES];
        gyre_warn("%s: a message of %zu bytes runs past the end of its device allocation, which has room for %zu",
                  gyre_call_name(&call->sig, name), bytes, room);
        message->transit->error = MPI_ERR_BUFFER;
    }
    return call->sig.bytes = gyre_min(bytes, room);
}

static void begin_chunks(gyre_message_t *message)
{
    gyre_transit_t *transit = message->transit;
    transit->state = GYRE_TRANSIT_CHUNKS;
    transit->chunks = (gyre_chunks_t){.buffer = &transit->call.buffer[GYRE_OUTPUT],
                                      .device = transit->device,
                                      .comm = message->envelope.comm,
                                      .peer = message->super.req_status.MPI_SOURCE,
                                      .tag = gyre_data_tag(message->token.index),
                                      .bytes = message->token.bytes,
                                      .kept = transit->call.sig.bytes};
}

static void begin_remote(gyre_message_t *message)
{
    gyre_transit_t *transit = message->transit;
    transit->state = GYRE_TRANSIT_REMOTE;
    transit->remote = (gyre_remote_t){.buffer = &transit->call.buffer[GYRE_OUTPUT],
                                      .device = transit->device,
                                      .comm = message->envelope.comm,
                                      .peer = message->super.req_status.MPI_SOURCE,
                                      .index = message->token.index,
                                      .bytes = message->token.bytes,
                                      .kept = transit->call.sig.bytes};
}

static void refuse_cell(const gyre_message_t *message)
{
    ompi_request_t *request = NULL;
    if (gyre_pml.pml_isend(NULL, 0, MPI_BYTE, message->super.req_status.MPI_SOURCE,
                           gyre_refusal_tag(message->token.index), MCA_PML_BASE_SEND_STANDARD, message->envelope.comm,
                           &request) == OMPI_SUCCESS)
        ompi_request_free(&request);
}

static void follow_token(gyre_message_t *message)
{
    gyre_transit_t *transit = message->transit;
    gyre_token_t *token = &message->token;
    size_t bytes = accept_length(message, token->bytes);
    gyre_peer_t *peer = token->cell ? gyre_peer_open(&token->sender) : NULL;
    token->secret = 0;
    if (token->remote) {
        begin_remote(message);
        return;
    }
    if (!peer) {
        gyre_remote_note(&transit->call.buffer[GYRE_OUTPUT]);
        if (token->cell)
            refuse_cell(message);
        transit->call.reason = token->cell ? GYRE_REASON_NO_SHARED_MEMORY : GYRE_REASON_OTHER_NODE;
        begin_chunks(message);
        return;
    }
    transit->cell = gyre_peer_at(peer, token->cell);
    transit->state = GYRE_TRANSIT_RENDEZVOUS;
    transit->receiver = (gyre_receiver_t){.call = &transit->call,
                                          .device = transit->device,
                                          .cell = transit->cell,
                                          .peer = peer,
                                          .bytes = gyre_max(bytes, 1), /* none fit only into host memory */
                                          .may_wait = !token->blocking};
    gyre_receiver_claim(&transit->receiver);
}

/* Is it a token? If so it is in `token` now, and no longer where a stray send could pass it on. */
static bool read_token(gyre_message_t *message)
{
    gyre_transit_t *transit = message->transit;
    gyre_host_buffer_t token = {.memory = message->token.wire};
    if (message->super.req_status._ucount != GYRE_TOKEN_BYTES)
        return false;
    if (!message->landing)
        transit->error = gyre_buffer_copy(&transit->call.buffer[GYRE_OUTPUT], NULL, GYRE_TOKEN_BYTES, &token, false);
    else if (message->landing != token.memory)
        memcpy(token.memory, message->landing, GYRE_TOKEN_BYTES);
    if (transit->error || !gyre_token_is_genuine(&message->token))
        return false;
    if (message->landing && message->landing != token.memory)
        memset(message->landing, 0, sizeof message->token.secret);
    return true;
}

/* An enqueued send's data lands as if it had come through the PML. Returns its length. */
static size_t fetch_eager(gyre_message_t *message)
{
    gyre_transit_t *transit = message->transit;
    gyre_token_t *token = &message->token;
    size_t kept = gyre_min(token->bytes, transit->call.buffer[GYRE_OUTPUT].bytes);
    token->secret = 0;
    if (!transit->host.memory && !gyre_landing_take(&transit->host, NULL, gyre_max(kept, 1))) {
        transit->error = MPI_ERR_NO_MEM;
        return 0;
    }
    gyre_status_t status = gyre_eager_fetch(token->eager, message->super.req_status.MPI_SOURCE, token->slot,
                                            token->bytes, message->landing = transit->host.memory, kept);
    if (status == GYRE_OK)
        return token->bytes;
    gyre_warn("an enqueued send has gone to this rank's GPU, which %s",
              status == GYRE_ERR_INVALID ? "has been reset: after cudaDeviceReset, receive on another communicator"
                                         : "cannot be read");
    transit->error = MPI_ERR_OTHER;
    return 0;
}

/* Returns false if there is nothing more to do. */
static bool open_arrival(gyre_message_t *message)
{
    const ompi_status_public_t *status = &message->super.req_status;
    if (status->_cancelled || (status->MPI_ERROR && status->MPI_ERROR != MPI_ERR_TRUNCATE))
        return false;
    if (!message->transit && gyre_message_describe(message, message->envelope.count) != MPI_SUCCESS) {
        ompi_mpi_abort(message->envelope.comm, MPI_ERR_NO_MEM);
        return false;
    }
    gyre_transit_t *transit = message->transit;
    if (transit->in_place)
        return false;
    bool is_token = read_token(message);
    if (is_token && !message->token.eager) {
        follow_token(message);
        return true;
    }
    size_t bytes = is_token ? fetch_eager(message) : status->_ucount;
    transit->call.reason = GYRE_REASON_STAGED_MESSAGE;
    transit->state = GYRE_TRANSIT_LANDED;
    if (!message->landing || !(transit->landed = accept_length(message, bytes)))
        return false;
    if (!gyre_layout_list(transit->call.buffer[GYRE_OUTPUT].first.layout))
        transit->error = MPI_ERR_NO_MEM;
    return transit->error != MPI_ERR_NO_MEM;
}

static void copy_landed(gyre_message_t *message, gyre_copy_list_t *due)
{
    gyre_transit_t *transit = message->transit;
    gyre_host_buffer_t landing = {.memory = message->landing, .slab = transit->host.slab};
    transit->copy =
        gyre_copy_with_host(&transit->call.buffer[GYRE_OUTPUT], transit->device, 0, transit->landed, &landing, 0, true);
    gyre_copy_queue(due, &transit->copy);
    transit->state = GYRE_TRANSIT_COPYING;
}

static bool deliver(gyre_message_t *message, gyre_copy_list_t *due)
{
    gyre_transit_t *transit = message->transit;
    gyre_status_t status = GYRE_PENDING;
    if (transit->state == GYRE_TRANSIT_RENDEZVOUS) {
        if ((status = gyre_receiver_advance(&transit->receiver, due)) != GYRE_FALLBACK)
            return status == GYRE_OK;
        begin_chunks(message);
    }
    if (transit->state == GYRE_TRANSIT_CHUNKS) {
        bool over = gyre_chunks_receive(&transit->chunks, due);
        transit->error = transit->error ? transit->error : transit->chunks.error;
        return over;
    }
    if (transit->state == GYRE_TRANSIT_REMOTE) {
        bool over = gyre_remote_advance(&transit->remote, due);
        transit->call.reason = transit->remote.in_place ? GYRE_REASON_NONE : GYRE_REASON_OTHER_NODE;
        transit->error = transit->error ? transit->error : transit->remote.error;
        return over;
    }
    if (transit->state == GYRE_TRANSIT_LANDED)
        copy_landed(message, due);
    if ((status = gyre_copy_test(&transit->copy)) > GYRE_PENDING)
        transit->error = MPI_ERR_OTHER;
    return status != GYRE_PENDING;
}

static bool advance(gyre_message_t *message, gyre_copy_list_t *due)
{
    bool is_new = !message->transit || message->transit->state == GYRE_TRANSIT_IN_PML;
    if (is_new && gyre_engine_is_proxy && message->envelope.form != GYRE_ENQUEUED)
        return false;
    if (is_new && !open_arrival(message))
        return true;
    gyre_transit_t *transit = message->transit;
    if (transit->device && !transit->ordered) {
        gyre_status_t status = gyre_memcpy_poll(transit->device);
        if (status == GYRE_PENDING)
            return false;
        transit->error = status == GYRE_OK ? transit->error : MPI_ERR_OTHER;
        transit->ordered = true;
    }
    if (!deliver(message, due))
        return false;
    gyre_buffer_t *buffer = &transit->call.buffer[GYRE_OUTPUT];
    buffer->bytes = transit->call.sig.bytes; /* for the record */
    if (transit->cell)
        atomic_store_explicit(&transit->cell->done, true, memory_order_release);
    return true;
}

/* An enqueued receive is for contiguous host memory, and its stream fetches the data. */
static bool leaves_in_slots(gyre_message_t *message)
{
    gyre_token_t *token = &message->token;
    void *landed = message->landing ? message->landing : message->envelope.buffer;
    memmove(token->wire, landed, GYRE_TOKEN_BYTES);
    if (!gyre_token_is_genuine(token) || !token->eager)
        return false;
    memset(landed, 0, sizeof token->secret);
    token->secret = 0;
    message->super.req_status._ucount = token->bytes;
    if (token->bytes > capacity_of(&message->envelope))
        message->super.req_status.MPI_ERROR = MPI_ERR_TRUNCATE;
    return message->left_in_slots = true;
}

static void take_status(gyre_message_t *message, const ompi_status_public_t *status)
{
    const gyre_envelope_t *envelope = &message->envelope;
    size_t bytes = status->_cancelled ? 0 : status->_ucount; /* pml/ucx leaves an earlier message's there */
    message->super.req_status = *status;
    if (!message->transit && bytes != GYRE_TOKEN_BYTES) {
        bool fits = bytes <= capacity_of(envelope) && gyre_type_is_dense(envelope->type, envelope->count);
        if (message->landing && fits && bytes)
            memcpy((void *)((uintptr_t)envelope->buffer + (uintptr_t)envelope->type->super.true_lb), message->landing,
                   bytes);
        if (!message->landing || fits) {
            gyre_message_complete(message);
            return;
        }
    }
    if (envelope->form == GYRE_ENQUEUED && bytes == GYRE_TOKEN_BYTES && leaves_in_slots(message)) {
        gyre_message_complete(message);
        return;
    }
    message->advance = advance;
    gyre_engine_add(message);
}

static void arrived(gyre_message_t *message)
{
    take_status(message, &message->inner->req_status);
}

void gyre_receive_resume(gyre_message_t *message, const ompi_status_public_t *status)
{
    gyre_message_activate(message);
    take_status(message, status);
}

/* A count beyond the allocation is harmless for as long as the messages are shorter. */
static size_t count_within_allocation(const gyre_envelope_t *envelope)
{
    uint64_t address = (uintptr_t)envelope->buffer + (uint64_t)envelope->type->super.true_lb;
    if (envelope->seen.kind == GYRE_MEMORY_HOST)
        return envelope->count;
    return gyre_max(gyre_pointer_room(&envelope->seen, address, capacity_of(envelope)) / envelope->type->super.size, 1);
}

/* mtl/ofi does not unpack a matched probe's message into a type with gaps, and the probe may have been gyre's own. The
 * message has left the PML, so there is no way back from a failure. */
static void land_on_host(gyre_message_t *message)
{
    if (gyre_message_describe(message, message->envelope.count) != MPI_SUCCESS ||
        !gyre_landing_take(&message->transit->host, NULL, capacity_of(&message->envelope)))
        ompi_mpi_abort(message->envelope.comm, MPI_ERR_NO_MEM);
    else
        message->landing = message->transit->host.memory;
}

/* Sets the landing, and returns its length in *bytes. */
static int prepare(gyre_message_t *message, size_t *bytes)
{
    const gyre_envelope_t *envelope = &message->envelope;
    int error = MPI_SUCCESS;
    if (!gyre_look_at(envelope->buffer, envelope->count, envelope->type, &message->envelope.seen) &&
        (error = gyre_message_describe(message, count_within_allocation(envelope))))
        return error;
    gyre_transit_t *transit = message->transit;
    *bytes = GYRE_TOKEN_BYTES;
    if (!(message->on_device = transit && transit->device)) {
        free(transit);
        message->transit = NULL;
        message->landing = capacity_of(envelope) < GYRE_TOKEN_BYTES ? &message->token : NULL;
        return MPI_SUCCESS;
    }
    const gyre_buffer_t *buffer = &transit->call.buffer[GYRE_OUTPUT];
    transit->in_place = envelope->peer != MPI_ANY_SOURCE && buffer->bytes == capacity_of(envelope) &&
                        gyre_pml_keeps(gyre_endpoint_of(envelope->comm, envelope->peer), buffer, envelope->buffer);
    if (transit->in_place) {
        transit->call.reason = GYRE_REASON_OTHER_NODE;
        return gyre_await_memcpy(transit->device);
    }
    gyre_status_t status = gyre_memcpy_poll(transit->device);
    transit->ordered = status == GYRE_OK;
    *bytes = gyre_max(capacity_of(envelope), GYRE_TOKEN_BYTES);
    if (!gyre_landing_take(&transit->host, transit->device, *bytes))
        return MPI_ERR_NO_MEM;
    message->landing = transit->host.memory;
    return status > GYRE_PENDING ? MPI_ERR_OTHER : MPI_SUCCESS;
}

/* A message of a token's length that a probe has read. */
static void take_stashed(gyre_message_t *message, gyre_stashed_t *stashed)
{
    if (!message->landing)
        message->landing = &message->token;
    if (message->transit)
        message->transit->in_place = false;
    memcpy(message->landing, &stashed->token, GYRE_TOKEN_BYTES);
    take_status(message, &stashed->status);
}

int gyre_receive_start(gyre_message_t *message, ompi_message_t **handle)
{
    const gyre_envelope_t *envelope = &message->envelope;
    size_t count = 0;
    gyre_message_activate(message);
    int error = prepare(message, &count);
    if (error)
        return gyre_message_abandon(message, error);

    bool locked = !handle && gyre_stash_lock();
    gyre_stashed_t *stashed = !handle ? gyre_stash_take(envelope->comm, envelope->peer, envelope->tag)
                              : gyre_handle_is_stashed(*handle) ? gyre_stash_redeem(handle)
                                                                : NULL;
    if (stashed)
        handle = stashed->handle ? &stashed->handle : NULL;
    if (handle && !message->landing && !gyre_type_is_dense(envelope->type, envelope->count) && gyre_pml_is("cm")) {
        land_on_host(message);
        count = capacity_of(envelope);
    }
    void *buffer = message->landing ? message->landing : envelope->buffer;
    ompi_datatype_t *type = message->landing ? gyre_landing_type : envelope->type;
    count = message->landing ? count : envelope->count;
    if (handle)
        error = gyre_pml.pml_imrecv(buffer, count, type, handle, &message->inner);
    else if (!stashed)
        error = gyre_pml.pml_irecv(buffer, count, type, envelope->peer, envelope->tag, envelope->comm, &message->inner);
    gyre_stash_unlock(locked);

    if (error)
        error = gyre_message_abandon(message, error);
    else if (handle || !stashed)
        gyre_engine_await(message, arrived);
    else
        take_stashed(message, stashed);
    if (stashed)
        gyre_stashed_free(stashed);
    return error;
}
