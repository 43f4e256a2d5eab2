/* A job is an enqueued call that needs the host: to pack host memory, or to carry the call out.
 *
 * It lives until the stream has passed it; if it was captured, until its graphs are gone; and if it is a send that
 * nobody waits for, until it is complete. The functions here are for the program's threads, under the communicator's
 * lock and in its context.
 */
#pragma once

#include "component/stream/comm.h"

#include "coll/stream/packing.h"
#include "component/coll/chain.h"
#include "component/coll/staging/spread.h"
#include "component/coll/widening.h"
#include "component/common/wait.h"
#include "component/pml/token.h"
#include "kernels/stream.h"

#define GYRE_TRY(call)                                                                                                 \
    do {                                                                                                               \
        gyre_status_t tried = (call);                                                                                  \
        if (tried != GYRE_OK)                                                                                          \
            return tried;                                                                                              \
    } while (0)

struct gyre_job {
    gyre_stream_comm_t *comm;
    gyre_call_t call;
    gyre_arguments_t arguments; /* of a reduction, as Open MPI gets them */
    gyre_spread_t *spread;
    opal_object_t *retained[3];
    int peer, tag; /* of a message */
    gyre_packing_t packing[2];
    gyre_pool_piece_t *pieces[2];
    gyre_ticket_t *ticket;
    bool direct; /* the kernels of messages pack or unpack its buffer themselves */
    MPI_Status status;
    MPI_Status *wanted; /* the program's */

    TAILQ_ENTRY(gyre_job) link;
    bool replays;    /* a graph may ring for it */
    bool abandoned;  /* its request was freed */
    uint64_t serial; /* 0 if its end was captured */
    gyre_hold_t *hold;

    /* The proxy's. */
    TAILQ_ENTRY(gyre_job) turn;
    enum { GYRE_JOB_IDLE, GYRE_JOB_AGREEING, GYRE_JOB_DISPUTING, GYRE_JOB_MOVING } phase;
    atomic_bool has_run; /* until then, `done` may be that of the piece's last user */
    bool cancelled;
    gyre_token_t token; /* in place of a send's data, or what came in place of a receive's */
    uint64_t sums[2];
    gyre_signature_t *signatures;
    ompi_request_t **requests;
    int request_count;
    gyre_chain_t *chain; /* in their place, for a reduction in rank order */
    gyre_widening_t widening;
    gyre_wait_t wait;
};

static inline bool gyre_job_is_message(const gyre_job_t *job)
{
    return job->call.sig.collective >= GYRE_COLLECTIVES;
}

static inline _Atomic uint64_t *gyre_job_done(const gyre_job_t *job)
{
    return (_Atomic uint64_t *)&job->ticket->done;
}

/* Takes over the call's lists of blocks. `graph` is the one that the stream is being captured into, if any. */
gyre_status_t gyre_job_open(gyre_stream_comm_t *comm, gyre_call_t *call, CUgraph graph, gyre_job_t **made);

/* For `retained`. */
opal_object_t *gyre_job_retain(void *object, bool wanted);
opal_object_t *gyre_job_retain_type(ompi_datatype_t *type);

/* Memory for a buffer's packed form; and enqueue the copy to or from it, if there is any. */
gyre_status_t gyre_job_take_piece(gyre_job_t *job, int slot, gyre_pool_use_t use);
gyre_status_t gyre_job_convert(gyre_job_t *job, int slot, bool packs);

/* Lets the proxy expect a job with so many requests of Open MPI's; and has the stream hand it over without a kernel. */
gyre_status_t gyre_job_announce(gyre_job_t *job, size_t requests);
gyre_status_t gyre_job_ring(const gyre_job_t *job);

/* Has the stream say that it has passed the communicator's next serial. */
gyre_status_t gyre_jobs_pass(gyre_stream_comm_t *comm);

/* All of its work is enqueued. The second is for a send that nobody will wait for. */
void gyre_job_end(gyre_job_t *job, uint64_t serial);
void gyre_job_abandon(gyre_job_t *job);

/* Around a call. The last two return its MPI error class, after saying what is wrong; the last also records it. */
gyre_status_t gyre_enqueue_enter(const gyre_stream_comm_t *comm, gyre_visit_t *visit);
int gyre_enqueue_error(const gyre_stream_comm_t *comm, const gyre_call_t *call, gyre_status_t status);
int gyre_enqueue_conclude(gyre_stream_comm_t *comm, const gyre_call_t *call, gyre_status_t status, uint64_t began);

/* But for those of graphs. Only tries the lock, and never waits. */
bool gyre_jobs_are_over(gyre_stream_comm_t *comm);

/* When the stream and the proxy are done with all of them. */
void gyre_jobs_close(gyre_stream_comm_t *comm);
