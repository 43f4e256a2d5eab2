/* Device memory for the Fortran test, which has no CUDA of its own. */
#include "tests/mpi/support/buffer.h"
#include "tests/mpi/support/harness.h"

void *device_allocate(size_t bytes)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &test_rank);
    test_use_gpu();
    return buffer_allocate(MEMORY_PLAIN, bytes).at;
}

void device_copy(void *to, const void *from, size_t bytes)
{
    CUDA(cuMemcpy((uintptr_t)to, (uintptr_t)from, bytes));
    CUDA(cuStreamSynchronize(NULL));
}
