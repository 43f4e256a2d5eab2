/* Check the arguments of enqueued calls, and give errors to their handlers. */
#include "component/stream/entry.h"

#include "base/log.h"
#include "component/coll/args/describe.h"
#include "component/stream/collective.h"
#include "component/stream/handles.h"
#include "component/stream/message.h"

#include "component/api/table.h"

static bool is_comm(MPI_Comm comm)
{
    return !ompi_comm_invalid(comm);
}

static int report(int error, MPI_Comm comm, const char *name)
{
    if (error == MPI_SUCCESS)
        return error;
    if (is_comm(comm) || ompi_mpi_state == OMPI_MPI_STATE_INIT_COMPLETED)
        return OMPI_ERRHANDLER_INVOKE(is_comm(comm) ? comm : MPI_COMM_WORLD, error, name);
    return ompi_errhandler_invoke(NULL, NULL, -1, error, name);
}

static int find(MPI_Comm comm, gyre_stream_comm_t **found)
{
    if (is_comm(comm) && (*found = gyre_stream_comm_of(comm)))
        return MPI_SUCCESS;
    gyre_warn("enqueued calls need a communicator that MPIX_Stream_comm_create has made with a CUDA stream");
    return MPI_ERR_COMM;
}

static int check_block(const void *buffer, int count, MPI_Datatype type)
{
    if (!type || type == MPI_DATATYPE_NULL || !ompi_datatype_is_committed(type))
        return MPI_ERR_TYPE;
    if (count < 0)
        return MPI_ERR_COUNT;
    bool is_null = !buffer && count && type->super.size && type->super.true_lb == 0;
    return is_null || buffer == MPI_IN_PLACE ? MPI_ERR_BUFFER : MPI_SUCCESS;
}

static int check_side(const gyre_side_t *side, const gyre_arguments_t *arguments)
{
    if (!gyre_traits[arguments->collective].varies)
        return check_block(side->buffer, side->count, side->type);
    int error = side->counts && side->displacements ? MPI_SUCCESS : MPI_ERR_ARG;
    for (int rank = 0; rank < ompi_comm_size(arguments->comm) && !error; rank++)
        error = check_block(side->buffer, side->counts[rank], side->type);
    return error;
}

static int check_reduction(const gyre_arguments_t *arguments)
{
    const gyre_side_t *side = &arguments->receive;
    bool receives = arguments->collective != GYRE_REDUCE || arguments->root == ompi_comm_rank(arguments->comm);
    int error = receives ? check_side(side, arguments) : MPI_SUCCESS;
    if (!error && (!receives || arguments->send.buffer != MPI_IN_PLACE))
        error = check_block(arguments->send.buffer, side->count, side->type);
    if (error)
        return error;
    if (receives && side->count && side->buffer && arguments->send.buffer == side->buffer)
        return MPI_ERR_BUFFER;
    char *why = NULL;
    MPI_Op op = arguments->op;
    bool valid = op && op != MPI_OP_NULL && op != MPI_REPLACE && op != MPI_NO_OP &&
                 ompi_op_is_valid(op, side->type, &why, "an enqueued call");
    free(why);
    return valid ? MPI_SUCCESS : MPI_ERR_OP;
}

static int check_collective(const gyre_arguments_t *arguments)
{
    if (arguments->root < 0 || arguments->root >= ompi_comm_size(arguments->comm))
        return MPI_ERR_ROOT;
    if (gyre_traits[arguments->collective].reduces)
        return check_reduction(arguments);
    int error = check_side(&arguments->receive, arguments);
    bool one_side = arguments->collective == GYRE_BCAST || arguments->send.buffer == MPI_IN_PLACE;
    return error || one_side ? error : check_side(&arguments->send, arguments);
}

static int collective(gyre_collective_t which, gyre_arguments_t arguments)
{
    gyre_stream_comm_t *comm = NULL;
    arguments.collective = which;
    int error = find(arguments.comm, &comm);
    if (!error && !(error = check_collective(&arguments)))
        error = gyre_enqueue_collective(comm, &arguments);
    if (!error)
        return error;
    char name[GYRE_CALL_NAME_BYTES];
    return report(error, arguments.comm,
                  gyre_call_name(&(gyre_signature_t){.collective = which, .form = GYRE_ENQUEUED}, name));
}

#define REDUCTION                                                                                                      \
    .send.buffer = (void *)send, .receive = {.buffer = receive, .count = count, .type = type}, .op = op, .comm = comm
#define BLOCK(side) .side = {.buffer = (void *)(side), .count = side##_count, .type = side##_type}
#define VECTOR(side)                                                                                                   \
    .side = {.buffer = (void *)(side), .counts = side##_counts, .displacements = side##_places, .type = side##_type}

static int Allreduce_enqueue(GYRE_API_REDUCTION, MPI_Comm comm)
{
    return collective(GYRE_ALLREDUCE, (gyre_arguments_t){REDUCTION});
}

static int Reduce_scatter_block_enqueue(GYRE_API_REDUCTION, MPI_Comm comm)
{
    return collective(GYRE_REDUCE_SCATTER_BLOCK, (gyre_arguments_t){REDUCTION});
}

static int Reduce_enqueue(GYRE_API_REDUCTION, int root, MPI_Comm comm)
{
    return collective(GYRE_REDUCE, (gyre_arguments_t){REDUCTION, .root = root});
}

static int Bcast_enqueue(GYRE_API_BLOCK(, receive), int root, MPI_Comm comm)
{
    return collective(GYRE_BCAST, (gyre_arguments_t){BLOCK(receive), .root = root, .comm = comm});
}

static int Allgather_enqueue(GYRE_API_BLOCK(const, send), GYRE_API_BLOCK(, receive), MPI_Comm comm)
{
    return collective(GYRE_ALLGATHER, (gyre_arguments_t){BLOCK(send), BLOCK(receive), .comm = comm});
}

static int Alltoall_enqueue(GYRE_API_BLOCK(const, send), GYRE_API_BLOCK(, receive), MPI_Comm comm)
{
    return collective(GYRE_ALLTOALL, (gyre_arguments_t){BLOCK(send), BLOCK(receive), .comm = comm});
}

static int Alltoallv_enqueue(GYRE_API_VECTOR(const, send), GYRE_API_VECTOR(, receive), MPI_Comm comm)
{
    return collective(GYRE_ALLTOALLV, (gyre_arguments_t){VECTOR(send), VECTOR(receive), .comm = comm});
}

static int start(gyre_posting_t posting, MPI_Comm handle, gyre_job_t **job)
{
    gyre_stream_comm_t *comm = NULL;
    int error = find(handle, &comm);
    if (error || (error = check_block(posting.buffer, posting.count, posting.type)))
        return error;
    if (ompi_comm_peer_invalid(handle, posting.peer) && posting.peer != MPI_PROC_NULL &&
        (posting.sends || posting.peer != MPI_ANY_SOURCE))
        return MPI_ERR_RANK;
    if ((posting.tag < 0 || posting.tag > mca_pml.pml_max_tag) && (posting.sends || posting.tag != MPI_ANY_TAG))
        return MPI_ERR_TAG;
    return gyre_enqueue_message(comm, &posting, job);
}

static int start_and_wait(gyre_posting_t posting, MPI_Comm comm, MPI_Status *status)
{
    gyre_job_t *job = NULL;
    int error = start(posting, comm, &job);
    return error ? error : gyre_enqueue_waits(1, &job, &status);
}

static int start_request(gyre_posting_t posting, MPI_Comm comm, MPI_Request *request)
{
    if (!request)
        return MPI_ERR_REQUEST;
    gyre_job_t **job = gyre_enqueued_request_new(comm, request);
    int error = job ? start(posting, comm, job) : MPI_ERR_NO_MEM;
    if (job && error)
        gyre_enqueued_request_free(request);
    return error;
}

#define POSTING(sends) ((gyre_posting_t){(void *)buffer, count, type, peer, tag, sends})

static int Send_enqueue(GYRE_API_MESSAGE(const))
{
    return report(start_and_wait(POSTING(true), comm, MPI_STATUS_IGNORE), comm, "MPIX_Send_enqueue");
}

static int Recv_enqueue(GYRE_API_MESSAGE(), MPI_Status *status)
{
    return report(start_and_wait(POSTING(false), comm, status), comm, "MPIX_Recv_enqueue");
}

static int Isend_enqueue(GYRE_API_MESSAGE(const), MPI_Request *request)
{
    return report(start_request(POSTING(true), comm, request), comm, "MPIX_Isend_enqueue");
}

static int Irecv_enqueue(GYRE_API_MESSAGE(), MPI_Request *request)
{
    return report(start_request(POSTING(false), comm, request), comm, "MPIX_Irecv_enqueue");
}

/* From *next on, as many of one communicator as can be waited for at once. */
static int wait_for_some(int count, MPI_Request *requests, MPI_Status *statuses, int *next, const char *name)
{
    gyre_job_t *jobs[GYRE_WAITS];
    MPI_Status *wanted[GYRE_WAITS];
    int first = *next, found = 0;
    for (; *next < count && found < GYRE_WAITS; ++*next) {
        gyre_job_t *job = jobs[found] = gyre_enqueued_request_job(requests[*next]);
        if (job && job->comm != jobs[0]->comm)
            break;
        if (job)
            wanted[found++] = statuses ? &statuses[*next] : NULL;
        else if (statuses)
            memcpy((void *)&statuses[*next], &ompi_status_empty, sizeof ompi_status_empty);
    }
    int error = found ? gyre_enqueue_waits(found, jobs, wanted) : MPI_SUCCESS;
    if (error)
        return report(error, jobs[0]->comm->module->mpi.comm, name);
    for (int i = first; i < *next; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            gyre_enqueued_request_free(&requests[i]);
    return MPI_SUCCESS;
}

static int wait_for(int count, MPI_Request *requests, MPI_Status *statuses, const char *name)
{
    if (count < 0)
        return report(MPI_ERR_COUNT, MPI_COMM_NULL, name);
    for (int i = 0; i < count; i++)
        if (!requests || (requests[i] != MPI_REQUEST_NULL && !gyre_enqueued_request_job(requests[i])))
            return report(MPI_ERR_REQUEST, MPI_COMM_NULL, name);
    int error = MPI_SUCCESS;
    for (int next = 0; next < count && !error;)
        error = wait_for_some(count, requests, statuses, &next, name);
    return error;
}

static int Wait_enqueue(MPI_Request *request, MPI_Status *status)
{
    return wait_for(1, request, status, "MPIX_Wait_enqueue");
}

static int Waitall_enqueue(int count, MPI_Request *requests, MPI_Status *statuses)
{
    return wait_for(count, requests, statuses, "MPIX_Waitall_enqueue");
}

static int Info_set_hex(MPI_Info info, const char *key, const void *value, int bytes)
{
    return report(gyre_info_set_hex(info, key, value, bytes), MPI_COMM_NULL, "MPIX_Info_set_hex");
}

static int Stream_create(MPI_Info info, MPIX_Stream *stream)
{
    return report(stream ? gyre_stream_handle_new(info, stream) : MPI_ERR_ARG, MPI_COMM_NULL, "MPIX_Stream_create");
}

static int Stream_free(MPIX_Stream *stream)
{
    int error = !stream || !gyre_stream_handle_find(*stream, &(gyre_bound_stream_t){0}) ? MPI_ERR_ARG
                : gyre_stream_is_in_use(*stream)                                        ? MPI_ERR_OTHER
                                                                                        : MPI_SUCCESS;
    if (error == MPI_ERR_OTHER)
        gyre_warn("MPIX_Stream_free was given a stream that a communicator still uses; free that first");
    if (!error)
        gyre_stream_handle_free(stream);
    return report(error, MPI_COMM_NULL, "MPIX_Stream_free");
}

static int Stream_comm_create(MPI_Comm comm, MPIX_Stream stream, MPI_Comm *made)
{
    gyre_bound_stream_t bound = {0};
    int error = !is_comm(comm) || OMPI_COMM_IS_INTER(comm) ? MPI_ERR_COMM
                : !made || (stream != MPIX_STREAM_NULL && !gyre_stream_handle_find(stream, &bound))
                    ? MPI_ERR_ARG
                    : gyre_stream_comm_create(comm, stream, bound.context, bound.stream, made);
    return report(error, comm, "MPIX_Stream_comm_create");
}

void gyre_streams_open(void)
{
#define ENTRY(name, comm, parameters, arguments) name,
    static const gyre_api_t table = {GYRE_API(ENTRY)};
    gyre_stream_comms_open();
    gyre_api = gyre_settings.priority >= 0 ? &table : NULL;
}

void gyre_streams_close(void)
{
    gyre_api = NULL;
    gyre_stream_comms_close();
    gyre_stream_handles_close();
}
