/* Memory that runs out, and memory that gyre gives back. */
#include "tests/mpi/fault/fault.h"
#include "tests/mpi/support/levels.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>

/* Takes the C library's place for gyre. The system has GYRE_TEST_SHARED_BYTES of shared memory left to give. */
__attribute__((visibility("default"))) int posix_fallocate(int fd, off_t offset, off_t len)
{
    static long given;
    const char *left = getenv("GYRE_TEST_SHARED_BYTES");
    if (left && given + len > strtol(left, NULL, 10))
        return ENOSPC;
    given += len;
    return fallocate(fd, 0, offset, len) == 0 || errno == EOPNOTSUPP ? 0 : errno;
}

/* As under `ulimit -f`, where making a large file raises a signal. */
SCENARIO(limit_file_size, NEEDS_GPU)
{
    const rlim_t limit = 200 * TEST_MIB; /* less than gyre's segment, and enough for the emulator's own file */
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}) == 0, "cannot limit the size of files");
}

/* A sum on a GPU that is full, with room for the control area but not scratch, and empty again. */
SCENARIO(fill_the_gpu, NEEDS_GPU)
{
    static const size_t rooms[] = {TEST_MIB, 16 * TEST_MIB};
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_POOL, LARGE);
    for (int i = 0; i < TEST_LENGTH(rooms); i++) {
        size_t free_bytes, total;
        CUDA(cuMemGetInfo(&free_bytes, &total));
        buffer_t ballast = buffer_allocate(MEMORY_PLAIN, test_rank == 1 ? free_bytes - rooms[i] : 1);
        sum_run(&sum, NONBLOCKING);
        buffer_free(&ballast);
    }
    sum_run(&sum, BLOCKING);
    sum_destroy(&sum);
}

#define KEPT (26 * (long)TEST_MIB) /* by each rank, besides scratch: see coll_gyre_scratch_size */

/* With a short coll_gyre_idle_release, and all ranks on one GPU. No MPI call is made while the memory comes back. */
SCENARIO(idle, NEEDS_GPU)
{
    sum_t mapped = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, LARGE),
          unmappable = sum_create(MPI_COMM_WORLD, MEMORY_POOL, LARGE);
    scenario_meet();
    long before = levels_read().device;
    for (int phase = 0; phase < 2; phase++) {
        scenario_meet();
        for (form_t form = BLOCKING; form < FORMS; form++) {
            sum_run(&mapped, form);
            sum_run(&unmappable, form);
        }
        test_doing("waiting for device memory to come back");
        while (levels_read().device - before > KEPT * test_size)
            test_sleep(20);
    }
    sum_destroy(&mapped);
    sum_destroy(&unmappable);
}

/* The same after a call that waited long enough to listen for probes, which takes another MPI call to undo. */
SCENARIO(idle_after_a_long_wait, NEEDS_GPU)
{
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_POOL, LARGE);
    scenario_meet();
    long before = levels_read().device;
    scenario_meet();
    for (int round = 0; round < 3; round++) {
        test_sleep(test_rank == 0 && round == 2 ? 200 : 0);
        sum_run(&sum, BLOCKING);
    }
    test_doing("waiting for device memory to come back");
    while (levels_read().device - before > KEPT * test_size)
        test_sleep(20);
    sum_destroy(&sum);
}
