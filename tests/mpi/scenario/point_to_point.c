/* Beside a CUDA-aware Open MPI, whose transports map the same allocations as gyre does. */
#include "tests/mpi/scenario/scenario.h"

#include <mpi-ext.h>
#include <stdio.h>
#include <stdlib.h>

enum { TAG = 5 };

static void require_cuda_aware_mpi(void)
{
    if (MPIX_Query_cuda_support())
        return;
    test_finish();
    printf("this Open MPI is not CUDA-aware\n");
    exit(TEST_EXIT_SKIPPED);
}

/* Each rank's input goes to the next rank's output. */
static void pass_around(sum_t *sum)
{
    int next = (test_rank + 1) % test_size, previous = (test_rank + test_size - 1) % test_size;
    sum_fill(sum);
    MPI_Sendrecv(sum->input.at, floats_in(&sum->input), MPI_FLOAT, next, TAG, sum->output.at, floats_in(&sum->output),
                 MPI_FLOAT, previous, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    floats_expect(&sum->output, previous + 1, sum->salt);
}

/* Either side may be the first to map a buffer, or the first to drop it, and new buffers get the old addresses. */
SCENARIO(sends_between_collectives, NEEDS_GPU)
{
    static const size_t sizes[] = {3000 * TEST_KIB, 3000 * TEST_KIB, 64, 2500 * TEST_KIB, 200 * TEST_KIB};
    require_cuda_aware_mpi();
    for (int round = 0; round < (int)scenario_size(10, 100); round++) {
        sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, sizes[round % TEST_LENGTH(sizes)] / sizeof(float));
        sum.salt = 100 * (size_t)round;
        if (round % 2)
            pass_around(&sum);
        for (form_t form = BLOCKING; form < FORMS; form++)
            sum_run(&sum, form);
        pass_around(&sum);
        sum_run(&sum, BLOCKING);
        sum_destroy(&sum);
    }
}
