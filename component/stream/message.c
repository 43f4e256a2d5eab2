/* Put a message's start, and its wait, into the stream.
 *
 *     with kernels:   [pack]  post  ...  wait  deliver  [unpack]
 *     without:         pack   ring  ...  wait            unpack
 *
 * The brackets are for buffers that the kernels cannot reach. Where no kernel may wait, the stream does.
 */
#include "component/stream/message.h"

#include "base/lock.h"
#include "base/log.h"
#include "component/common/buffer.h"
#include "component/insight/record.h"
#include "kernels/tenants.h"

static int slot_of(const gyre_job_t *job)
{
    return job->call.sig.collective == GYRE_SEND ? GYRE_INPUT : GYRE_OUTPUT;
}

/* With the data of a send, or of a receive. One that is not direct may still have to be brought from slots to its
 * piece. */
static gyre_enqueued_message_t show_kernels(const gyre_job_t *job, int with_data)
{
    const gyre_packing_t *packing = &job->packing[slot_of(job)];
    gyre_enqueued_message_t message = {.packed = packing->packed, .ticket = (uintptr_t)job->ticket};
    if (slot_of(job) == with_data && job->direct) {
        message.block = packing->buffer->first;
        message.table = packing->table ? packing->table->address : 0;
    } else if (slot_of(job) == with_data && with_data == GYRE_OUTPUT && job->comm->eager.count &&
               packing->buffer->bytes >= GYRE_EAGER_LEAST_BYTES) {
        message.block = (gyre_block_t){packing->packed, packing->buffer->bytes, NULL};
    }
    return message;
}

/* As far as the host can tell. */
static bool stays_on_gpus(const gyre_job_t *job)
{
    gyre_eager_t *eager = &job->comm->eager;
    const gyre_neighbour_t *peer = gyre_eager_neighbour(eager, job->peer);
    uint32_t slot_bytes = peer && slot_of(job) == GYRE_INPUT ? peer->slot_bytes : eager->slot_bytes;
    return job->direct && (job->peer == MPI_ANY_SOURCE || (peer && peer->reaches)) &&
           gyre_eager_slots(slot_bytes, job->call.sig.bytes);
}

/* A copy back is enqueued before anyone knows the message's length. So such a receive starts from the buffer's own
 * bytes, and a short message leaves the rest as it is. */
static gyre_status_t start(gyre_stream_comm_t *comm, const gyre_posting_t *posting, gyre_call_t *call,
                           gyre_job_t **made)
{
    CUgraph graph = NULL;
    GYRE_TRY(gyre_stream_graph(comm->stream, &graph));
    GYRE_TRY(gyre_job_open(comm, call, graph, made));
    gyre_job_t *job = *made;
    int slot = slot_of(job);
    const gyre_buffer_t *buffer = &job->call.buffer[slot];
    job->peer = posting->peer;
    job->tag = posting->tag;
    job->retained[0] = gyre_job_retain_type(posting->type);
    job->direct = comm->eager.base && buffer->bytes && gyre_is_within_reach(buffer, comm->device);
    call->reason = stays_on_gpus(job) ? GYRE_REASON_NONE : GYRE_REASON_PROXIED;
    GYRE_TRY(gyre_job_take_piece(job, slot, GYRE_POOL_MESSAGE));
    if (job->direct && !gyre_packing_prepare(&job->packing[slot], &comm->pool, true))
        return GYRE_ERR_MEMORY;
    bool fills_piece = posting->sends || (!job->direct && gyre_buffer_on_device(buffer));
    if (fills_piece && !job->direct)
        GYRE_TRY(gyre_job_convert(job, slot, true));
    GYRE_TRY(gyre_job_announce(job, 1));
    if (!comm->eager.base)
        return gyre_job_ring(job);
    gyre_enqueued_message_t message = show_kernels(job, GYRE_INPUT);
    return gyre_enqueued_post(&comm->eager, &comm->poster, comm->stream, &message, job->peer, fills_piece, job);
}

int gyre_enqueue_message(gyre_stream_comm_t *comm, const gyre_posting_t *posting, gyre_job_t **job)
{
    uint64_t began = gyre_record_begin();
    gyre_call_t call = {.sig = {.collective = posting->sends ? GYRE_SEND : GYRE_RECV, .form = GYRE_ENQUEUED}};
    gyre_device_t *device = NULL;
    gyre_visit_t visit;
    GYRE_LOCK(&comm->lock);
    gyre_status_t status = gyre_enqueue_enter(comm, &visit);
    if (status != GYRE_OK)
        return gyre_enqueue_error(comm, &call, status);
    int error = gyre_describe_buffer(&call, &device, call.sig.collective, GYRE_ENQUEUED,
                                     posting->sends ? GYRE_INPUT : GYRE_OUTPUT, posting->buffer,
                                     posting->peer == MPI_PROC_NULL ? 0 : (size_t)posting->count, posting->type, NULL);
    if (!error)
        status = start(comm, posting, &call, job);
    gyre_context_leave(&visit);
    return error ? error : gyre_enqueue_conclude(comm, &call, status, began);
}

/* A Fortran status is aligned only as an integer is. */
static void write_status(void *argument)
{
    const gyre_job_t *job = argument;
    char *wanted = (char *)job->wanted;
    size_t error = offsetof(MPI_Status, MPI_ERROR), rest = error + sizeof(int);
    memcpy(wanted, &job->status, error);
    memcpy(wanted + rest, (const char *)&job->status + rest, sizeof job->status - rest);
}

/* Does the stream use the job's memory after the wait? */
static bool outlasts_wait(const gyre_job_t *job)
{
    return job->wanted || (slot_of(job) == GYRE_OUTPUT && (!job->direct || job->packing[GYRE_OUTPUT].table));
}

static gyre_status_t wait_by_kernels(gyre_stream_comm_t *comm, int count, gyre_job_t *const *jobs, uint64_t serial)
{
    gyre_enqueued_message_t messages[GYRE_WAITS];
    bool may_wait = comm->room.blocks && !gyre_tenant_takes_turns(comm->device);
    for (int i = 0; i < count; i++) {
        messages[i] = show_kernels(jobs[i], GYRE_OUTPUT);
        GYRE_TRY(may_wait ? GYRE_OK : gyre_stream_await(comm->stream, gyre_job_done(jobs[i]), 1));
    }
    return gyre_enqueued_wait(&comm->eager, comm->stream, messages,
                              &(gyre_waits_t){.give_up = (uintptr_t)&comm->mapped->notes.give_up,
                                              .passed = (uintptr_t)&comm->mapped->passed,
                                              .serial = serial,
                                              .count = (uint32_t)count});
}

static gyre_status_t hand_over(gyre_job_t *job)
{
    CUstream stream = job->comm->stream;
    GYRE_TRY(job->comm->eager.base ? GYRE_OK : gyre_stream_exchange(stream, gyre_job_done(job), 1, 0));
    GYRE_TRY(job->direct ? GYRE_OK : gyre_job_convert(job, GYRE_OUTPUT, false));
    return job->wanted ? gyre_cuda_check(gyre_cuda.cuLaunchHostFunc(stream, write_status, job), GYRE_LOG_WARNING,
                                         "enqueuing a call")
                       : GYRE_OK;
}

static gyre_status_t end(gyre_stream_comm_t *comm, int count, gyre_job_t *const *jobs, MPI_Status *const *statuses)
{
    CUgraph graph = NULL;
    GYRE_TRY(gyre_stream_graph(comm->stream, &graph));
    bool kernel_passes = comm->eager.base && !graph;
    for (int i = 0; i < count; i++) {
        GYRE_TRY(graph ? gyre_hold_for(graph, &jobs[i]->hold) : GYRE_OK);
        jobs[i]->wanted = statuses[i];
        kernel_passes &= !outlasts_wait(jobs[i]);
    }
    comm->broken = !graph;
    if (comm->eager.base)
        GYRE_TRY(wait_by_kernels(comm, count, jobs, kernel_passes ? comm->serial + 1 : 0));
    for (int i = 0; i < count; i++)
        GYRE_TRY(hand_over(jobs[i]));
    GYRE_TRY(graph || kernel_passes ? GYRE_OK : gyre_jobs_pass(comm));
    comm->serial += !graph;
    for (int i = 0; i < count; i++)
        gyre_job_end(jobs[i], graph ? 0 : comm->serial);
    comm->broken = false;
    return GYRE_OK;
}

int gyre_enqueue_waits(int count, gyre_job_t *const *jobs, MPI_Status *const *statuses)
{
    gyre_stream_comm_t *comm = jobs[0]->comm;
    gyre_visit_t visit;
    GYRE_LOCK(&comm->lock);
    gyre_status_t status = gyre_enqueue_enter(comm, &visit);
    if (status == GYRE_OK) {
        status = end(comm, count, jobs, statuses);
        gyre_context_leave(&visit);
    }
    return gyre_enqueue_error(comm, &jobs[0]->call, status);
}

/* A receive's data reaches its buffer in the wait, and a graph's next launch would overwrite what a send has packed. */
int gyre_enqueue_no_wait(gyre_job_t *job)
{
    GYRE_LOCK(&job->comm->lock);
    if (job->call.sig.collective == GYRE_RECV || job->hold) {
        gyre_warn("the request of an enqueued receive, or of a captured send, can only be given to MPIX_Wait_enqueue "
                  "or MPIX_Waitall_enqueue");
        return MPI_ERR_REQUEST;
    }
    gyre_job_abandon(job);
    return MPI_SUCCESS;
}
