/* Memory that comes and goes, and how much of it gyre holds. Those that read the GPU's free memory need it alone. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/levels.h"

#include <malloc.h>
#include <string.h>

static long ranks_on_this_gpu(void)
{
    CUuuid all[TEST_MAX_RANKS];
    CUDA(cuDeviceGetUuid(&all[test_rank], test_device));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, all, sizeof all[0], MPI_BYTE, MPI_COMM_WORLD);
    long count = 1;
    for (int rank = 0; rank < test_size; rank++)
        count += rank != test_rank && memcmp(&all[rank], &all[test_rank], sizeof all[0]) == 0;
    return count;
}

static long used_device_memory(void)
{
    scenario_meet();
    long used = levels_device();
    scenario_meet();
    return used;
}

static void expect_growth(long before, size_t allowed, const char *when)
{
    long growth = used_device_memory() - before;
    CHECK(growth <= (long)allowed, "%ld more bytes of device memory are in use %s; the limit is %zu", growth, when,
          allowed);
}

/* Must come before any other call on device memory. */
SCENARIO(bounded_device_memory, NEEDS_GPU)
{
    enum { COMMUNICATORS = 6 };
    size_t floats = scenario_size(4, 256) * TEST_MIB / sizeof(float);
    sum_t sums[] = {sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, floats), sum_create(MPI_COMM_WORLD, MEMORY_POOL, floats)};
    long before = used_device_memory(), sharers = ranks_on_this_gpu();
    for (form_t form = BLOCKING; form < FORMS; form++)
        sum_twice(MPI_COMM_WORLD, MEMORY_HOST, 100000, form);
    expect_growth(before, 0, "after calls on host memory");

    MPI_Comm comms[COMMUNICATORS];
    for (int i = 0; i < COMMUNICATORS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        sums[i % 2].comm = comms[i];
        sum_run(&sums[i % 2], (form_t)(i % FORMS));
    }
    expect_growth(before, sharers * 64 * TEST_MIB, "after calls on device memory");
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_free(&comms[i]);
    sum_destroy(&sums[0]);
    sum_destroy(&sums[1]);
}

/* Broadcasts twice, so that peers map the buffer, and checks both ends. */
static void broadcast_new_data(const buffer_t *buffer, int round)
{
    size_t edge = 4 * TEST_KIB;
    buffer_t ends[] = {buffer_part(buffer, 0, edge), buffer_part(buffer, buffer->bytes - edge, edge)};
    for (int salt = 2 * round; salt < 2 * round + 2; salt++) {
        for (int i = 0; i < 2; i++)
            floats_write(&ends[i], test_rank + 1, salt + i);
        MPI_Bcast(buffer->at, floats_in(buffer), MPI_FLOAT, round % test_size, MPI_COMM_WORLD);
        for (int i = 0; i < 2; i++)
            floats_expect(&ends[i], round % test_size + 1, salt + i);
    }
}

SCENARIO(allocate_broadcast_free, NEEDS_GPU)
{
    enum { SETTLED = 3, MAY_LINGER = 2 };
    size_t bytes = scenario_size(4, 80) * TEST_MIB;
    long before = 0, sharers = ranks_on_this_gpu();
    for (int round = 0; round < (int)scenario_size(30, 500); round++) {
        buffer_t buffer = buffer_allocate(MEMORY_PLAIN, bytes);
        broadcast_new_data(&buffer, round);
        buffer_free(&buffer);
        if (round == SETTLED)
            before = used_device_memory();
    }
    expect_growth(before, sharers * MAY_LINGER * bytes, "at the end");
}

SCENARIO(new_size_at_the_same_address, NEEDS_GPU)
{
    enum { ROUNDS = 12 };
    int reused = 0;
    const char *addresses[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        buffer_t buffer = buffer_allocate(MEMORY_PLAIN, (round % 2 ? 2048 - 64 * round : 1500) * TEST_KIB);
        addresses[round] = buffer.at;
        for (int earlier = 0; earlier < round; earlier++)
            reused |= addresses[earlier] == buffer.at;
        broadcast_new_data(&buffer, round);
        buffer_free(&buffer);
    }
    MPI_Allreduce(MPI_IN_PLACE, &reused, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    CHECK(reused, "the driver never gave the same address twice, so this shows nothing");
}

/* With coll_gyre_mapping_budget=8M. A mapping that a peer keeps shows as memory that a free does not give back. */
SCENARIO(mapping_budget, NEEDS_GPU)
{
    enum { BUFFERS = 24 };
    size_t bytes = 2 * TEST_MIB, budget = 8 * TEST_MIB;
    sum_twice(MPI_COMM_WORLD, MEMORY_POOL, 1000000, BLOCKING); /* from here on, gyre has its scratch */
    long sharers = ranks_on_this_gpu(), before = used_device_memory();
    buffer_t buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) {
        buffers[i] = buffer_allocate(MEMORY_PLAIN, bytes);
        broadcast_new_data(&buffers[i], i);
    }
    for (int i = 0; i < BUFFERS; i++)
        buffer_free(&buffers[i]);
    expect_growth(before, (sharers > 1 ? 2 * sharers : test_size) * budget, "after all buffers were freed");
}

/* As in AMReX: all buffers are pieces of one allocation that takes most of the GPU. */
SCENARIO(pieces_of_an_arena, NEEDS_GPU)
{
    size_t free_bytes, total, piece = 256 * TEST_KIB;
    CUDA(cuMemGetInfo(&free_bytes, &total));
    size_t pieces = total / 4 * 3 / ranks_on_this_gpu() / piece;
    buffer_t arena = buffer_allocate(MEMORY_PLAIN, pieces * piece);
    for (size_t round = 0; round < 6; round++) {
        size_t input = (round + test_rank) * piece, output = (pieces - 1 - round * pieces / 7) * piece;
        sum_t sum = {MPI_COMM_WORLD, buffer_part(&arena, input, piece), buffer_part(&arena, output, piece), round};
        sum_run(&sum, (form_t)(round % FORMS));
    }
    buffer_free(&arena);
}

SCENARIO(split_sum_free, NEEDS_GPU)
{
    enum { SETTLED = 50, HEAP_BYTES_PER_ROUND = 64, SLACK = 8 };
    int rounds = (int)scenario_size(300, 10000);
    long device = 0, heap = 0, files = 0, mappings = 0;
    sum_t sum = sum_create(MPI_COMM_NULL, MEMORY_PLAIN, 100);
    for (int round = 0; round < rounds; round++) {
        if (round == SETTLED) {
            device = used_device_memory();
            heap = (long)mallinfo2().uordblks;
            files = levels_count("/proc/self/fd");
            mappings = levels_count("/proc/self/map_files");
        }
        MPI_Comm_split(MPI_COMM_WORLD, round % 2 * (test_rank % 2), -test_rank, &sum.comm);
        sum_run(&sum, BLOCKING);
        MPI_Comm_free(&sum.comm);
    }
    expect_growth(device, 0, "at the end");
    heap = (long)mallinfo2().uordblks - heap;
    files = levels_count("/proc/self/fd") - files;
    mappings = levels_count("/proc/self/map_files") - mappings;
    CHECK(heap < rounds * HEAP_BYTES_PER_ROUND + 64 * (long)TEST_KIB && files < SLACK && mappings < SLACK,
          "%d rounds left %ld more bytes of heap, %ld open files and %ld mappings", rounds, heap, files, mappings);
    sum_destroy(&sum);
}
