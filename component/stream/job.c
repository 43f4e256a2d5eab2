/* Make and free jobs, and enqueue the parts that collectives and messages share. */
#include "component/stream/job.h"

#include "base/log.h"
#include "base/stats.h"
#include "component/coll/args/describe.h"
#include "component/insight/record.h"
#include "component/stream/proxy.h"

static void free_job(gyre_job_t *job, struct gyre_jobs *list)
{
    gyre_stream_comm_t *comm = job->comm;
    TAILQ_REMOVE(list, job, link);
    if (job->abandoned)
        *gyre_job_done(job) = 0;
    for (int slot = 0; slot < 2; slot++) {
        gyre_pool_give_back(&comm->pool, &job->pieces[slot]);
        gyre_pool_give_back(&comm->pool, &job->packing[slot].table);
    }
    gyre_spread_free(job->spread);
    for (size_t i = 0; i < GYRE_LENGTH(job->retained); i++)
        if (job->retained[i])
            OBJ_RELEASE(job->retained[i]);
    gyre_hold_release(job->hold);
    gyre_describe_forget(&job->call);
    comm->jobs -= job->replays;
    free(job->requests);
    free(job);
}

static void move_job(gyre_job_t *job, struct gyre_jobs *from, struct gyre_jobs *to)
{
    TAILQ_REMOVE(from, job, link);
    TAILQ_INSERT_TAIL(to, job, link);
}

static bool is_over(const gyre_job_t *job)
{
    return job->abandoned ? job->has_run && *gyre_job_done(job)
                          : !gyre_hold_lasts(job->hold) && job->serial <= job->comm->mailbox->passed;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not see that TAILQ_REMOVE changes the first */
/* Graphs may hold thousands of jobs, so each call looks at the next few. */
static void free_old_jobs(gyre_stream_comm_t *comm)
{
    enum { LOOKS = 4 };
    gyre_job_t *job = NULL;
    while ((job = TAILQ_FIRST(&comm->ended)) && is_over(job))
        free_job(job, &comm->ended);
    for (int look = 0; look < LOOKS && (job = TAILQ_FIRST(&comm->lingering)); look++) {
        if (is_over(job))
            free_job(job, &comm->lingering);
        else
            move_job(job, &comm->lingering, &comm->lingering);
    }
}

bool gyre_jobs_are_over(gyre_stream_comm_t *comm)
{
    if (pthread_mutex_trylock(&comm->lock) != 0)
        return false;
    bool over = TAILQ_EMPTY(&comm->open) && comm->serial <= comm->mailbox->passed;
    const gyre_job_t *job = NULL;
    TAILQ_FOREACH (job, &comm->lingering, link)
        over &= !job->abandoned || is_over(job);
    pthread_mutex_unlock(&comm->lock);
    return over;
}

void gyre_jobs_close(gyre_stream_comm_t *comm)
{
    struct gyre_jobs *lists[] = {&comm->open, &comm->ended, &comm->lingering};
    for (size_t i = 0; i < GYRE_LENGTH(lists); i++)
        while (!TAILQ_EMPTY(lists[i]))
            free_job(TAILQ_FIRST(lists[i]), lists[i]);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

opal_object_t *gyre_job_retain(void *object, bool wanted)
{
    if (wanted)
        OBJ_RETAIN(object);
    return wanted ? object : NULL;
}

opal_object_t *gyre_job_retain_type(ompi_datatype_t *type)
{
    return gyre_job_retain(type, type && !ompi_datatype_is_predefined(type));
}

/* Memory that a graph allocates is unknown to the driver until the graph runs. */
static void find_graph_memory(gyre_buffer_t *buffer, const gyre_device_t *device)
{
    if (buffer->bytes && !gyre_buffer_on_device(buffer) && !gyre_pointer_host_can_read(buffer->low)) {
        buffer->memory.kind = GYRE_MEMORY_HIDDEN;
        buffer->context = device->context;
    }
}

gyre_status_t gyre_job_open(gyre_stream_comm_t *comm, gyre_call_t *call, CUgraph graph, gyre_job_t **made)
{
    free_old_jobs(comm);
    gyre_job_t *job = *made = calloc(1, sizeof *job);
    if (!job)
        return GYRE_ERR_MEMORY;
    job->comm = comm;
    job->call = *call;
    TAILQ_INSERT_TAIL(&comm->open, job, link);
    for (int slot = 0; slot < 2; slot++) {
        call->buffer[slot].blocks = NULL;
        job->packing[slot] = (gyre_packing_t){.buffer = &job->call.buffer[slot], .most = SIZE_MAX};
        if (graph)
            find_graph_memory(&job->call.buffer[slot], comm->device);
    }
    return graph ? gyre_hold_for(graph, &job->hold) : GYRE_OK;
}

gyre_status_t gyre_jobs_pass(gyre_stream_comm_t *comm)
{
    return gyre_stream_write(comm->stream, &comm->mapped->passed, comm->serial + 1);
}

void gyre_job_end(gyre_job_t *job, uint64_t serial)
{
    gyre_stream_comm_t *comm = job->comm;
    job->serial = serial;
    for (int slot = 0; slot < 2 && !(job->hold && gyre_job_is_message(job)); slot++)
        gyre_pool_give_back(&comm->pool, &job->pieces[slot]);
    move_job(job, &comm->open, job->hold ? &comm->lingering : &comm->ended);
}

void gyre_job_abandon(gyre_job_t *job)
{
    job->abandoned = true;
    move_job(job, &job->comm->open, &job->comm->lingering);
}

gyre_status_t gyre_job_take_piece(gyre_job_t *job, int slot, gyre_pool_use_t use)
{
    if (!(job->pieces[slot] = gyre_pool_take(&job->comm->pool, use, job->call.buffer[slot].bytes)))
        return GYRE_ERR_MEMORY;
    job->packing[slot].packed = job->pieces[slot]->address;
    job->ticket = job->pieces[slot]->ticket;
    return GYRE_OK;
}

gyre_status_t gyre_job_convert(gyre_job_t *job, int slot, bool packs)
{
    gyre_stream_comm_t *comm = job->comm;
    return job->pieces[slot] ? gyre_packing_enqueue(&job->packing[slot], &comm->pool, comm->stream, packs) : GYRE_OK;
}

gyre_status_t gyre_job_announce(gyre_job_t *job, size_t requests)
{
    if (!(job->requests = calloc(requests, sizeof(ompi_request_t *))))
        return GYRE_ERR_MEMORY;
    job->replays = job->hold;
    job->comm->jobs++;
    gyre_proxy_wake();
    return GYRE_OK;
}

gyre_status_t gyre_job_ring(const gyre_job_t *job)
{
    return gyre_stream_exchange(job->comm->stream, &job->comm->mapped->bell, 0, (uintptr_t)job);
}

int gyre_enqueue_error(const gyre_stream_comm_t *comm, const gyre_call_t *call, gyre_status_t status)
{
    if (status == GYRE_OK)
        return MPI_SUCCESS;
    if (status != GYRE_ERR_RANGE)
        gyre_call_complain(call, gyre_mpi_name(&comm->module->mpi),
                           comm->device->dead            ? "the stream's device has been reset, or CUDA failed on it"
                           : status == GYRE_ERR_INVALID  ? "an earlier call was enqueued only in part"
                           : status == GYRE_ERR_MISMATCH ? gyre_reason_causes[GYRE_REASON_UNEVEN]
                                                         : gyre_status_text(status));
    return status == GYRE_ERR_MEMORY     ? MPI_ERR_NO_MEM
           : status == GYRE_ERR_RANGE    ? MPI_ERR_BUFFER
           : status == GYRE_ERR_MISMATCH ? MPI_ERR_COUNT
                                         : MPI_ERR_OTHER;
}

int gyre_enqueue_conclude(gyre_stream_comm_t *comm, const gyre_call_t *call, gyre_status_t status, uint64_t began)
{
    if (status == GYRE_OK) {
        atomic_fetch_add_explicit(&gyre_stats.enqueued, 1, memory_order_relaxed);
        gyre_record_end(&comm->module->mpi, call, call->reason ? GYRE_PATH_STAGED : GYRE_PATH_NATIVE, began);
    }
    return gyre_enqueue_error(comm, call, status);
}

gyre_status_t gyre_enqueue_enter(const gyre_stream_comm_t *comm, gyre_visit_t *visit)
{
    return comm->broken || !gyre_device_is_alive(comm->device) ? GYRE_ERR_INVALID
                                                               : gyre_context_enter(comm->device->context, visit);
}
