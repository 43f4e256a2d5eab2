/* Take messages out of the PML for probes, and find them again. */
#include "component/pml/stash.h"

#include "base/lock.h"

#include <sched.h>

atomic_int gyre_stash_count;

/* Receives share the first, and a probe has it alone while messages are in neither place. The second guards the list.
 */
static pthread_rwlock_t matching = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int takers; /* probes that want the first alone */
static TAILQ_HEAD(, gyre_stashed) stash = TAILQ_HEAD_INITIALIZER(stash);

/* It fails for a receive that Open MPI's progress posts under this thread's own probe. */
bool gyre_stash_lock(void)
{
    return opal_using_threads() && pthread_rwlock_rdlock(&matching) == 0;
}

/* Threads that poll would otherwise keep the lock among themselves for ever. */
static bool lock_for_probe(void)
{
    while (takers)
        sched_yield();
    return gyre_stash_lock();
}

void gyre_stash_unlock(bool locked)
{
    if (locked)
        pthread_rwlock_unlock(&matching);
}

static gyre_stashed_t *find(ompi_communicator_t *comm, int source, int tag)
{
    gyre_stashed_t *stashed = NULL;
    TAILQ_FOREACH (stashed, &stash, link)
        if (stashed->comm == comm && (source == MPI_ANY_SOURCE || source == stashed->status.MPI_SOURCE) &&
            (tag == MPI_ANY_TAG || tag == stashed->status.MPI_TAG))
            break;
    return stashed;
}

gyre_stashed_t *gyre_stash_take(ompi_communicator_t *comm, int source, int tag)
{
    if (!gyre_stash_count)
        return NULL;
    GYRE_LOCK(&list_lock);
    gyre_stashed_t *stashed = find(comm, source, tag);
    if (stashed) {
        TAILQ_REMOVE(&stash, stashed, link);
        gyre_stash_count--;
    }
    return stashed;
}

void gyre_stashed_free(gyre_stashed_t *stashed)
{
    OBJ_RELEASE(stashed->comm);
    explicit_bzero(&stashed->token, sizeof stashed->token);
    free(stashed);
}

static bool may_be_token(ompi_communicator_t *comm, const ompi_status_public_t *status)
{
    return status->_ucount == GYRE_TOKEN_BYTES && gyre_endpoint_of(comm, status->MPI_SOURCE)->sends_tokens;
}

/* The message has left the PML, so there is no way back from a failure. */
static gyre_stashed_t *read_message(ompi_communicator_t *comm, ompi_message_t *handle,
                                    const ompi_status_public_t *status)
{
    gyre_stashed_t *stashed = calloc(1, sizeof *stashed);
    bool reads = status->_ucount == GYRE_TOKEN_BYTES;
    if (!stashed ||
        (reads && gyre_pml.pml_mrecv(&stashed->token, GYRE_TOKEN_BYTES, MPI_BYTE, &handle, MPI_STATUS_IGNORE))) {
        ompi_mpi_abort(comm, MPI_ERR_OTHER);
        abort();
    }
    OBJ_RETAIN(comm);
    stashed->comm = comm;
    stashed->status.MPI_SOURCE = status->MPI_SOURCE; /* a probe need not set the other fields */
    stashed->status.MPI_TAG = status->MPI_TAG;
    stashed->status._ucount = status->_ucount;
    stashed->handle = reads ? NULL : handle;
    return stashed;
}

static void take_up_to(ompi_communicator_t *comm, int source, int tag)
{
    takers++;
    bool locked = opal_using_threads() && pthread_rwlock_wrlock(&matching) == 0;
    takers--;
    for (int found = 1, last = MPI_ANY_TAG; last != tag;) {
        ompi_message_t *handle = NULL;
        ompi_status_public_t status = ompi_status_empty;
        if (gyre_pml.pml_improbe(source, MPI_ANY_TAG, comm, &found, &handle, &status) != OMPI_SUCCESS || !found)
            break;
        gyre_stashed_t *stashed = read_message(comm, handle, &status);
        last = status.MPI_TAG;
        GYRE_LOCK(&list_lock);
        TAILQ_INSERT_TAIL(&stash, stashed, link);
        gyre_stash_count++;
    }
    gyre_stash_unlock(locked);
}

/* A probe leaves MPI_ERROR alone. */
static void report(const gyre_stashed_t *stashed, ompi_status_public_t *status)
{
    bool is_token = !stashed->handle && gyre_token_is_genuine(&stashed->token);
    status->MPI_SOURCE = stashed->status.MPI_SOURCE;
    status->MPI_TAG = stashed->status.MPI_TAG;
    status->_ucount = is_token ? stashed->token.bytes : stashed->status._ucount;
    status->_cancelled = 0;
}

static int hand_out(gyre_stashed_t *stashed, ompi_message_t **handle, ompi_status_public_t *status)
{
    report(stashed, status);
    if (stashed->handle) {
        *handle = stashed->handle;
        gyre_stashed_free(stashed);
        return OMPI_SUCCESS;
    }
    if (!(*handle = OBJ_NEW(ompi_message_t))) /* Open MPI's own list needs 16-byte atomics */
        return OMPI_ERR_OUT_OF_RESOURCE;
    (*handle)->comm = stashed->comm;
    (*handle)->peer = status->MPI_SOURCE;
    (*handle)->req_ptr = stashed;
    (*handle)->count = SIZE_MAX;
    return OMPI_SUCCESS;
}

int gyre_stash_adopt(ompi_communicator_t *comm, ompi_message_t **handle, ompi_status_public_t *status)
{
    return may_be_token(comm, status) ? hand_out(read_message(comm, *handle, status), handle, status) : OMPI_SUCCESS;
}

gyre_stashed_t *gyre_stash_redeem(ompi_message_t **handle)
{
    gyre_stashed_t *stashed = (*handle)->req_ptr;
    if ((*handle)->m_f_to_c_index != MPI_UNDEFINED)
        opal_pointer_array_set_item(&ompi_message_f_to_c_table, (*handle)->m_f_to_c_index, NULL);
    OBJ_RELEASE(*handle);
    *handle = MPI_MESSAGE_NULL;
    return stashed;
}

static bool peek(int source, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    if (!gyre_stash_count)
        return false;
    GYRE_LOCK(&list_lock);
    const gyre_stashed_t *stashed = find(comm, source, tag);
    if (stashed)
        report(stashed, status);
    return stashed != NULL;
}

static int probe_and_match(int source, int tag, ompi_communicator_t *comm, int *found, ompi_message_t **handle,
                           ompi_status_public_t *status)
{
    bool locked = lock_for_probe();
    gyre_stashed_t *stashed = gyre_stash_take(comm, source, tag);
    *found = 1;
    int result = stashed ? OMPI_SUCCESS : gyre_pml.pml_improbe(source, tag, comm, found, handle, status);
    gyre_stash_unlock(locked);
    if (stashed)
        return hand_out(stashed, handle, status);
    return result == OMPI_SUCCESS && *found ? gyre_stash_adopt(comm, handle, status) : result;
}

int gyre_stash_probe(int source, int tag, ompi_communicator_t *comm, int *found, ompi_message_t **handle,
                     ompi_status_public_t *status)
{
    if (handle)
        return probe_and_match(source, tag, comm, found, handle, status);
    for (;;) {
        bool locked = lock_for_probe(), stashed = peek(source, tag, comm, status);
        *found = 1;
        int result = stashed ? OMPI_SUCCESS : gyre_pml.pml_iprobe(source, tag, comm, found, status);
        gyre_stash_unlock(locked);
        if (stashed || result != OMPI_SUCCESS || !*found || !may_be_token(comm, status))
            return result;
        take_up_to(comm, status->MPI_SOURCE, status->MPI_TAG);
    }
}
