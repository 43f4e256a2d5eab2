/* Add the ranks' counters up in MPI_Finalize.
 *
 * A collective would hang if a rank lacked gyre or the summary. So those that have both say so through PMIx, and a
 * binomial tree leads around the rest: an aligned block of 2^k ranks is spoken for by its lowest rank that takes part.
 *
 *     0 ◀── 1     2     3        here 2 takes no part, so 3 speaks for that block
 *     ▲─────────────────┘
 *
 * If all take part, a rank makes at most log N look-ups and receives at most log N messages, all of one size.
 */
#include "component/insight/summary.h"

#include "base/log.h"
#include "base/settings.h"
#include "component/common/modex.h"

#include "ompi/mca/hook/base/base.h"

/* No gather is under way by then, and no receive of the program's can match a collective's tag. */
enum { TAG = MCA_COLL_BASE_TAG_GATHER };

/* Only ranks that lay a summary out alike can add them up. */
static uint32_t layout[] = {GYRE_MAJOR, GYRE_MINOR, GYRE_RELEASE, sizeof(gyre_summary_t)};

static gyre_summary_t summary, received;
static ompi_hook_base_component_t hook;
static bool armed;

static const mca_base_component_t key = {.mca_type_name = "coll",
                                         .mca_component_name = "gyre_summary",
                                         MCA_BASE_MAKE_VERSION(component, GYRE_MAJOR, GYRE_MINOR, GYRE_RELEASE)};

static bool takes_part(int rank)
{
    void *theirs = NULL;
    size_t bytes = 0;
    opal_process_name_t name = ompi_group_get_proc_name(MPI_COMM_WORLD->c_local_group, rank);
    bool alike = gyre_modex_fetch(&key, name, &theirs, &bytes) == OPAL_SUCCESS && theirs && bytes == sizeof layout &&
                 memcmp(theirs, layout, bytes) == 0;
    free(theirs);
    return alike;
}

/* -1 if it has none. */
static int speaker_of(int first, int ranks)
{
    for (int rank = first; rank - first < ranks && rank < ompi_comm_size(MPI_COMM_WORLD); rank++)
        if (takes_part(rank))
            return rank;
    return -1;
}

static void start_with_own(int rank)
{
    summary.ranks = 1;
    gyre_counters_copy(&summary.counters);
    gyre_waits_copy(&summary.waits, rank);
}

static bool succeeds(int result, int peer)
{
    if (result != OMPI_SUCCESS)
        gyre_warn("the summary is incomplete: Open MPI's transport to rank %d failed with error %d", peer, result);
    return result == OMPI_SUCCESS;
}

static void add_from(int peer)
{
    if (!succeeds(
            MCA_PML_CALL(recv(&received, sizeof received, MPI_BYTE, peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE)),
            peer))
        return;
    summary.ranks += received.ranks;
    gyre_counters_merge(&summary.counters, &received.counters);
    gyre_waits_merge(&summary.waits, &received.waits);
}

static void send_to(int peer)
{
    succeeds(
        MCA_PML_CALL(send(&summary, sizeof summary, MPI_BYTE, peer, TAG, MCA_PML_BASE_SEND_STANDARD, MPI_COMM_WORLD)),
        peer);
}

static void gather(void)
{
    int rank = ompi_comm_rank(MPI_COMM_WORLD);
    start_with_own(rank);
    for (int block = 1; block < ompi_comm_size(MPI_COMM_WORLD); block *= 2) {
        int peer = speaker_of((rank ^ block) & ~(block - 1), block);
        if (peer > rank) {
            add_from(peer);
        } else if (peer >= 0) {
            send_to(peer);
            return;
        }
    }
    gyre_summary_print(&summary, MPI_COMM_WORLD);
}

static int at_finalize(MPI_Comm self, int keyval, void *value, void *state)
{
    (void)self;
    (void)value;
    (void)state;
    gather();
    ompi_hook_base_deregister_callbacks(&hook);
    PMPI_Comm_free_keyval(&keyval); /* Open MPI 5 does not shut down while one is left */
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting MPI_COMM_SELF's attributes, the first one last. So libraries that clean up in theirs
 * have finished communicating, and their calls are in the summary. */
static void after_init(int argc, char **argv, int requested, int *provided)
{
    (void)argc;
    (void)argv;
    (void)requested;
    (void)provided;
    int keyval = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &keyval, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
}

/* A rank without the summary says so too, since PMIx takes two seconds to give up on a key that is not there. */
void gyre_summary_open(void)
{
    size_t bytes = gyre_settings.summary ? sizeof layout : 1;
    if (gyre_ompi_publish(&key, layout, bytes) == OPAL_SUCCESS || !gyre_settings.summary)
        return;
    gyre_warn("cannot tell the other ranks about the summary through PMIx, so this rank is left out of it");
    gyre_settings.summary = false;
}

void gyre_summary_arm(void)
{
    hook.hookm_mpi_init_bottom = after_init;
    if (!armed)
        ompi_hook_base_register_callbacks(&hook);
    armed = true;
}

/* Sessions end without any moment at which all processes can talk. */
void gyre_summary_close(int rank)
{
    if (!armed && rank == 0) {
        start_with_own(rank);
        gyre_summary_print(&summary, NULL);
    }
    armed = false;
}
