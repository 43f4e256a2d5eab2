/* Publish and compare modex records. Ranks that differ would wait for each other's votes for ever. In a small
 * communicator everyone reads every record, so all agree not to vote. In a large one a rank reads only its partners'
 * records, and a difference ends the job. */
#include "component/common/modex.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/numbers.h"

#include <unistd.h>

enum { SMALL_COMMUNICATOR = 64, REMEMBERED = 256, DIFFERENCE_BYTES = 88, TRIES = 5, PAUSE_MICROSECONDS = 50000 };

typedef struct {
    char version[16];
    uint16_t settings[GYRE_SHARED_PARAMETERS];
    gyre_contact_t contact;
} record_t;

static record_t own;
static const gyre_fingerprint_t *fingerprint;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool published, warned;

/* Open MPI puts a component's version in the name of what it publishes, and other versions must find this too. */
static const mca_base_component_t key = {.mca_type_name = "coll", .mca_component_name = "gyre"};

/* A lookup takes tens of microseconds, and seconds if there is no record. */
static struct {
    uint64_t process; /* plus 1 */
    char difference[DIFFERENCE_BYTES];
} known[REMEMBERED];

void gyre_modex_publish(const mca_base_component_t *component, const gyre_fingerprint_t *settings,
                        const gyre_contact_t *contact)
{
    own.contact = contact ? *contact : (gyre_contact_t){0};
    fingerprint = settings;
    snprintf(own.version, sizeof own.version, "%d.%d.%d", component->mca_component_major_version,
             component->mca_component_minor_version, component->mca_component_release_version);
    memcpy(own.settings, settings->hashes, sizeof own.settings);
    published = gyre_ompi_publish(&key, &own, sizeof own) == OPAL_SUCCESS;
    if (!published)
        gyre_warn("cannot publish this process's card through PMIx");
}

/* If the launcher fetches data on demand, every process publishes the name of its PML, and its data travels in one
 * piece. Waiting for the wanted key itself would then never end if there is none. */
static int await_data(opal_process_name_t name)
{
    static const mca_base_component_t pml = {
        .mca_type_name = "pml", .mca_component_name = "base", .mca_component_major_version = 2};
    void *data = NULL;
    size_t bytes = 0;
    int result = gyre_ompi_fetch(&pml, name, GYRE_FETCH_WHENEVER, &data, &bytes);
    free(data);
    return result;
}

int gyre_modex_fetch(const mca_base_component_t *wanted, opal_process_name_t name, void **data, size_t *bytes)
{
    *data = NULL;
    int result = OPAL_SUCCESS;
    if (opal_pmix_collect_all_data) {
        result = gyre_ompi_fetch(wanted, name, GYRE_FETCH_SOON, data, bytes);
        if (result != OPAL_ERR_NOT_FOUND && result != OPAL_ERR_TIMEOUT)
            return result;
    } else if ((result = await_data(name)) != OPAL_SUCCESS) {
        return result;
    }
    result = gyre_ompi_fetch(wanted, name, GYRE_FETCH_AT_ONCE, data, bytes);
    return result == OPAL_ERR_NOT_FOUND ? OPAL_SUCCESS : result;
}

/* NULL only if the process certainly has none. The other ranks may read the record that this one cannot, so no
 * guess is safe, and the job ends. */
static record_t *read_record(ompi_communicator_t *comm, int rank, size_t *bytes)
{
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, rank);
    int result = OPAL_SUCCESS;
    for (int tries = 0; tries < TRIES; usleep(PAUSE_MICROSECONDS << tries++)) {
        void *record = NULL;
        if ((result = gyre_modex_fetch(&key, name, &record, bytes)) == OPAL_SUCCESS)
            return record;
    }
    gyre_warn("cannot read the card of rank %d (process %u) through PMIx: %s, so the job cannot go on. Try --mca "
              "pmix_base_collect_data 1",
              rank, (unsigned)name.vpid, opal_strerror(result));
    ompi_mpi_abort(comm, MPI_ERR_OTHER);
    return NULL;
}

static bool is_of_this_version(const record_t *record, size_t bytes)
{
    return bytes == sizeof own && memcmp(record->version, own.version, sizeof own.version) == 0;
}

gyre_contact_t gyre_modex_contact(ompi_communicator_t *comm, int rank)
{
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, rank);
    if (name.jobid != OPAL_PROC_MY_NAME.jobid)
        return (gyre_contact_t){0};
    if (name.vpid == OPAL_PROC_MY_NAME.vpid)
        return own.contact;
    size_t bytes = 0;
    record_t *record = read_record(comm, rank, &bytes);
    gyre_contact_t contact = record && is_of_this_version(record, bytes) ? record->contact : (gyre_contact_t){0};
    free(record);
    return contact;
}

static void compare(ompi_communicator_t *comm, int rank, char difference[DIFFERENCE_BYTES])
{
    size_t record_bytes = 0;
    record_t *record = read_record(comm, rank, &record_bytes);
    *difference = 0;
    if (!record)
        snprintf(difference, DIFFERENCE_BYTES, "runs without gyre");
    else if (!is_of_this_version(record, record_bytes))
        snprintf(difference, DIFFERENCE_BYTES, "runs another version of gyre (%.*s, not %s)",
                 (int)gyre_min(record_bytes, sizeof own.version), record->version, own.version);
    for (int i = 0; record && !*difference && i < GYRE_SHARED_PARAMETERS; i++)
        if (record->settings[i] != own.settings[i])
            snprintf(difference, DIFFERENCE_BYTES, "has other settings: coll_gyre_%s differs", fingerprint->names[i]);
    free(record);
}

/* In words that last until the next question; NULL if the rank is like this one. */
static const char *difference_of(ompi_communicator_t *comm, int rank)
{
    if (rank == ompi_comm_rank(comm))
        return published ? NULL : "has no card";
    uint64_t process = gyre_ompi_process(comm, rank);
    size_t at = process % REMEMBERED;
    if (known[at].process != process + 1)
        compare(comm, rank, known[at].difference);
    known[at].process = process + 1;
    return *known[at].difference ? known[at].difference : NULL;
}

static void complain(gyre_mpi_comm_t *mpi, int rank, const char *consequence)
{
    gyre_oob_t *oob = &mpi->oob;
    gyre_warn("rank %d on %s of %s %s, so %s. Start every rank with the same gyre and the same parameters", rank,
              oob->host(oob, rank), oob->name(oob), difference_of(mpi->comm, rank), consequence);
}

static bool all_are_alike(gyre_mpi_comm_t *mpi)
{
    bool lowest = true; /* of the ranks that are like this one: it speaks for them */
    for (int rank = 0; rank < mpi->oob.size; rank++) {
        if (!difference_of(mpi->comm, rank)) {
            lowest &= rank >= mpi->oob.rank;
            continue;
        }
        for (int lower = rank + 1; lowest && lower < mpi->oob.rank; lower++)
            lowest = difference_of(mpi->comm, lower) != NULL;
        if (lowest && !warned)
            complain(mpi, rank, "its collectives on device memory go through the host");
        warned = true;
        return false;
    }
    return true;
}

static void check_partners(gyre_mpi_comm_t *mpi)
{
    const gyre_oob_t *oob = &mpi->oob;
    for (int distance = 1; distance < oob->size; distance *= 2) {
        int rank = (oob->rank + distance) % oob->size;
        if (difference_of(mpi->comm, rank)) {
            complain(mpi, rank, "the job cannot go on");
            ompi_mpi_abort(mpi->comm, MPI_ERR_OTHER);
        }
    }
}

static int meet(gyre_mpi_comm_t *mpi)
{
    if (OMPI_COMM_IS_INTER(mpi->comm))
        return GYRE_RANKS_UNLIKE;
    if (mpi->oob.size > SMALL_COMMUNICATOR)
        check_partners(mpi);
    else if (!all_are_alike(mpi))
        return GYRE_RANKS_UNLIKE;
    return GYRE_RANKS_ALIKE;
}

bool gyre_modex_matches(gyre_mpi_comm_t *mpi)
{
    if (mpi->ranks == GYRE_RANKS_NOT_MET) {
        GYRE_LOCK(&lock);
        if (mpi->ranks == GYRE_RANKS_NOT_MET)
            mpi->ranks = meet(mpi);
    }
    return mpi->ranks == GYRE_RANKS_ALIKE;
}

/* In a large communicator a difference ends the job instead. */
bool gyre_modex_will_match(ompi_communicator_t *comm)
{
    bool alike = !OMPI_COMM_IS_INTER(comm);
    GYRE_LOCK(&lock);
    for (int rank = 0; alike && ompi_comm_size(comm) <= SMALL_COMMUNICATOR && rank < ompi_comm_size(comm); rank++)
        alike = !difference_of(comm, rank);
    return alike;
}
