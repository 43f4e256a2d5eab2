/* The PML's entry points. Negative tags are Open MPI's and gyre's own, and go straight on, as does whatever can have
 * nothing to do with device memory. */
#include "component/pml/layer.h"

#include "base/settings.h"
#include "component/common/wait.h"
#include "component/pml/engine.h"
#include "component/pml/landing.h"
#include "component/pml/receive.h"
#include "component/pml/send.h"
#include "component/pml/wait.h"
#include "kernels/driver.h"
#include "p2p/launcher.h"

static bool wanted, installed;

static int start(gyre_message_t *message, ompi_message_t **handle)
{
    int error = message->envelope.sends ? gyre_send_start(message) : gyre_receive_start(message, handle);
    if (message->on_device)
        gyre_wait_take_over();
    return error;
}

static int restart(size_t count, ompi_request_t **requests)
{
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < count && !error; i++)
        error = start((gyre_message_t *)requests[i], NULL);
    return error;
}

static int make_request(const gyre_envelope_t *envelope, ompi_message_t **handle, ompi_request_t **request)
{
    gyre_message_t *message = gyre_message_new(envelope, restart);
    if (!message)
        return OMPI_ERR_OUT_OF_RESOURCE;
    *request = &message->super;
    int error = envelope->form == GYRE_PERSISTENT ? MPI_SUCCESS : start(message, handle);
    if (error)
        ompi_request_free(request);
    return error;
}

/* Open MPI's wait leaves a request that has failed to its caller. */
static int finish(ompi_request_t *request, ompi_status_public_t *status)
{
    int error = gyre_ompi_wait(&request, status);
    if (error)
        ompi_request_free(&request);
    return error;
}

static int run(const gyre_envelope_t *envelope, ompi_message_t **handle, ompi_status_public_t *status)
{
    ompi_request_t *request = NULL;
    int error = make_request(envelope, handle, &request);
    return error ? error : finish(request, status);
}

static inline bool is_plain_send(const void *buffer, size_t count, const ompi_datatype_t *type, int tag,
                                 mca_pml_base_send_mode_t mode, gyre_memory_t *seen)
{
    return tag < 0 || (gyre_look_at(buffer, count, type, seen) && !gyre_send_looks_like_token(count, type, mode));
}

int gyre_layer_post(const gyre_envelope_t *envelope, ompi_request_t **request)
{
    if (envelope->sends && (!installed || gyre_is_surely_on_host(envelope->buffer, envelope->count, envelope->type)))
        return MCA_PML_CALL(isend(envelope->buffer, envelope->count, envelope->type, envelope->peer, envelope->tag,
                                  envelope->mode, envelope->comm, request));
    if (!installed)
        return MCA_PML_CALL(irecv(envelope->buffer, envelope->count, envelope->type, envelope->peer, envelope->tag,
                                  envelope->comm, request));
    int error = make_request(envelope, NULL, request);
    if (!error && gyre_message_of(*request)->on_device)
        gyre_engine_hold_for(gyre_message_of(*request));
    return error;
}

#define SEND_PARAMETERS                                                                                                \
    const void *buffer, size_t count, ompi_datatype_t *type, int peer, int tag, mca_pml_base_send_mode_t mode,         \
        ompi_communicator_t *comm
#define SEND(form, ...)                                                                                                \
    (&(gyre_envelope_t){(void *)buffer, count, type, peer, tag, comm, mode, form, true, __VA_ARGS__})

static int send_now(SEND_PARAMETERS)
{
    gyre_memory_t seen;
    return is_plain_send(buffer, count, type, tag, mode, &seen)
               ? gyre_pml.pml_send(buffer, count, type, peer, tag, mode, comm)
               : run(SEND(GYRE_BLOCKING, seen), NULL, MPI_STATUS_IGNORE);
}

static int isend(SEND_PARAMETERS, ompi_request_t **request)
{
    gyre_memory_t seen;
    return is_plain_send(buffer, count, type, tag, mode, &seen)
               ? gyre_pml.pml_isend(buffer, count, type, peer, tag, mode, comm, request)
               : make_request(SEND(GYRE_NONBLOCKING, seen), NULL, request);
}

/* At its second start, ob1 sends wrong bytes for a long buffered send, and cm for any. Each of gyre's is a new send. */
static int isend_init(SEND_PARAMETERS, ompi_request_t **request)
{
    gyre_memory_t seen;
    return mode != MCA_PML_BASE_SEND_BUFFERED && is_plain_send(buffer, count, type, tag, mode, &seen)
               ? gyre_pml.pml_isend_init(buffer, count, type, peer, tag, mode, comm, request)
               : make_request(SEND(GYRE_PERSISTENT, {0}), NULL, request);
}

#define RECEIVE_PARAMETERS                                                                                             \
    void *buffer, size_t count, ompi_datatype_t *type, int peer, int tag, ompi_communicator_t *comm
#define RECEIVE(form)                                                                                                  \
    (&(gyre_envelope_t){buffer, count, type, peer, tag, comm, MCA_PML_BASE_SEND_STANDARD, form, false, {0}})

/* On host memory, with no stashed message to look at now or, since no other thread probes, before it is posted. */
static inline bool can_be_posted_as_it_is(const void *buffer, size_t count, const ompi_datatype_t *type)
{
    return !opal_using_threads() && !atomic_load_explicit(&gyre_stash_count, memory_order_relaxed) &&
           gyre_is_surely_on_host(buffer, count, type);
}

/* A token that does not fit is an error. Its sender must be released only if the job goes on after that. */
static inline bool may_lose_token(size_t count, const ompi_datatype_t *type, const ompi_communicator_t *comm)
{
    return count * type->super.size < GYRE_TOKEN_BYTES && comm->error_handler == MPI_ERRORS_ARE_FATAL;
}

static int irecv(RECEIVE_PARAMETERS, ompi_request_t **request)
{
    return tag < MPI_ANY_TAG || (may_lose_token(count, type, comm) && can_be_posted_as_it_is(buffer, count, type))
               ? gyre_pml.pml_irecv(buffer, count, type, peer, tag, comm, request)
               : make_request(RECEIVE(GYRE_NONBLOCKING), NULL, request);
}

static int irecv_init(RECEIVE_PARAMETERS, ompi_request_t **request)
{
    return tag < MPI_ANY_TAG ? gyre_pml.pml_irecv_init(buffer, count, type, peer, tag, comm, request)
                             : make_request(RECEIVE(GYRE_PERSISTENT), NULL, request);
}

static int receive_now(RECEIVE_PARAMETERS, ompi_status_public_t *status)
{
    if (tag < MPI_ANY_TAG)
        return gyre_pml.pml_recv(buffer, count, type, peer, tag, comm, status);
    bool holds_token = count * type->super.size >= GYRE_TOKEN_BYTES;
    if ((!holds_token && !may_lose_token(count, type, comm)) || !can_be_posted_as_it_is(buffer, count, type))
        return run(RECEIVE(GYRE_BLOCKING), NULL, status);
    ompi_status_public_t own, *found = status ? status : &own;
    int error = gyre_pml.pml_recv(buffer, count, type, peer, tag, comm, holds_token ? found : status);
    if (error || !holds_token || found->_ucount != GYRE_TOKEN_BYTES)
        return error;
    gyre_message_t *message = gyre_message_new(RECEIVE(GYRE_BLOCKING), restart);
    if (!message)
        return OMPI_ERR_OUT_OF_RESOURCE;
    gyre_receive_resume(message, &(ompi_status_public_t){.MPI_SOURCE = found->MPI_SOURCE,
                                                         .MPI_TAG = found->MPI_TAG,
                                                         ._ucount = GYRE_TOKEN_BYTES});
    return finish(&message->super, status);
}

static int imrecv(void *buffer, size_t count, ompi_datatype_t *type, ompi_message_t **handle, ompi_request_t **request)
{
    if (!gyre_handle_is_stashed(*handle) && gyre_is_surely_on_host(buffer, count, type))
        return gyre_pml.pml_imrecv(buffer, count, type, handle, request);
    ompi_communicator_t *comm = (*handle)->comm;
    int peer = (*handle)->peer, tag = MPI_ANY_TAG;
    return make_request(RECEIVE(GYRE_NONBLOCKING), handle, request);
}

static int mrecv(void *buffer, size_t count, ompi_datatype_t *type, ompi_message_t **handle,
                 ompi_status_public_t *status)
{
    if (!gyre_handle_is_stashed(*handle) && gyre_is_surely_on_host(buffer, count, type))
        return gyre_pml.pml_mrecv(buffer, count, type, handle, status);
    ompi_communicator_t *comm = (*handle)->comm;
    int peer = (*handle)->peer, tag = MPI_ANY_TAG;
    return run(RECEIVE(GYRE_BLOCKING), handle, status);
}

static int improbe(int peer, int tag, ompi_communicator_t *comm, int *found, ompi_message_t **handle,
                   ompi_status_public_t *status)
{
    ompi_status_public_t own;
    return tag < MPI_ANY_TAG ? gyre_pml.pml_improbe(peer, tag, comm, found, handle, status)
                             : gyre_stash_probe(peer, tag, comm, found, handle, status ? status : &own);
}

static int iprobe(int peer, int tag, ompi_communicator_t *comm, int *found, ompi_status_public_t *status)
{
    return tag < MPI_ANY_TAG ? gyre_pml.pml_iprobe(peer, tag, comm, found, status)
                             : improbe(peer, tag, comm, found, NULL, status);
}

/* Where the PML can wait by itself, it does. */
static int mprobe(int peer, int tag, ompi_communicator_t *comm, ompi_message_t **handle, ompi_status_public_t *status)
{
    ompi_status_public_t own;
    int found = 0, error = OMPI_SUCCESS;
    status = status ? status : &own;
    if (tag < MPI_ANY_TAG || (!opal_using_threads() && !gyre_stash_count)) {
        error =
            handle ? gyre_pml.pml_mprobe(peer, tag, comm, handle, status) : gyre_pml.pml_probe(peer, tag, comm, status);
        if (error || tag < MPI_ANY_TAG || status->_ucount != GYRE_TOKEN_BYTES)
            return error;
        if (handle)
            return gyre_stash_adopt(comm, handle, status);
    }
    for (gyre_wait_t wait = {0}; !(error = gyre_stash_probe(peer, tag, comm, &found, handle, status)) && !found;)
        gyre_progress_wait(&wait);
    return error;
}

static int probe(int peer, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return mprobe(peer, tag, comm, NULL, status);
}

/* Open MPI's own components start their requests through the table. */
static int start_any(size_t count, ompi_request_t **requests)
{
    int error = OMPI_SUCCESS;
    for (size_t i = 0; i < count && !error; i++)
        error = gyre_message_of(requests[i]) ? restart(1, &requests[i]) : gyre_pml.pml_start(1, &requests[i]);
    return error;
}

/* X(entry of the PML's table, function) */
/* clang-format off */
#define ENTRIES(X) \
    X(send, send_now) X(isend, isend) X(isend_init, isend_init) \
    X(recv, receive_now) X(irecv, irecv) X(irecv_init, irecv_init) X(mrecv, mrecv) X(imrecv, imrecv) \
    X(probe, probe) X(iprobe, iprobe) X(mprobe, mprobe) X(improbe, improbe) X(start, start_any)
/* clang-format on */

const gyre_contact_t *gyre_layer_open(void)
{
    wanted =
        gyre_settings.priority >= 0 && gyre_settings.messages && gyre_ompi_pml_can_be_wrapped() && gyre_driver_open();
    return wanted ? gyre_tokens_open() : NULL;
}

void gyre_layer_install(void)
{
    if (!wanted || installed)
        return;
    installed = true;
    gyre_pml = mca_pml;
#define TAKE(entry, function) mca_pml.pml_##entry = function;
    ENTRIES(TAKE)
    gyre_wait_open();
    gyre_messages_open();
    gyre_landings_open();
    gyre_engine_start();
}

bool gyre_layer_is_installed(void)
{
    return installed;
}

void gyre_layer_close(void)
{
    if (!installed)
        return;
    installed = false;
#define GIVE_BACK(entry, function)                                                                                     \
    mca_pml.pml_##entry = mca_pml.pml_##entry == (function) ? gyre_pml.pml_##entry : mca_pml.pml_##entry;
    ENTRIES(GIVE_BACK)
    gyre_wait_give_back();
    gyre_engine_stop();
    gyre_remote_close();
    gyre_messages_close();
    gyre_landings_close();
    gyre_tokens_close();
    gyre_cells_finalize();
    gyre_launcher_finalize();
    gyre_reach_finalize();
}
