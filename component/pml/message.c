/* The life of a message's request. */
#include "component/pml/message.h"

#include "base/lock.h"
#include "base/log.h"
#include "component/insight/record.h"
#include "component/pml/landing.h"

#include "ompi/errhandler/errcode.h"

/* The list's own locking is inline, and would need the compiler flags of Open MPI's build for its 16-byte atomics. */
static opal_free_list_t pool;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;

static inline gyre_message_t *take_from_pool(void)
{
    if (!opal_using_threads())
        return (gyre_message_t *)opal_free_list_get_st(&pool);
    GYRE_LOCK(&pool_lock);
    return (gyre_message_t *)opal_free_list_get_st(&pool);
}

static inline void return_to_pool(gyre_message_t *message)
{
    if (!opal_using_threads()) {
        opal_free_list_return_st(&pool, &message->super.super);
        return;
    }
    GYRE_LOCK(&pool_lock);
    opal_free_list_return_st(&pool, &message->super.super);
}

/* A locked instruction would show in the time of a message between host buffers. */
static inline int add_references(gyre_message_t *message, int more)
{
    if (opal_using_threads())
        return atomic_fetch_add(&message->references, more) + more;
    int references = message->references + more;
    atomic_store_explicit(&message->references, references, memory_order_relaxed);
    return references;
}

static void release(gyre_message_t *message)
{
    if (add_references(message, -1) > 0)
        return;
    if (message->inner)
        ompi_request_free(&message->inner);
    OMPI_DATATYPE_RELEASE(message->envelope.type);
    OBJ_RELEASE(message->envelope.comm);
    OMPI_REQUEST_FINI(&message->super);
    return_to_pool(message);
}

static int free_request(ompi_request_t **request)
{
    gyre_message_t *message = (gyre_message_t *)*request;
    *request = MPI_REQUEST_NULL;
    release(message);
    return OMPI_SUCCESS;
}

/* As in Open MPI, a send cannot be cancelled. */
static int cancel_request(ompi_request_t *request, int complete)
{
    (void)complete;
    gyre_message_t *message = (gyre_message_t *)request;
    return message->match != GYRE_MESSAGE_MATCHED ? ompi_request_cancel(message->inner) : OMPI_SUCCESS;
}

static void construct(gyre_message_t *message)
{
    message->super.req_type = OMPI_REQUEST_PML;
    message->super.req_free = free_request;
    message->super.req_cancel = cancel_request;
    message->transit = NULL;
    message->unconfirmed = false;
}

static OBJ_CLASS_INSTANCE(gyre_message_t, ompi_request_t, construct, NULL);

void gyre_messages_open(void)
{
    OBJ_CONSTRUCT(&pool, opal_free_list_t);
    opal_free_list_init(&pool, sizeof(gyre_message_t), 64, OBJ_CLASS(gyre_message_t), 0, 0, 0, -1, 16, NULL, 0, NULL,
                        NULL, NULL);
}

void gyre_messages_close(void)
{
    OBJ_DESTRUCT(&pool);
}

gyre_message_t *gyre_message_new(const gyre_envelope_t *envelope, ompi_request_start_fn_t start)
{
    gyre_message_t *message = take_from_pool();
    if (!message)
        return NULL;
    OMPI_REQUEST_INIT(&message->super, envelope->form == GYRE_PERSISTENT);
    message->super.req_start = start;
    message->super.req_status.MPI_ERROR = MPI_SUCCESS;
    message->super.req_mpi_object.comm = envelope->comm;
    message->envelope = *envelope;
    atomic_store_explicit(&message->references, 1, memory_order_relaxed);
    atomic_store_explicit(&message->match, GYRE_MESSAGE_MATCHED, memory_order_relaxed);
    message->inner = NULL;
    message->on_device = false;
    OMPI_DATATYPE_RETAIN(envelope->type);
    OBJ_RETAIN(envelope->comm);
    return message;
}

gyre_message_t *gyre_message_of(ompi_request_t *request)
{
    return request && request->req_free == free_request ? (gyre_message_t *)request : NULL;
}

void gyre_message_activate(gyre_message_t *message)
{
    add_references(message, 1);
    if (message->inner)
        ompi_request_free(&message->inner);
    message->inner = NULL;
    message->landing = NULL;
    message->left_in_slots = false;
    message->super.req_status = ompi_status_empty;
    message->super.req_complete = REQUEST_PENDING;
    message->super.req_state = OMPI_REQUEST_ACTIVE;
}

int gyre_message_describe(gyre_message_t *message, size_t count)
{
    const gyre_envelope_t *envelope = &message->envelope;
    gyre_transit_t *transit = message->transit = calloc(1, sizeof *transit);
    if (!transit)
        return MPI_ERR_NO_MEM;
    transit->began = gyre_record_begin();
    int error = gyre_describe_buffer(&transit->call, &transit->device, envelope->sends ? GYRE_SEND : GYRE_RECV,
                                     envelope->form, envelope->sends ? GYRE_INPUT : GYRE_OUTPUT, envelope->buffer,
                                     count, envelope->type, &envelope->seen);
    message->envelope.seen.kind = GYRE_MEMORY_HOST;
    if (gyre_profiled && transit->device && !gyre_is_part_of_collective(envelope)) {
        gyre_mpi_comm_t mpi = {.comm = envelope->comm};
        transit->range = gyre_record_enter(&mpi, &transit->call);
    }
    return error;
}

static void end_transit(gyre_message_t *message, bool succeeded)
{
    gyre_transit_t *transit = message->transit;
    const gyre_call_t *call = &transit->call;
    bool recorded = transit->device && !gyre_is_part_of_collective(&message->envelope);
    message->path = transit->in_place ? GYRE_PATH_PASSED : call->reason ? GYRE_PATH_STAGED : GYRE_PATH_NATIVE;
    message->reason = call->reason;
    message->detour = call->detour;
    if (recorded && succeeded)
        gyre_record_single(message->envelope.comm, call, message->path, transit->began);
    if (recorded && gyre_profiled)
        gyre_record_leave(call, transit->range);
    if (message->envelope.sends)
        gyre_host_buffer_give_back(&transit->host);
    else
        gyre_landing_give_back(&transit->host, !succeeded || transit->landed > GYRE_CHUNK_BYTES);
    free(transit);
    message->transit = NULL;
}

void gyre_message_complete(gyre_message_t *message)
{
    ompi_status_public_t *status = &message->super.req_status;
    if (message->transit) {
        status->MPI_ERROR = message->transit->error ? message->transit->error : status->MPI_ERROR;
        end_transit(message, status->MPI_ERROR == MPI_SUCCESS && !status->_cancelled);
    }
    if (status->MPI_ERROR && message->references == 1 && !gyre_is_part_of_collective(&message->envelope)) {
        gyre_warn("a freed request has failed with %s, so the job ends", ompi_mpi_errnum_get_string(status->MPI_ERROR));
        ompi_mpi_abort(message->envelope.comm, status->MPI_ERROR);
    }
    ompi_request_complete(&message->super, true);
    release(message);
}

int gyre_message_abandon(gyre_message_t *message, int error)
{
    if (message->transit)
        end_transit(message, false);
    message->super.req_status.MPI_ERROR = error > 0 ? error : MPI_ERR_OTHER;
    gyre_message_complete(message);
    return message->super.req_persistent ? MPI_SUCCESS : error;
}
