/* Programs without device memory, which must not notice gyre. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/levels.h"

#include <stdio.h>

/* Must come before any use of CUDA. Cases compare the number of threads with that of a run without gyre. */
SCENARIO(host_only, NEEDS_NO_GPU)
{
    for (size_t floats = 1; floats < 200000; floats *= 10)
        for (form_t form = BLOCKING; form < FORMS; form++)
            sum_twice(MPI_COMM_WORLD, MEMORY_HOST, floats, form);
    int count;
    CHECK(!gyre_driver_open() || gyre_cuda.cuDeviceGetCount(&count) == CUDA_ERROR_NOT_INITIALIZED,
          "something has initialised CUDA");
    printf("rank %d has %ld threads\n", test_rank, levels_count("/proc/self/task"));
}

/* Programs count on a small broadcast to let its root go on. */
SCENARIO(small_broadcast_does_not_synchronise, NEEDS_NO_GPU)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int round = 1; round <= 5; round++) {
        int value = test_rank ? 0 : round;
        if (test_rank)
            scenario_meet();
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        if (!test_rank)
            scenario_meet();
        CHECK(value == round, "got %d, not %d", value, round);
    }
    MPI_Comm_free(&comm);
}
