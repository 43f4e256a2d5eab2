/* Messages above 4 GiB. Each rank needs one such buffer; windows on both sides of every 256 MiB are checked. */
#include "tests/mpi/scenario/scenario.h"

#define STRIDE (256 * TEST_MIB)
#define WINDOW (64 * TEST_KIB)
#define BYTES (17 * STRIDE)

typedef void visit_t(const buffer_t *window, int factor, size_t salt);

static void visit_windows(const buffer_t *buffer, visit_t *visit, int factor)
{
    for (size_t offset = 0; offset < buffer->bytes; offset += STRIDE) {
        size_t end = offset + STRIDE < buffer->bytes ? offset + STRIDE : buffer->bytes;
        buffer_t first = buffer_part(buffer, offset, WINDOW), last = buffer_part(buffer, end - WINDOW, WINDOW);
        visit(&first, factor, 2 * offset / STRIDE);
        visit(&last, factor, 2 * offset / STRIDE + 1);
    }
}

SCENARIO(above_four_gibibytes, NEEDS_GPU)
{
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, BYTES);
    CUDA(cuMemsetD32Async(buffer_address(&buffer), 0, BYTES / sizeof(int), NULL));
    visit_windows(&buffer, floats_write, test_rank + 1);
    MPI_Allreduce(MPI_IN_PLACE, buffer.at, floats_in(&buffer), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    visit_windows(&buffer, floats_expect, test_size * (test_size + 1) / 2);

    /* One element of a type whose size does not fit an int. */
    MPI_Datatype whole;
    MPI_Request request;
    MPI_Type_contiguous(floats_in(&buffer), MPI_FLOAT, &whole);
    MPI_Type_commit(&whole);
    visit_windows(&buffer, floats_write, test_rank + 1);
    MPI_Ibcast(buffer.at, 1, whole, test_size - 1, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    visit_windows(&buffer, floats_expect, test_size);
    MPI_Type_free(&whole);

    size_t block = BYTES / test_size / WINDOW * WINDOW;
    buffer_t own = buffer_part(&buffer, test_rank * block, block);
    visit_windows(&own, floats_write, -1 - test_rank);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_FLOAT, buffer.at, floats_in(&own), MPI_FLOAT, MPI_COMM_WORLD);
    for (int rank = 0; rank < test_size; rank++) {
        buffer_t theirs = buffer_part(&buffer, rank * block, block);
        visit_windows(&theirs, floats_expect, -1 - rank);
    }
    buffer_free(&buffer);
}
