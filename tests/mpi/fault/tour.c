/* A short program that takes each of gyre's ways once, for cases that make some of its CUDA calls fail. */
#include "tests/mpi/fault/fault.h"

#include <stdatomic.h>
#include <stdio.h>

typedef struct {
    const char *name;
    collective_t collective;
    form_t form;
    int words, times;
    memory_t kind;
    enum { PLAIN, STRIDED, BEHIND_WORK, FIRST_ON_HOST } twist;
} stop_t;

/* The cases' rules make an allreduce of LARGE words take the ring. */
static const stop_t stops[] = {
    {"staged without a vote", BCAST, BLOCKING, SMALL, 1, MEMORY_PLAIN, PLAIN},
    {"staged with gaps", GATHER, NONBLOCKING, SMALL, 1, MEMORY_PLAIN, STRIDED},
    {"through scratch, then mapped", ALLREDUCE, BLOCKING, SMALL, 3, MEMORY_PLAIN, PLAIN},
    {"a derived type", ALLGATHER, BLOCKING, SMALL, 1, MEMORY_PLAIN, STRIDED},
    {"behind the default stream", ALLTOALLV, NONBLOCKING, SMALL, 1, MEMORY_PLAIN, BEHIND_WORK},
    {"persistent", REDUCE, PERSISTENT, SMALL, 1, MEMORY_POOL, PLAIN},
    {"the ring", ALLREDUCE, BLOCKING, LARGE, 2, MEMORY_PLAIN, PLAIN},
    {"staged after a vote", ALLREDUCE, BLOCKING, SMALL, 1, MEMORY_PLAIN, FIRST_ON_HOST},
    {"on the host", ALLREDUCE, BLOCKING, SMALL, 1, MEMORY_HOST, PLAIN},
};

static void hold_the_stream(void *released)
{
    while (!*(atomic_bool *)released)
        test_sleep(1);
}

/* The default stream is busy at the call and idle before the wait, so that gyre polls it only a few times. */
static int try_behind_work(const call_t *call)
{
    atomic_bool released = false;
    CUDA(cuLaunchHostFunc(NULL, hold_the_stream, &released));
    MPI_Request request = call_issue(call);
    released = true;
    CUDA(cuStreamSynchronize(NULL));
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void visit(MPI_Comm comm, const stop_t *stop, bool may_fail)
{
    memory_t kind = stop->twist == FIRST_ON_HOST && test_rank == 0 ? MEMORY_HOST : stop->kind;
    drill_t drill = fault_drill(comm, stop->collective, stop->form, stop->words, kind);
    drill.root = 1;
    drill.strided = stop->twist == STRIDED;
    for (int i = 0; i < stop->times; i++) {
        test_doing("%s", stop->name);
        drill.salt = (uint32_t)(100 * (stop - stops) + i);
        drill_prepare(&drill);
        int error = stop->twist == BEHIND_WORK ? try_behind_work(&drill.call) : call_try(&drill.call);
        CHECK(error == MPI_SUCCESS || (may_fail && stop->kind != MEMORY_HOST), "the call gave the error class %d",
              error);
        if (error == MPI_SUCCESS)
            drill_verify(&drill);
        else
            fprintf(stderr, "rank %d got an error at: %s\n", test_rank, stop->name);
    }
    fault_drill_free(&drill);
}

static void travel(bool may_fail)
{
    MPI_Comm comm = fault_comm(COLD, "tour");
    for (int i = 0; i < TEST_LENGTH(stops); i++)
        visit(comm, &stops[i], may_fail);
    MPI_Comm_free(&comm);
}

SCENARIO(tour, NEEDS_GPU)
{
    travel(false);
}

SCENARIO(tour_with_errors, NEEDS_GPU)
{
    travel(true);
}
