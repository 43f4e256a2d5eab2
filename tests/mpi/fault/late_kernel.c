/* A call times out while one rank's kernel has yet to run. With coll_gyre_timeout, and a launch by every rank. */
#include "tests/mpi/fault/fault.h"
#include "tests/mpi/support/spinner.h"

#include <pthread.h>

enum { FLOATS = 40000, AFTER_TIMING_OUT_MS = 500 };

/* While this free waits for the spinner, the driver holds back every other thread's launches. */
static void *hold_launches(void *victim)
{
    CUDA(cuCtxSetCurrent(test_context));
    buffer_free(victim);
    return NULL;
}

static void *release_late(void *spinner)
{
    fault_await_output("has waited");
    test_sleep(1000 + AFTER_TIMING_OUT_MS);
    spinner_release(spinner);
    return NULL;
}

static void time_out(sum_t *sum)
{
    spinner_t spinner = spinner_create();
    buffer_t victim = buffer_allocate(MEMORY_PLAIN, 1);
    bool late = test_rank == test_size - 1;
    call_t call = sum_call(sum, NONBLOCKING);
    pthread_t holder, releaser;
    sum_fill(sum);
    MPI_Request request = late ? call_issue(&call) : MPI_REQUEST_NULL;
    if (late) {
        spinner_start(&spinner);
        pthread_create(&holder, NULL, hold_launches, &victim);
        pthread_create(&releaser, NULL, release_late, &spinner);
        test_sleep(100);
    }
    scenario_meet();
    if (late) {
        pthread_join(holder, NULL);
        pthread_join(releaser, NULL);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        fault_expect_class(call_try(&call), MPI_ERR_OTHER);
        floats_write(&sum->output, 0, 0);
    }
}

SCENARIO(kernel_comes_too_late, NEEDS_THREADS)
{
    MPI_Comm comm = fault_comm(WARM, "failing"), others;
    MPI_Comm_split(MPI_COMM_WORLD, test_rank == test_size - 1, 0, &others);
    sum_t sum = sum_create(comm, MEMORY_PLAIN, FLOATS), next = sum_create(others, MEMORY_POOL, FLOATS);
    for (int use = 0; use < 3; use++) {
        sum_run(&sum, NONBLOCKING);
        sum_run(&next, BLOCKING);
    }
    time_out(&sum);
    sum_run(&next, BLOCKING);
    CUDA(cuCtxSynchronize());
    scenario_meet();
    if (test_rank != test_size - 1)
        floats_expect(&sum.output, 0, 0);
}
