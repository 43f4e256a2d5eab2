/* Make stream communicators, and release them once their calls have run. */
#include "component/stream/comm.h"

#include "base/lock.h"
#include "base/log.h"
#include "component/common/modex.h"
#include "component/pml/layer.h"
#include "component/stream/callers.h"
#include "component/stream/host.h"
#include "component/stream/job.h"
#include "component/stream/proxy.h"
#include "kernels/activity.h"
#include "kernels/memory.h"
#include "kernels/tenants.h"

#include <unistd.h>

typedef struct entry {
    gyre_stream_comm_t comm;
    struct entry *next;
} entry_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry_t *entries;
static atomic_int key = MPI_KEYVAL_INVALID;
static bool has_threads, ends_with_self, ends_with_sessions;

void gyre_stream_comms_open(void)
{
    /* The proxy calls Open MPI while the program may be in it too. The program's own level stays what it asked for. */
    if (gyre_settings.priority >= 0 && gyre_program_may_enqueue()) {
        opal_set_using_threads(true);
        ompi_mpi_thread_multiple = true;
    }
    has_threads = ompi_mpi_thread_multiple;
}

static gyre_module_t *module_of(ompi_communicator_t *comm)
{
    return (gyre_module_t *)gyre_module_find(comm->c_coll, "gyre");
}

static void await_context(gyre_device_t *device)
{
    gyre_visit_t visit;
    if (gyre_device_is_alive(device) && gyre_context_enter(device->context, &visit) == GYRE_OK) {
        gyre_cuda.cuCtxSynchronize();
        gyre_context_leave(&visit);
    }
}

/* The stream may be gone by now, and a graph may have been launched in another. */
static void release(entry_t *entry)
{
    gyre_stream_comm_t *comm = &entry->comm;
    if (comm->mailbox) {
        await_context(comm->device);
        gyre_proxy_remove(comm);
        gyre_jobs_close(comm);
        gyre_fused_team_close(&comm->team);
        gyre_room_release(&comm->room);
        gyre_pool_close(&comm->pool);
        gyre_memory_unpin(comm->mailbox);
        free(comm->mailbox);
    }
    gyre_eager_close(&comm->eager);
    ompi_communicator_t *own = comm->module->mpi.comm, *hidden = comm->hidden->mpi.comm;
    ompi_comm_free(&hidden);
    OBJ_RELEASE(own);
    free(entry);
}

typedef enum { IN_FREE, IN_CREATE, AT_THE_END } occasion_t;

/* A plain receive holds its communicator, and its message may be in the eager buffer. So does the program, until
 * MPI_Comm_free returns. */
static bool may_have_receives(const gyre_stream_comm_t *comm, MPI_Comm being_freed)
{
    const ompi_communicator_t *own = comm->module->mpi.comm;
    return comm->eager.count && ((const opal_object_t *)own)->obj_reference_count > 1 + (own == being_freed);
}

/* MPI_Comm_free does not wait, so a communicator lingers unless its calls are over and its GPU is known to be idle. */
static bool is_due(gyre_stream_comm_t *comm, occasion_t occasion, MPI_Comm being_freed)
{
    if (occasion == AT_THE_END)
        return true;
    if (comm->handle >= 0 || may_have_receives(comm, being_freed))
        return false;
    return !comm->mailbox || ((occasion == IN_CREATE || gyre_activity_sees_all_streams()) &&
                              gyre_device_is_idle(comm->device) && gyre_jobs_are_over(comm));
}

static void release_due(occasion_t occasion, MPI_Comm being_freed)
{
    entry_t *due = NULL;
    pthread_mutex_lock(&lock);
    for (entry_t **link = &entries, *entry; (entry = *link);) {
        if (is_due(&entry->comm, occasion, being_freed)) {
            *link = entry->next;
            entry->next = due;
            due = entry;
        } else {
            if (occasion == IN_CREATE && entry->comm.device && !gyre_device_is_alive(entry->comm.device))
                gyre_room_release(&entry->comm.room);
            link = &entry->next;
        }
    }
    pthread_mutex_unlock(&lock);
    for (entry_t *entry; (entry = due); release(entry))
        due = entry->next;
}

/* MPI_Finalize starts by deleting MPI_COMM_SELF's attributes. */
static int on_free(MPI_Comm freed, int keyval, void *value, void *unused)
{
    (void)keyval;
    (void)unused;
    pthread_mutex_lock(&lock);
    for (entry_t *entry = entries; entry; entry = entry->next)
        entry->comm.handle = entry == value ? -1 : entry->comm.handle;
    key = freed == MPI_COMM_SELF ? MPI_KEYVAL_INVALID : key;
    pthread_mutex_unlock(&lock);
    release_due(freed == MPI_COMM_SELF ? AT_THE_END : IN_FREE, freed);
    return MPI_SUCCESS;
}

static void after_sessions(void *unused)
{
    (void)unused;
    release_due(AT_THE_END, NULL);
}

static bool have_key(void)
{
    GYRE_LOCK(&lock);
    int made = key;
    if (made == MPI_KEYVAL_INVALID && PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &made, NULL))
        return false;
    key = made;
    if (!ends_with_self && ompi_mpi_state == OMPI_MPI_STATE_INIT_COMPLETED)
        ends_with_self = PMPI_Comm_set_attr(MPI_COMM_SELF, made, NULL) == MPI_SUCCESS;
    if (!ends_with_sessions)
        gyre_ompi_after_sessions(after_sessions);
    ends_with_sessions = true;
    return true;
}

static void gather(void *context, const void *own, void *all, size_t bytes)
{
    gyre_module_t *hidden = context;
    gyre_host_run(hidden, &(gyre_arguments_t){.collective = GYRE_ALLGATHER,
                                              .send = {.buffer = (void *)own, .count = (int)bytes, .type = MPI_BYTE},
                                              .receive = {.buffer = all, .count = (int)bytes, .type = MPI_BYTE}});
}

static int worst_of(gyre_module_t *module, int error)
{
    gyre_host_run(module, &(gyre_arguments_t){.collective = GYRE_ALLREDUCE,
                                              .send.buffer = MPI_IN_PLACE,
                                              .receive = {.buffer = &error, .count = 1, .type = MPI_INT},
                                              .op = MPI_MAX});
    return error;
}

static gyre_status_t bind_stream(gyre_stream_comm_t *comm, CUcontext context)
{
    size_t bytes = gyre_round_up(sizeof *comm->mailbox, (size_t)getpagesize());
    uint64_t mapped = 0;
    if (!(comm->pool.device = comm->device = gyre_device_find(context, NULL)))
        return GYRE_ERR_CUDA;
    if (!(comm->mailbox = aligned_alloc((size_t)getpagesize(), bytes)))
        return GYRE_ERR_MEMORY;
    memset(comm->mailbox, 0, bytes);
    GYRE_TRY(gyre_memory_pin(comm->device, comm->mailbox, bytes, &mapped));
    comm->mapped = (gyre_mailbox_t *)(uintptr_t)mapped;
    comm->poster = (gyre_poster_t){.notices = &comm->mapped->notices, .give_up = &comm->mapped->notes.give_up};
    if (gyre_settings.native)
        gyre_device_arm(comm->device);
    gyre_tenant_join(comm->device);
    gyre_room_claim(&comm->room, comm->device);
    return gyre_proxy_add(comm) ? GYRE_OK : GYRE_ERR_SYSTEM;
}

static int attach(gyre_stream_comm_t *comm, CUcontext context)
{
    if (!has_threads) {
        gyre_warn("MPIX_Stream_comm_create needs Open MPI's thread support, and its caller was loaded too late to turn "
                  "it on: load it before MPI_Init, or ask for MPI_THREAD_MULTIPLE");
        return MPI_ERR_UNSUPPORTED_OPERATION;
    }
    gyre_status_t status = comm->stream ? bind_stream(comm, context) : GYRE_OK;
    if (status == GYRE_OK)
        return MPI_SUCCESS;
    gyre_warn("MPIX_Stream_comm_create cannot use this rank's stream: %s", gyre_status_text(status));
    return status == GYRE_ERR_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
}

static int duplicate(ompi_communicator_t *parent, gyre_stream_comm_t *comm)
{
    MPI_Comm own = MPI_COMM_NULL, hidden = MPI_COMM_NULL;
    int error = PMPI_Comm_dup(parent, &own);
    /* Unlike a duplicate, it inherits no attributes, whose callbacks the program would see. */
    if (!error && (error = PMPI_Comm_split(parent, 0, 0, &hidden)))
        PMPI_Comm_free(&own);
    if (error)
        return error;
    OBJ_RETAIN(own);
    comm->module = module_of(own);
    comm->hidden = module_of(hidden);
    gyre_modex_matches(&comm->module->mpi);
    gyre_modex_matches(&comm->hidden->mpi);
    return MPI_SUCCESS;
}

int gyre_stream_comm_create(ompi_communicator_t *parent, int handle, CUcontext context, CUstream stream,
                            ompi_communicator_t **made)
{
    gyre_module_t *module = module_of(parent);
    if (!module || !gyre_modex_matches(&module->mpi))
        return MPI_ERR_UNSUPPORTED_OPERATION;
    release_due(IN_CREATE, NULL);
    entry_t *entry = have_key() ? calloc(1, sizeof *entry) : NULL;
    if (!entry)
        return MPI_ERR_NO_MEM;
    gyre_stream_comm_t *comm = &entry->comm;
    *comm = (gyre_stream_comm_t){.handle = handle, .stream = stream, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&comm->open);
    TAILQ_INIT(&comm->ended);
    TAILQ_INIT(&comm->lingering);
    TAILQ_INIT(&comm->running);
    int error = duplicate(parent, comm);
    if (error) {
        free(entry);
        return error;
    }
    MPI_Comm own = comm->module->mpi.comm;
    error = attach(comm, context);
    if ((error = worst_of(comm->hidden, error ? error : PMPI_Comm_set_attr(own, key, entry)))) {
        PMPI_Comm_free(&own);
        release(entry);
        return error;
    }
    comm->fuses =
        gyre_fused_team_open(&comm->team, comm->device, &comm->room, comm->mapped ? &comm->mapped->notes : NULL,
                             ompi_comm_rank(own), ompi_comm_size(own), gather, comm->hidden);
    if (!comm->fuses) {
        gyre_fused_team_close(&comm->team);
        gyre_room_shrink(&comm->room);
    }
    if (gyre_eager_open(&comm->eager, comm->device, gyre_layer_is_installed(), ompi_comm_rank(own), ompi_comm_size(own),
                        gather, comm->hidden) != GYRE_OK)
        ompi_mpi_abort(own, MPI_ERR_NO_MEM);
    if (!comm->fuses && !comm->eager.base)
        gyre_room_release(&comm->room);
    GYRE_LOCK(&lock);
    entry->next = entries;
    entries = entry;
    *made = own;
    return MPI_SUCCESS;
}

gyre_stream_comm_t *gyre_stream_comm_of(ompi_communicator_t *comm)
{
    entry_t *entry = NULL;
    int found = 0;
    if (key != MPI_KEYVAL_INVALID)
        PMPI_Comm_get_attr(comm, key, (void *)&entry, &found);
    return found && entry && entry->comm.stream ? &entry->comm : NULL;
}

bool gyre_stream_is_in_use(int handle)
{
    GYRE_LOCK(&lock);
    for (const entry_t *entry = entries; entry; entry = entry->next)
        if (entry->comm.handle == handle)
            return true;
    return false;
}

void gyre_stream_comms_close(void)
{
    gyre_proxy_stop();
    entries = NULL;
    key = MPI_KEYVAL_INVALID;
    ends_with_self = ends_with_sessions = false;
}
