/* coll_gyre_reproducible=1: sums that round give the same bits, however they are asked for. */
#include "tests/mpi/scenario/scenario.h"

#include "tests/mpi/support/random.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONGEST = 300000, PLACEMENTS = 3 };

/* Magnitudes differ so much that almost every addition rounds. */
static float operand(int rank, int index)
{
    random_t random = random_from(rank, index);
    return (float)(random_below(&random, 1 << 24) - (1 << 23)) / (float)(1 << random_below(&random, 12));
}

/* Sums the operands from `first` on, and returns how many results this rank got, and from which index. */
static int sum_up(collective_t collective, form_t form, sum_t *sum, int *first, float *results)
{
    int rank, length = floats_in(&sum->input);
    MPI_Comm_rank(sum->comm, &rank);
    for (int i = 0; i < length; i++)
        results[i] = operand(rank, *first + i);
    buffer_write(&sum->input, results);
    call_t call = sum_call(sum, form);
    call.collective = collective;
    call.root = length % test_size;
    if (collective == REDUCE_SCATTER_BLOCK) {
        call.receive.count = length /= test_size;
        *first += rank * length;
    }
    call_complete(&call);
    buffer_read(&sum->output, results);
    return collective == REDUCE && rank != call.root ? 0 : length;
}

static void find_reference(float *reference)
{
    int first = 0;
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, LONGEST);
    sum_up(ALLREDUCE, BLOCKING, &sum, &first, reference);
    sum_destroy(&sum);
    uint64_t digest = 0;
    for (int i = 0; i < LONGEST; i++) {
        double error = reference[i];
        for (int rank = 0; rank < test_size; rank++)
            error -= operand(rank, i);
        CHECK(error * error <= 16 * test_size * test_size, "sum %d is off by %g", i, error);
        uint32_t bits;
        memcpy(&bits, &reference[i], sizeof bits);
        digest = random_from(digest, bits).state;
    }
    printf("digest of %d ranks %016llx\n", test_size, (unsigned long long)digest);
}

/* A rank's operands follow its rank in the communicator, so reordering the ranks moves them between GPUs and nodes. */
SCENARIO(same_bits, NEEDS_GPU)
{
    static const collective_t collectives[] = {ALLREDUCE, ALLREDUCE, REDUCE, REDUCE_SCATTER_BLOCK};
    static const int lengths[] = {1, 2, 8, 33, 1000, 20001, 70000, LONGEST / 2};
    float *reference = test_allocate(LONGEST * sizeof(float)), *results = test_allocate(LONGEST * sizeof(float));
    find_reference(reference);
    random_t random = {1};
    for (int placement = 0; placement < PLACEMENTS; placement++) {
        int keys[TEST_MAX_RANKS];
        random_order(&random, keys, test_size);
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, 0, keys[test_rank], &comm);
        for (int round = 0; round < 3 * TEST_LENGTH(lengths); round++) {
            collective_t collective = collectives[random_below(&random, TEST_LENGTH(collectives))];
            form_t form = (form_t)random_below(&random, FORMS);
            memory_t kind = (memory_t)(MEMORY_PLAIN + random_below(&random, MEMORY_KINDS - MEMORY_PLAIN));
            int length = lengths[round % TEST_LENGTH(lengths)], first = random_below(&random, LONGEST - length);
            test_doing("same_bits: %s %s of %d floats in %s memory", form_names[form], collective_names[collective],
                       length, memory_names[kind]);
            sum_t sum = sum_create(comm, kind, length);
            int count = sum_up(collective, form, &sum, &first, results);
            for (int i = 0; i < count; i++)
                CHECK(results[i] == reference[first + i], "sum %d is %a, but was %a", i, results[i],
                      reference[first + i]);
            sum_destroy(&sum);
        }
        MPI_Comm_free(&comm);
    }
    free(reference);
    free(results);
}
