/* Legal arguments on which other libraries have failed their users. */
#include "tests/mpi/scenario/scenario.h"

#include <limits.h>
#include <stdlib.h>

enum { MILLION = 1000000 };

static int triangle(int ranks)
{
    return ranks * (ranks + 1) / 2;
}

/* One call, for cases that look at the path it takes. */
SCENARIO(one_sum, NEEDS_GPU)
{
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, 64 * TEST_KIB);
    sum_run(&sum, BLOCKING);
    sum_destroy(&sum);
}

SCENARIO(sums_of_all_sizes, NEEDS_GPU)
{
    for (size_t floats = 1; floats < MILLION; floats = 7 * floats + 2)
        for (form_t form = BLOCKING; form < FORMS; form++)
            sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, floats, form);
}

SCENARIO(nonblocking_reductions, NEEDS_GPU)
{
    for (size_t floats = 1; floats <= MILLION; floats *= MILLION) {
        sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, floats);
        sum_run(&sum, NONBLOCKING);
        MPI_Request request;
        MPI_Ireduce(test_rank ? sum.input.at : MPI_IN_PLACE, test_rank ? NULL : sum.input.at, (int)floats, MPI_FLOAT,
                    MPI_SUM, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        floats_expect(&sum.input, test_rank ? test_rank + 1 : triangle(test_size), sum.salt);
        sum_destroy(&sum);
    }
}

SCENARIO(reduce_without_receive_buffer, NEEDS_GPU)
{
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, MILLION);
    buffer_t tiny = buffer_allocate(MEMORY_PLAIN, sizeof(float));
    floats_write(&tiny, -1, 0);
    for (int root = 0; root < test_size; root++) {
        sum_fill(&sum);
        void *output = test_rank == root ? sum.output.at : (test_rank + root) % 2 ? tiny.at : NULL;
        MPI_Reduce(sum.input.at, output, MILLION, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD);
        if (test_rank == root)
            sum_verify(&sum);
        floats_expect(&sum.input, test_rank + 1, sum.salt);
        floats_expect(&tiny, -1, 0);
    }
    buffer_free(&tiny);
    sum_destroy(&sum);
}

/* PETSc also finds out with a sum of one element on one rank whether MPI takes device memory. */
SCENARIO(one_rank_alone, NEEDS_GPU)
{
    sum_t sum = sum_create(MPI_COMM_SELF, MEMORY_PLAIN, 1000);
    sum_fill(&sum);
    MPI_Alltoall(sum.input.at, 1000, MPI_FLOAT, sum.output.at, 1000, MPI_FLOAT, MPI_COMM_SELF);
    sum_verify(&sum);
    sum_destroy(&sum);
    if (test_rank == 0)
        sum_twice(MPI_COMM_SELF, MEMORY_PLAIN, 1, BLOCKING);
}

SCENARIO(other_kinds_of_device_memory, NEEDS_GPU)
{
    size_t floats = scenario_size(2, 16) * TEST_MIB / sizeof(float);
    for (memory_t kind = MEMORY_POOL; kind <= MEMORY_MANAGED; kind++) {
        sum_twice(MPI_COMM_WORLD, kind, floats, BLOCKING);
        sum_twice(MPI_COMM_WORLD, test_rank == test_size - 1 ? kind : MEMORY_PLAIN, floats, BLOCKING);
    }
}

SCENARIO(one_rank_on_the_host, NEEDS_GPU)
{
    for (size_t floats = 1; floats <= MILLION; floats *= 1000)
        for (form_t form = BLOCKING; form < FORMS; form++)
            sum_twice(MPI_COMM_WORLD, test_rank ? MEMORY_PLAIN : MEMORY_HOST, floats, form);
}

/* The last rank has never initialised CUDA. */
SCENARIO(one_rank_without_a_gpu, NEEDS_NO_GPU)
{
    bool without = test_rank == test_size - 1;
    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, without, 0, &others);
    if (!without)
        test_use_gpu();
    for (form_t form = BLOCKING; form < FORMS; form++) {
        sum_twice(MPI_COMM_WORLD, without ? MEMORY_HOST : MEMORY_PLAIN, 50000, form);
        sum_twice(others, without ? MEMORY_HOST : MEMORY_PLAIN, 50000, form);
    }
    MPI_Comm_free(&others);
}

SCENARIO(vector_at_the_root_only, NEEDS_GPU)
{
    enum { LENGTH = 20000 };
    int counts[TEST_MAX_RANKS], places[TEST_MAX_RANKS];
    for (int rank = 0; rank < test_size; rank++) {
        counts[rank] = 1;
        places[rank] = rank;
    }
    MPI_Datatype vector;
    MPI_Type_vector(LENGTH, 1, 2, MPI_FLOAT, &vector);
    MPI_Type_commit(&vector);
    size_t extent = 2 * LENGTH - 1;
    buffer_t own = buffer_allocate(MEMORY_PLAIN, LENGTH * sizeof(float));
    buffer_t all = buffer_allocate(MEMORY_PLAIN, test_size * extent * sizeof(float));
    float *sent = test_allocate(own.bytes), *before = test_allocate(all.bytes), *after = test_allocate(all.bytes);
    floats_write(&own, test_rank + 1, 0);
    floats_write(&all, -1, 0);
    buffer_read(&own, sent);
    buffer_read(&all, before);
    MPI_Gatherv(own.at, LENGTH, MPI_FLOAT, all.at, counts, places, test_rank ? MPI_FLOAT : vector, 0, MPI_COMM_WORLD);
    buffer_read(&all, after);
    for (size_t i = 0; i < test_size * extent; i++) {
        size_t rank = i / extent, index = i % extent;
        float right = test_rank || index % 2 ? before[i] : (float)(rank + 1) * sent[index / 2];
        CHECK(after[i] == right, "float %zu is %g, not %g", i, after[i], right);
    }
    free(sent);
    free(before);
    free(after);
    buffer_free(&own);
    buffer_free(&all);
    MPI_Type_free(&vector);
}

SCENARIO(three_ranks_off_alignment, NEEDS_GPU)
{
    static const size_t counts[] = {1, 3, 1001};
    enum { GUARD = 64 };
    MPI_Comm three;
    MPI_Comm_split(MPI_COMM_WORLD, test_rank / 3, 0, &three);
    sum_t whole = sum_create(three, MEMORY_PLAIN, 2000);
    for (int i = 0; i < 2 * TEST_LENGTH(counts); i++) {
        size_t bytes = counts[i / 2] * sizeof(float);
        sum_t sum = {three, buffer_part(&whole.input, 4, bytes), buffer_part(&whole.output, 4, bytes), i};
        buffer_t below = buffer_part(&whole.output, 0, 4), above = buffer_part(&whole.output, 4 + bytes, GUARD);
        floats_write(&below, -1, 0);
        floats_write(&above, -2, 0);
        sum_run(&sum, BLOCKING);
        floats_expect(&below, -1, 0);
        floats_expect(&above, -2, 0);
    }
    sum_destroy(&whole);
    MPI_Comm_free(&three);
}

SCENARIO(counts_of_zero, NEEDS_GPU)
{
    int zeros[TEST_MAX_RANKS] = {0};
    MPI_Datatype types[TEST_MAX_RANKS];
    for (int rank = 0; rank < test_size; rank++)
        types[rank] = MPI_FLOAT;
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, 100);
    operand_t in = {sum.input.at, 0, MPI_FLOAT, zeros, zeros, NULL, types}, out = in;
    out.at = sum.output.at;
    for (collective_t collective = 0; collective < NEIGHBOR_ALLGATHER; collective++) {
        for (form_t form = BLOCKING; form < FORMS; form++) {
            sum_run(&sum, BLOCKING);
            call_complete(&(call_t){collective, form, in, out, MPI_SUM, 0, MPI_COMM_WORLD});
            sum_verify(&sum);
        }
    }
    sum_destroy(&sum);
}

SCENARIO(strided_alltoall, NEEDS_GPU)
{
    int block = 100000 / test_size;
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &spaced);
    MPI_Type_commit(&spaced);
    int length = 2 * block * test_size;
    buffer_t input = buffer_allocate(MEMORY_PLAIN, length * sizeof(double));
    buffer_t output = buffer_allocate(MEMORY_PLAIN, input.bytes);
    double *values = test_allocate(input.bytes);
    buffer_write(&output, values);
    for (int i = 0; i < length; i++)
        values[i] = test_rank * length + i + 1;
    buffer_write(&input, values);
    MPI_Alltoall(input.at, block, spaced, output.at, block, spaced, MPI_COMM_WORLD);
    buffer_read(&output, values);
    for (int i = 0; i < length; i++) {
        int right = i % 2 ? 0 : i / (2 * block) * length + test_rank * 2 * block + i % (2 * block) + 1;
        CHECK(values[i] == right, "double %d is %g, not %d", i, values[i], right);
    }
    free(values);
    buffer_free(&input);
    buffer_free(&output);
    MPI_Type_free(&spaced);
}

/* As in a distributed FFT or a dense solver: calls on a rank's row and column are outstanding together. */
SCENARIO(rows_and_columns, NEEDS_GPU)
{
    MPI_Comm lines[2];
    MPI_Comm_split(MPI_COMM_WORLD, test_rank / 2, 0, &lines[0]);
    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, 0, &lines[1]);
    sum_t sums[] = {sum_create(lines[0], MEMORY_POOL, 30000), sum_create(lines[1], MEMORY_PLAIN, 70000)};
    for (int round = 0; round < 5; round++) {
        MPI_Request requests[2];
        for (int i = 0; i < 2; i++) {
            call_t call = sum_call(&sums[i], NONBLOCKING);
            sum_fill(&sums[i]);
            requests[i] = call_issue(&call);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        sum_verify(&sums[0]);
        sum_verify(&sums[1]);
    }
    for (int i = 0; i < 2; i++) {
        sum_destroy(&sums[i]);
        MPI_Comm_free(&lines[i]);
    }
}

/* Open MPI 4.1 compares these as signed, so the property test cannot ask it. */
SCENARIO(unsigned_long_extremes, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    unsigned long own = test_rank ? (unsigned long)test_rank : ULONG_MAX, least, most;
    buffer_t input = buffer_allocate(MEMORY_PLAIN, sizeof own), output = buffer_allocate(MEMORY_PLAIN, sizeof own);
    buffer_write(&input, &own);
    MPI_Allreduce(input.at, output.at, 1, MPI_UNSIGNED_LONG, MPI_MIN, comm);
    buffer_read(&output, &least);
    MPI_Allreduce(input.at, output.at, 1, MPI_UNSIGNED_LONG, MPI_MAX, comm);
    buffer_read(&output, &most);
    CHECK(least == 1 && most == ULONG_MAX, "the least is %lu and the greatest %lu", least, most);
    buffer_free(&input);
    buffer_free(&output);
    MPI_Comm_free(&comm);
}
