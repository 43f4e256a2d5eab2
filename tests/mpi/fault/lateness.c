/* A rank that stays away until the others have said something. The cases check what, by the communicators' names. */
#include "tests/mpi/fault/fault.h"

#include <stdio.h>

/* Long enough for a second warning to show, if there is one. */
enum { LINGER_MS = 300 };

typedef struct {
    const char *name;
    warmth_t warmth;
    collective_t collective;
    form_t form;
    int words, absent;
} absence_t;

static void stay_away(const absence_t *absence, const char *news)
{
    char text[128];
    snprintf(text, sizeof text, "on %s %s", absence->name, news);
    scenario_meet();
    if (test_rank == absence->absent) {
        fault_await_output(text);
        test_sleep(LINGER_MS);
    }
}

static int attend(const absence_t *absence, MPI_Comm comm, const char *news)
{
    drill_t drill = fault_drill(comm, absence->collective, absence->form, absence->words, MEMORY_PLAIN);
    drill_prepare(&drill);
    int error;
    if (absence->form == PERSISTENT) {
        MPI_Request request = call_issue(&drill.call);
        stay_away(absence, news);
        MPI_Start(&request);
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
    } else {
        stay_away(absence, news);
        error = call_try(&drill.call);
    }
    if (error == MPI_SUCCESS)
        drill_verify(&drill);
    fault_drill_free(&drill);
    return error;
}

/* On a cold communicator the first two allreduces vote, and the third does not. */
static MPI_Comm comm_for(const absence_t *absence)
{
    MPI_Comm comm = fault_comm(absence->warmth, "before");
    if (absence->warmth == COLD && absence->words == SMALL)
        sum_twice(comm, MEMORY_HOST, SMALL, BLOCKING);
    MPI_Comm_set_name(comm, absence->name);
    return comm;
}

static void come_late(const absence_t *absences, int count)
{
    for (const absence_t *absence = absences; absence < absences + count; absence++) {
        MPI_Comm comm = comm_for(absence);
        fault_expect_class(attend(absence, comm, "has waited"), MPI_SUCCESS);
        MPI_Comm_free(&comm);
    }
}

SCENARIO(late_on_one_node, NEEDS_GPU)
{
    static const absence_t absences[] = {
        {"warm", WARM, ALLREDUCE, BLOCKING, LARGE, 2},      {"cold", COLD, ALLGATHER, BLOCKING, LARGE, 0},
        {"unvoted", COLD, ALLREDUCE, BLOCKING, SMALL, 1},   {"nonblocking", WARM, BCAST, NONBLOCKING, LARGE, 0},
        {"persistent", WARM, REDUCE, PERSISTENT, LARGE, 1}, {"tiny", WARM, ALLREDUCE, NONBLOCKING, 1, 2},
    };
    come_late(absences, TEST_LENGTH(absences));
}

SCENARIO(late_across_nodes, NEEDS_GPU)
{
    static const absence_t absences[] = {
        {"large", WARM, ALLREDUCE, BLOCKING, LARGE, 2},
        {"small", WARM, ALLREDUCE, BLOCKING, SMALL, 0},
        {"rooted", WARM, BCAST, BLOCKING, SMALL, 0},
        {"nonblocking", WARM, ALLREDUCE, NONBLOCKING, SMALL, 1},
    };
    come_late(absences, TEST_LENGTH(absences));
}

/* With coll_gyre_timeout. The late rank fails too, and so does every later call, but other communicators work. */
static void come_too_late(const absence_t *absence)
{
    MPI_Comm comm = comm_for(absence);
    fault_expect_class(attend(absence, comm, "timed out"), MPI_ERR_OTHER);
    fault_expect_class(MPI_Allreduce(MPI_IN_PLACE, (int[LARGE]){0}, LARGE, MPI_INT, MPI_SUM, comm), MPI_ERR_OTHER);
    MPI_Comm_free(&comm);
    scenario_meet();
    comm = fault_comm(COLD, "afterwards");
    fault_expect_working(&comm);
}

SCENARIO(too_late, NEEDS_GPU)
{
    come_too_late(&(absence_t){"impatient", WARM, ALLREDUCE, BLOCKING, LARGE, 2});
}

SCENARIO(too_late_for_a_request, NEEDS_GPU)
{
    come_too_late(&(absence_t){"requested", COLD, ALLREDUCE, NONBLOCKING, LARGE, 0});
}

SCENARIO(too_late_without_a_vote, NEEDS_GPU)
{
    const absence_t absence = {"unvoted", COLD, ALLREDUCE, BLOCKING, SMALL, 1};
    attend(&absence, comm_for(&absence), "will never be said");
    test_fail("the call returned");
}

/* A deadlock, with coll_gyre_timeout: the last rank waits on one communicator and the others on another. */
SCENARIO(crossed, NEEDS_GPU)
{
    MPI_Comm comms[] = {fault_comm(WARM, "left"), fault_comm(WARM, "right")};
    drill_t drill = fault_drill(comms[test_rank == test_size - 1], ALLREDUCE, BLOCKING, LARGE, MEMORY_PLAIN);
    scenario_meet();
    fault_expect_class(fault_try(&drill), MPI_ERR_OTHER);
    fault_drill_free(&drill);
    for (int i = 0; i < TEST_LENGTH(comms); i++)
        MPI_Comm_free(&comms[i]);
}
