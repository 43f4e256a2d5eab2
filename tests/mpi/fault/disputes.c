/* Ranks that disagree. The last rank is the odd one; the cases check the messages by the communicators' names. */
#include "tests/mpi/fault/fault.h"

enum { COLLECTIVE, SIZE, TYPE, OPERATION, ROOT, SUBJECTS };
static const char *const subjects[SUBJECTS] = {"collective", "size", "type", "operation", "root"};

static bool is_odd(void)
{
    return test_rank == test_size - 1;
}

static void differ(call_t *call, int subject)
{
    if (subject == COLLECTIVE)
        call->collective = SCAN;
    else if (subject == SIZE)
        call->receive.count++;
    else if (subject == TYPE)
        call->receive.type = MPI_FLOAT;
    else if (subject == OPERATION)
        call->op = MPI_MAX;
    else
        call->root = 1;
}

static int dispute(MPI_Comm comm, form_t form, int subject, int words)
{
    drill_t drill = fault_drill(comm, REDUCE, form, words, MEMORY_PLAIN);
    drill_prepare(&drill);
    if (is_odd())
        differ(&drill.call, subject);
    int error = call_try(&drill.call);
    fault_drill_free(&drill);
    return error;
}

SCENARIO(disagree, NEEDS_GPU)
{
    for (warmth_t warmth = COLD; warmth <= WARM; warmth++) {
        for (form_t form = BLOCKING; form < FORMS; form++) {
            for (int subject = 0; subject < SUBJECTS; subject++) {
                MPI_Comm comm =
                    fault_comm(warmth, "%s-%s-%s", warmth ? "warm" : "cold", form_names[form], subjects[subject]);
                fault_expect_class(dispute(comm, form, subject, LARGE), MPI_ERR_ARG);
                fault_expect_working(&comm);
            }
        }
    }
}

SCENARIO(disagree_fatally, NEEDS_GPU)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    dispute(MPI_COMM_WORLD, BLOCKING, SIZE, LARGE);
    test_fail("the call returned");
}

/* With coll_gyre_check=1, like the two that follow. */
SCENARIO(disagree_in_a_small_call, NEEDS_GPU)
{
    MPI_Comm comm = fault_comm(COLD, "small");
    fault_expect_class(dispute(comm, BLOCKING, ROOT, SMALL), MPI_ERR_ARG);
    fault_expect_working(&comm);
}

/* The odd rank sends one word too many to each of the others, so several ranks find a mismatch. */
SCENARIO(counts_differ, NEEDS_GPU)
{
    static const collective_t varying[] = {ALLTOALLV, GATHERV, ALLGATHERV};
    for (int i = 0; i < TEST_LENGTH(varying); i++) {
        for (form_t form = BLOCKING; form < FORMS; form++) {
            MPI_Comm comm =
                fault_comm((warmth_t)((i + form) % 2), "%s-%s", form_names[form], collective_names[varying[i]]);
            drill_t drill = fault_drill(comm, varying[i], form, SMALL, MEMORY_PLAIN);
            drill_prepare(&drill);
            drill.call.send.count += is_odd();
            for (int peer = 0; peer < test_size - 1; peer++)
                drill.counts[0][peer] += is_odd();
            fault_expect_class(call_try(&drill.call), MPI_ERR_COUNT);
            fault_drill_free(&drill);
            fault_expect_working(&comm);
        }
    }
}

SCENARIO(agree, NEEDS_GPU)
{
    MPI_Comm comm = fault_comm(COLD, "agreeing");
    for (int i = 0; i < DRILL_COLLECTIVES * FORMS; i++) {
        drill_t drill = fault_drill(comm, drill_collectives[i / FORMS], (form_t)(i % FORMS), SMALL,
                                    i % 2 ? MEMORY_PLAIN : MEMORY_HOST);
        fault_expect_class(fault_try(&drill), MPI_SUCCESS);
        fault_drill_free(&drill);
    }
    MPI_Comm_free(&comm);
}
