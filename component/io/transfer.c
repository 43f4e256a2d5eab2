/* Stage a file's data in host memory, and follow nonblocking calls to their end. */
#include "component/io/transfer.h"

#include "base/lock.h"
#include "base/log.h"
#include "component/common/compact.h"
#include "component/common/wait.h"
#include "component/insight/record.h"

#include <pthread.h>
#include <stdatomic.h>

struct gyre_file_transfer {
    ompi_request_t super;
    ompi_request_t *inner;
    LIST_ENTRY(gyre_file_transfer) link;
    bool ending; /* some thread has seen `inner` complete */
    ompi_datatype_t *type, *compact;
    gyre_call_t call;
    gyre_device_t *device;
    gyre_host_buffer_t host;
    uint64_t began;
};

static OBJ_CLASS_INSTANCE(gyre_file_transfer_t, ompi_request_t, NULL, NULL);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gyre_file_transfer) followed;
static atomic_int followed_count;
static bool is_polled;

/* The blocking call that this thread is in. */
static _Thread_local struct {
    const gyre_file_transfer_t *transfer;
    gyre_wait_t wait;
} watched;

static void start_polling(void);

static int copy(gyre_file_transfer_t *transfer, bool inward)
{
    const gyre_call_t *call = &transfer->call;
    const gyre_buffer_t *buffer = &call->buffer[call->sig.collective == GYRE_FILE_READ ? GYRE_OUTPUT : GYRE_INPUT];
    int error = gyre_buffer_copy(buffer, transfer->device, buffer->bytes, &transfer->host, inward);
    if (error)
        gyre_buffer_complain(call, error);
    return error;
}

/* A read starts from the buffer's content too. The count cannot say how much it has left alone: collective reads
 * count what lies past the end of the file. */
int gyre_transfer_begin(gyre_file_transfer_t **transfer, ompi_file_t *file, gyre_collective_t kind, gyre_form_t form,
                        gyre_file_data_t *data)
{
    *transfer = NULL;
    if (gyre_is_surely_on_host(data->buffer, (size_t)data->count, data->type))
        return MPI_SUCCESS;
    uint64_t began = gyre_record_begin();
    gyre_call_t call;
    gyre_device_t *device = NULL;
    int error = gyre_describe_buffer(&call, &device, kind, form, kind == GYRE_FILE_READ ? GYRE_OUTPUT : GYRE_INPUT,
                                     data->buffer, (size_t)data->count, data->type, NULL);
    if (!error && !device)
        return MPI_SUCCESS;
    gyre_file_transfer_t *made = error ? NULL : OBJ_NEW(gyre_file_transfer_t);
    if (made) {
        made->super.req_mpi_object.file = file;
        made->type = data->type;
        OMPI_DATATYPE_RETAIN(made->type);
        made->compact = gyre_datatype_compact(made->type);
        made->call = call;
        made->call.reason = GYRE_REASON_FOR_HOST;
        made->device = device;
        made->began = began;
        error = gyre_host_buffer_take(&made->host, device, call.sig.bytes) && made->compact ? copy(made, false)
                                                                                            : MPI_ERR_NO_MEM;
    }
    if (!made || error) {
        static char nothing;
        *data = (gyre_file_data_t){&nothing, 0, MPI_BYTE};
        return gyre_transfer_end(made, error ? error : MPI_ERR_NO_MEM);
    }
    *data = (gyre_file_data_t){made->host.memory, data->count, made->compact};
    *transfer = made;
    if (form == GYRE_BLOCKING) {
        start_polling();
        watched.transfer = made;
        watched.wait = (gyre_wait_t){0};
    }
    return MPI_SUCCESS;
}

void *gyre_transfer_memory(const gyre_file_transfer_t *transfer)
{
    return transfer->host.memory;
}

static int conclude(gyre_file_transfer_t *transfer, int error)
{
    if (!error && transfer->call.sig.collective == GYRE_FILE_READ)
        error = copy(transfer, true);
    if (!error)
        gyre_record_single(transfer->super.req_mpi_object.file->f_comm, &transfer->call, GYRE_PATH_STAGED,
                           transfer->began);
    gyre_host_buffer_give_back(&transfer->host);
    if (transfer->compact)
        OMPI_DATATYPE_RELEASE(transfer->compact);
    OMPI_DATATYPE_RELEASE(transfer->type);
    return error;
}

int gyre_transfer_end(gyre_file_transfer_t *transfer, int error)
{
    if (transfer) {
        watched.transfer = NULL;
        error = conclude(transfer, error);
        OBJ_RELEASE(transfer);
    }
    return error;
}

static gyre_file_transfer_t *claim_complete(void)
{
    GYRE_LOCK(&lock);
    gyre_file_transfer_t *transfer = NULL;
    LIST_FOREACH (transfer, &followed, link)
        if (!transfer->ending && REQUEST_COMPLETE(transfer->inner)) {
            transfer->ending = true;
            break;
        }
    return transfer;
}

static void forget(gyre_file_transfer_t *transfer)
{
    GYRE_LOCK(&lock);
    LIST_REMOVE(transfer, link);
    followed_count--;
}

static void watch(const gyre_file_transfer_t *transfer)
{
    const ompi_file_t *file = transfer->super.req_mpi_object.file;
    char name[GYRE_CALL_NAME_BYTES];
    gyre_delay_t delay;
    if (!gyre_wait_is_overdue(&watched.wait, &delay))
        return;
    gyre_warn("%s of %s has waited %.0f s for the file system, or for other ranks to join it%s",
              gyre_call_name(&transfer->call.sig, name), file->f_filename, delay.seconds, delay.consequence);
    watched.transfer = delay.ends_job ? NULL : transfer; /* ending it may run the progress engine */
    gyre_delay_conclude(&delay, file->f_comm);
}

/* Only the wait gets ROMIO's status, and makes ompio convert what it has read. */
static int poll_transfers(void)
{
    int ended = 0;
    if (watched.transfer)
        watch(watched.transfer);
    for (gyre_file_transfer_t *transfer; followed_count && (transfer = claim_complete()); ended++) {
        int error = gyre_ompi_wait(&transfer->inner, &transfer->super.req_status);
        if (transfer->inner != MPI_REQUEST_NULL)
            ompi_request_free(&transfer->inner);
        transfer->super.req_status.MPI_ERROR = conclude(transfer, error);
        forget(transfer);
        ompi_request_complete(&transfer->super, true);
        OBJ_RELEASE(transfer);
    }
    return ended;
}

static void start_polling(void)
{
    GYRE_LOCK(&lock);
    if (!is_polled)
        opal_progress_register(poll_transfers);
    is_polled = true;
}

static int free_request(ompi_request_t **request)
{
    OMPI_REQUEST_FINI(*request);
    OBJ_RELEASE(*request);
    *request = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

/* The program and the list each hold a reference. */
int gyre_transfer_follow(gyre_file_transfer_t *transfer, int error, ompi_request_t **request)
{
    if (!transfer || error)
        return gyre_transfer_end(transfer, error);
    OMPI_REQUEST_INIT(&transfer->super, false);
    transfer->super.req_type = OMPI_REQUEST_IO;
    transfer->super.req_state = OMPI_REQUEST_ACTIVE;
    transfer->super.req_status = ompi_status_empty;
    transfer->super.req_free = free_request;
    transfer->inner = *request;
    transfer->ending = false;
    OBJ_RETAIN(transfer);
    *request = &transfer->super;
    start_polling();
    GYRE_LOCK(&lock);
    LIST_INSERT_HEAD(&followed, transfer, link);
    followed_count++;
    return MPI_SUCCESS;
}

static bool is_in_use(const ompi_file_t *file)
{
    GYRE_LOCK(&lock);
    const gyre_file_transfer_t *transfer = NULL;
    LIST_FOREACH (transfer, &followed, link)
        if (transfer->super.req_mpi_object.file == file)
            return true;
    return false;
}

void gyre_transfers_drain(const ompi_file_t *file)
{
    while (is_in_use(file))
        opal_progress();
}

void gyre_transfers_stop(void)
{
    if (is_polled)
        opal_progress_unregister(poll_transfers);
    is_polled = false;
}
