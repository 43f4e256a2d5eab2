/* Put all of a collective's work into the stream at once.
 *
 *     fused:    [pack]  kernel                                    [unpack]
 *     proxied:   pack   ring the bell  ...  wait until it is done  unpack
 */
#include "component/stream/collective.h"

#include "base/lock.h"
#include "component/coll/args/describe.h"
#include "component/common/datatype.h"
#include "component/insight/record.h"

static bool is_ready(const gyre_buffer_t *buffer, const gyre_device_t *device)
{
    return buffer->bytes == 0 || (gyre_is_within_reach(buffer, device) && !buffer->derived);
}

static gyre_status_t fuse_packed(gyre_job_t *job)
{
    gyre_stream_comm_t *comm = job->comm;
    gyre_block_t blocks[2][GYRE_ENQUEUED_RANKS];
    gyre_buffer_t packed[2];
    for (int slot = 0; slot < 2; slot++) {
        const gyre_buffer_t *buffer = &job->call.buffer[slot];
        packed[slot] = *buffer;
        if (is_ready(buffer, comm->device))
            continue;
        GYRE_TRY(gyre_job_take_piece(job, slot,
                                     gyre_is_within_reach(buffer, comm->device) ? GYRE_POOL_DEVICE : GYRE_POOL_PINNED));
        packed[slot].blocks = blocks[slot];
        for (size_t i = 0, at = 0; i < (size_t)buffer->count; at += blocks[slot][i++].bytes)
            blocks[slot][i] =
                (gyre_block_t){job->packing[slot].packed + at, gyre_buffer_block(buffer, (int)i).bytes, NULL};
    }
    GYRE_TRY(gyre_job_convert(job, GYRE_INPUT, true));
    return gyre_fused_enqueue(&comm->team, comm->stream, &job->call.sig, &packed[GYRE_INPUT], &packed[GYRE_OUTPUT]);
}

/* Open MPI can combine packed elements as they are only if their type has no gaps, or keeps them when packed. */
static gyre_status_t describe_reduction(gyre_job_t *job, const gyre_arguments_t *arguments)
{
    const gyre_buffer_t *input = &job->call.buffer[GYRE_INPUT];
    job->arguments = *arguments;
    job->retained[2] = gyre_job_retain(arguments->op, !ompi_op_is_intrinsic(arguments->op));
    if (!input->bytes || gyre_layout_of_pair(job->call.sig.type) ||
        (gyre_type_is_dense(arguments->receive.type, 2) && !job->call.displaced))
        return GYRE_OK;
    return gyre_spread_new(&job->arguments, job->call.in_place ? arguments->receive.buffer : arguments->send.buffer,
                           &job->spread);
}

static gyre_status_t hand_to_proxy(gyre_job_t *job, const gyre_arguments_t *arguments)
{
    gyre_stream_comm_t *comm = job->comm;
    if (arguments->op)
        GYRE_TRY(describe_reduction(job, arguments));
    GYRE_TRY(gyre_job_take_piece(job, GYRE_INPUT, GYRE_POOL_PINNED));
    GYRE_TRY(gyre_job_take_piece(job, GYRE_OUTPUT, GYRE_POOL_PINNED));
    /* A rank that passed another operation may be waiting in its kernel. */
    if (comm->fuses)
        GYRE_TRY(gyre_fused_enqueue(&comm->team, comm->stream, &job->call.sig, NULL, NULL));
    GYRE_TRY(gyre_job_convert(job, GYRE_INPUT, true));
    GYRE_TRY(gyre_job_announce(
        job, gyre_traits[arguments->collective].many_inputs ? 2 * (size_t)ompi_comm_size(arguments->comm) : 1));
    GYRE_TRY(gyre_job_ring(job));
    return gyre_stream_exchange(comm->stream, gyre_job_done(job), 1, 0);
}

static gyre_status_t enqueue_job(gyre_stream_comm_t *comm, const gyre_arguments_t *arguments, gyre_call_t *call)
{
    CUgraph graph = NULL;
    gyre_job_t *job = NULL;
    GYRE_TRY(gyre_stream_graph(comm->stream, &graph));
    GYRE_TRY(gyre_job_open(comm, call, graph, &job));
    job->retained[0] = gyre_job_retain_type(arguments->send.buffer == MPI_IN_PLACE ? NULL : arguments->send.type);
    job->retained[1] = gyre_job_retain_type(arguments->receive.type);
    comm->broken = !graph;
    GYRE_TRY(call->reason ? hand_to_proxy(job, arguments) : fuse_packed(job));
    GYRE_TRY(gyre_job_convert(job, GYRE_OUTPUT, false));
    GYRE_TRY(graph ? GYRE_OK : gyre_jobs_pass(comm));
    gyre_job_end(job, graph ? 0 : ++comm->serial);
    comm->broken = false;
    return GYRE_OK;
}

/* The way depends only on what all ranks share. */
static gyre_status_t enqueue_described(gyre_stream_comm_t *comm, const gyre_arguments_t *arguments, gyre_call_t *call)
{
    const gyre_buffer_t *input = &call->buffer[GYRE_INPUT], *output = &call->buffer[GYRE_OUTPUT];
    int rank = ompi_comm_rank(arguments->comm);
    if (call->obstacle == GYRE_REASON_UNEVEN ||
        (input->blocks && input->blocks[rank].bytes != output->blocks[rank].bytes))
        return GYRE_ERR_MISMATCH;
    gyre_call_locate(call);
    if (call->obstacle >= GYRE_FIRST_FAULT)
        return gyre_fault_status(call->obstacle);
    call->sig.algorithm = GYRE_ALGORITHM_AUTO;
    call->algorithm = GYRE_ALGORITHM_DIRECT;
    call->reason = !comm->fuses                                        ? GYRE_REASON_PROXIED
                   : arguments->op && call->sig.type == GYRE_TYPE_NONE ? GYRE_REASON_OPERATION
                                                                       : GYRE_REASON_NONE;
    if (!call->reason && is_ready(input, comm->device) && is_ready(output, comm->device))
        return gyre_fused_enqueue(&comm->team, comm->stream, &call->sig, input, output);
    return enqueue_job(comm, arguments, call);
}

int gyre_enqueue_collective(gyre_stream_comm_t *comm, const gyre_arguments_t *arguments)
{
    uint64_t began = gyre_record_begin();
    gyre_call_t call;
    gyre_visit_t visit;
    GYRE_LOCK(&comm->lock);
    gyre_status_t status =
        gyre_describe(arguments, GYRE_ENQUEUED, &call) ? gyre_enqueue_enter(comm, &visit) : GYRE_ERR_MEMORY;
    if (status == GYRE_OK) {
        status = enqueue_described(comm, arguments, &call);
        gyre_context_leave(&visit);
    }
    gyre_describe_forget(&call);
    return gyre_enqueue_conclude(comm, &call, status, began);
}
