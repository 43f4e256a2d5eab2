/* A collective first compares its arguments with the other ranks', in a sum of hashes, and then moves its bytes. */
#include "component/stream/host.h"

#include "base/log.h"
#include "base/stats.h"
#include "component/coll/previous.h"
#include "component/common/datatype.h"
#include "component/pml/layer.h"
#include "component/pml/message.h"

#include <limits.h>
#include <unistd.h>

struct gyre_host_comms gyre_host_comms;

void gyre_host_abort(gyre_stream_comm_t *comm, int error)
{
    /* MPS may hang other jobs if a process dies while its kernel runs. A waiting one looks every few milliseconds. */
    enum { KERNELS_END_US = 20000 };
    gyre_stream_comm_t *each = NULL;
    bool told = false;
    LIST_FOREACH (each, &gyre_host_comms, link) {
        told |= each->device->mps;
        __atomic_store_n(&each->mailbox->notes.give_up, each->device->mps, __ATOMIC_RELEASE);
    }
    if (told)
        usleep(KERNELS_END_US);
    ompi_mpi_abort(comm->module->mpi.comm, error);
}

static void fail(const gyre_job_t *job, int error)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    error = ompi_errcode_get_mpi_code(error);
    PMPI_Error_string(error, text, &length);
    gyre_call_complain(&job->call, gyre_mpi_name(&job->comm->module->mpi), text);
    gyre_host_abort(job->comm, error);
}

void gyre_host_dispute(gyre_stream_comm_t *comm, const gyre_signature_t *own, const gyre_signature_t *other, int rank)
{
    char own_text[GYRE_SIGNATURE_TEXT_BYTES], other_text[GYRE_SIGNATURE_TEXT_BYTES];
    gyre_mpi_comm_t *mpi = &comm->module->mpi;
    bool alike = memcmp(own, other, sizeof *own) == 0;
    if (alike)
        gyre_call_complain(&(gyre_call_t){.sig = *own}, gyre_mpi_name(mpi), gyre_reason_causes[GYRE_REASON_COUNTS]);
    else
        gyre_warn("the ranks of %s have enqueued different calls, so the job ends: %s here, and %s on rank %d",
                  gyre_mpi_name(mpi), gyre_signature_text(own, own_text), gyre_signature_text(other, other_text), rank);
    gyre_host_abort(comm, alike ? MPI_ERR_COUNT : MPI_ERR_ARG);
}

void gyre_host_run(gyre_module_t *module, gyre_arguments_t *arguments)
{
    arguments->comm = module->mpi.comm;
    int error = gyre_previous_blocking(module, arguments);
    if (error)
        ompi_mpi_abort(arguments->comm, error);
}

static void *packed(const gyre_job_t *job, int slot)
{
    return (void *)(uintptr_t)job->packing[slot].packed;
}

static int start_collective(gyre_job_t *job, gyre_arguments_t arguments)
{
    arguments.comm = job->comm->hidden->mpi.comm;
    return gyre_previous_nonblocking(job->comm->hidden, &arguments, &job->requests[job->request_count++]);
}

static int post(gyre_job_t *job, ompi_communicator_t *comm, bool sends, void *buffer, size_t bytes, int peer, int tag)
{
    ompi_request_t **request = &job->requests[job->request_count++];
    return sends ? MCA_PML_CALL(isend(buffer, bytes, MPI_BYTE, peer, tag, MCA_PML_BASE_SEND_STANDARD, comm, request))
                 : MCA_PML_CALL(irecv(buffer, bytes, MPI_BYTE, peer, tag, comm, request));
}

/* FNV's last bytes hardly reach its high bits, so sums of its hashes would cancel. */
static uint64_t mix(const void *data, size_t bytes)
{
    uint64_t hash = gyre_hash(GYRE_HASH_SEED, data, bytes);
    hash ^= hash >> 32;
    return gyre_hash(hash, &hash, sizeof hash);
}

/* Where blocks vary, each is added by its sender and taken away by its receiver. */
static int agree(gyre_job_t *job)
{
    const gyre_buffer_t *input = &job->call.buffer[GYRE_INPUT], *output = &job->call.buffer[GYRE_OUTPUT];
    uint64_t self = (uint64_t)job->comm->module->mpi.oob.rank;
    job->sums[0] = mix(&job->call.sig, sizeof job->call.sig);
    for (int rank = 0; input->blocks && rank < input->count; rank++) {
        uint64_t sent[] = {self, (uint64_t)rank, input->blocks[rank].bytes};
        uint64_t received[] = {(uint64_t)rank, self, output->blocks[rank].bytes};
        job->sums[0] += mix(sent, sizeof sent) - mix(received, sizeof received);
    }
    job->phase = GYRE_JOB_AGREEING;
    return start_collective(job,
                            (gyre_arguments_t){.collective = GYRE_ALLREDUCE,
                                               .send.buffer = &job->sums[0],
                                               .receive = {.buffer = &job->sums[1], .count = 1, .type = MPI_UINT64_T},
                                               .op = MPI_SUM});
}

static int gather_signatures(gyre_job_t *job)
{
    int bytes = sizeof job->call.sig;
    job->phase = GYRE_JOB_DISPUTING;
    if (!(job->signatures = calloc((size_t)job->comm->module->mpi.oob.size, (size_t)bytes)))
        return MPI_ERR_NO_MEM;
    return start_collective(
        job, (gyre_arguments_t){.collective = GYRE_ALLGATHER,
                                .send = {.buffer = &job->call.sig, .count = bytes, .type = MPI_BYTE},
                                .receive = {.buffer = job->signatures, .count = bytes, .type = MPI_BYTE}});
}

/* One rank is enough to say it, and the others end with the job. */
static void dispute(const gyre_job_t *job)
{
    enum { SECONDS_FOR_RANK_0 = 2 };
    const gyre_oob_t *oob = &job->comm->module->mpi.oob;
    int rank = 0;
    while (rank < oob->size - 1 && memcmp(&job->signatures[rank], &job->call.sig, sizeof job->call.sig) == 0)
        rank++;
    for (uint64_t since = gyre_clock_ns(); oob->rank > 0 && gyre_seconds_since(since) < SECONDS_FOR_RANK_0;) {
        opal_progress();
        sched_yield();
    }
    gyre_host_dispute(job->comm, &job->call.sig, &job->signatures[rank], rank);
}

/* Messages, unlike Open MPI's alltoallv, take any number of bytes. */
static int exchange_blocks(gyre_job_t *job)
{
    int error = MPI_SUCCESS;
    for (int slot = GYRE_OUTPUT, turn = 0; turn < 2; slot = GYRE_INPUT, turn++) {
        char *next = packed(job, slot);
        for (int rank = 0; rank < job->call.buffer[slot].count && !error; rank++) {
            size_t bytes = gyre_buffer_block(&job->call.buffer[slot], rank).bytes;
            if (bytes)
                error = post(job, job->comm->hidden->mpi.comm, slot == GYRE_INPUT, next, bytes, rank,
                             gyre_first_tag - GYRE_NEIGHBOUR_TAG);
            next += bytes;
        }
    }
    return error;
}

/* Open MPI cuts a block by its count, which is therefore the same on all ranks. */
static int move_bytes(gyre_job_t *job)
{
    const gyre_signature_t *sig = &job->call.sig;
    gyre_side_t side = {.count = (gyre_count_t)sig->bytes, .type = MPI_BYTE};
    if (sig->bytes > INT_MAX && !job->retained[2] &&
        !(job->retained[2] = (opal_object_t *)gyre_datatype_of_bytes(sig->bytes, 0)))
        return MPI_ERR_NO_MEM;
    if (sig->bytes > INT_MAX)
        side = (gyre_side_t){.count = 1, .type = (ompi_datatype_t *)job->retained[2]};
    gyre_arguments_t arguments = {.collective = sig->collective, .root = sig->root, .send = side, .receive = side};
    arguments.send.buffer = packed(job, GYRE_INPUT);
    arguments.receive.buffer = packed(job, job->call.buffer[GYRE_OUTPUT].count ? GYRE_OUTPUT : GYRE_INPUT);
    return start_collective(job, arguments);
}

static int move(gyre_job_t *job)
{
    const gyre_traits_t *traits = &gyre_traits[job->call.sig.collective];
    job->phase = GYRE_JOB_MOVING;
    if (traits->many_inputs && traits->many_outputs)
        return exchange_blocks(job);
    if (job->call.sig.bytes == 0)
        return MPI_SUCCESS;
    if (!traits->reduces)
        return move_bytes(job);
    gyre_arguments_t arguments = job->arguments;
    arguments.send.buffer = packed(job, GYRE_INPUT);
    arguments.receive.buffer = packed(job, GYRE_OUTPUT);
    gyre_module_t *hidden = job->comm->hidden;
    if (gyre_widening_applies(hidden, &job->call)) {
        if (!gyre_widening_open(&job->widening, &arguments, &job->call))
            return MPI_ERR_NO_MEM;
        gyre_widening_in(&job->widening);
        return start_collective(job, job->widening.arguments);
    }
    if (!gyre_chain_applies(hidden, &job->call))
        return start_collective(job, arguments);
    arguments.comm = hidden->mpi.comm;
    job->chain = gyre_chain_new(hidden, &arguments, gyre_chain_tag(hidden, false));
    return job->chain ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

/* The send's kernel has written the data into its receiver's slots. */
static int send_token(gyre_job_t *job)
{
    ompi_communicator_t *comm = job->comm->module->mpi.comm;
    gyre_token_t *token = &job->token;
    token->bytes = job->call.sig.bytes;
    token->eager = gyre_eager_neighbour(&job->comm->eager, job->peer)->id;
    token->slot = (uint32_t)job->ticket->slot;
    gyre_token_seal(token, gyre_endpoint_of(comm, job->peer));
    gyre_stats.ipc += token->bytes;
    return gyre_pml.pml_isend(token, GYRE_TOKEN_BYTES, MPI_BYTE, job->peer, job->tag, MCA_PML_BASE_SEND_STANDARD, comm,
                              &job->requests[job->request_count++]);
}

static int start_message(gyre_job_t *job)
{
    ompi_communicator_t *comm = job->comm->module->mpi.comm;
    size_t bytes = job->call.sig.bytes;
    job->phase = GYRE_JOB_MOVING;
    job->status = ompi_request_empty.req_status;
    job->token.slot = GYRE_NO_SLOT;
    if (job->peer == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (job->call.sig.collective == GYRE_RECV)
        return gyre_layer_post(&(gyre_envelope_t){packed(job, GYRE_OUTPUT), bytes, MPI_BYTE, job->peer, job->tag, comm,
                                                  .form = GYRE_ENQUEUED},
                               &job->requests[job->request_count++]);
    return job->direct && job->ticket->slot != GYRE_NO_SLOT
               ? send_token(job)
               : post(job, comm, true, packed(job, GYRE_INPUT), bytes, job->peer, job->tag);
}

/* Only a rank that receives into its GPU by enqueued calls gives slots away. */
static void end_receive(gyre_job_t *job)
{
    size_t bytes = job->packing[GYRE_OUTPUT].most = job->status._ucount;
    job->ticket->arrival =
        gyre_eager_arrival(&job->comm->eager, job->status.MPI_SOURCE, job->token.slot, job->packing[GYRE_OUTPUT].packed,
                           bytes, job->direct && bytes >= GYRE_EAGER_LEAST_BYTES);
}

/* The stream's last wait has cleared the ticket, but no fence keeps that store ahead of a notice. */
static bool is_cleared(const gyre_job_t *job)
{
    enum { LONGEST_SECONDS = 5 };
    for (uint64_t since = 0; *gyre_job_done(job); sched_yield())
        if (gyre_seconds_since(since = since ? since : gyre_clock_ns()) > LONGEST_SECONDS)
            return false;
    return true;
}

void gyre_host_start(gyre_job_t *job)
{
    /* A graph with a message's start, and not its wait, has been launched twice. */
    int error = job->phase != GYRE_JOB_IDLE || !is_cleared(job) ? MPI_ERR_PENDING
                : gyre_job_is_message(job)                      ? start_message(job)
                                                                : agree(job);
    job->wait = (gyre_wait_t){0};
    if (error)
        fail(job, error);
}

static bool requests_are_complete(gyre_job_t *job)
{
    for (; job->request_count > 0; job->request_count--) {
        ompi_request_t **request = &job->requests[job->request_count - 1];
        if (!REQUEST_COMPLETE(*request))
            return false;
        atomic_thread_fence(memory_order_acquire);
        job->status = (*request)->req_status;
        const gyre_message_t *message = gyre_message_of(*request);
        if (message && message->left_in_slots)
            job->token.slot = message->token.slot;
        ompi_request_free(request);
        if (job->status.MPI_ERROR)
            fail(job, job->status.MPI_ERROR);
    }
    return true;
}

static bool chain_is_complete(gyre_job_t *job)
{
    gyre_status_t status = job->chain ? gyre_chain_advance(job->chain) : GYRE_OK;
    if (status == GYRE_PENDING)
        return false;
    if (status != GYRE_OK)
        fail(job, MPI_ERR_OTHER);
    gyre_chain_free(job->chain);
    job->chain = NULL;
    return true;
}

bool gyre_host_advance(gyre_job_t *job)
{
    while (requests_are_complete(job) && chain_is_complete(job)) {
        if (job->phase == GYRE_JOB_MOVING) {
            if (job->call.sig.collective == GYRE_RECV)
                end_receive(job);
            gyre_widening_out(&job->widening);
            gyre_widening_close(&job->widening);
            job->phase = GYRE_JOB_IDLE;
            return true;
        }
        if (job->phase == GYRE_JOB_DISPUTING)
            dispute(job);
        uint64_t ranks = (uint64_t)job->comm->module->mpi.oob.size;
        int error =
            job->sums[1] == ranks * mix(&job->call.sig, sizeof job->call.sig) ? move(job) : gather_signatures(job);
        if (error)
            fail(job, error);
    }
    return false;
}

bool gyre_host_needs_layer(const gyre_job_t *job)
{
    const gyre_message_t *message = job->request_count == 1 ? gyre_message_of(job->requests[0]) : NULL;
    const ompi_request_t *inner = message ? message->inner : NULL;
    return message && (message->match == GYRE_MESSAGE_MATCHED || !inner || REQUEST_COMPLETE(inner));
}
