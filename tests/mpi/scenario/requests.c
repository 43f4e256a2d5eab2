/* Order, progress and lifetimes: calls that are pending while the program does something else. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/spinner.h"

#include <stdlib.h>

enum { FLOATS = 40000 };

static MPI_Request begin(sum_t *sum, form_t form)
{
    call_t call = sum_call(sum, form);
    sum_fill(sum);
    MPI_Request request = call_issue(&call);
    if (form == PERSISTENT)
        MPI_Start(&request);
    return request;
}

static void end(const sum_t *sum, MPI_Request request)
{
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sum_verify(sum);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

static void linger(void *unused)
{
    (void)unused;
    test_sleep(50);
}

SCENARIO(input_still_on_its_way, NEEDS_GPU)
{
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
    buffer_t input = sum.input, source = buffer_allocate(MEMORY_PLAIN, input.bytes);
    for (int round = 0; round < 2 * FORMS; round++) {
        floats_write(&source, test_rank + 1, ++sum.salt);
        /* In later rounds one rank is late, and it is not the one that launches for a shared GPU. */
        if (round < FORMS || test_rank == test_size - 1)
            CUDA(cuLaunchHostFunc(NULL, linger, NULL));
        CUDA(cuMemcpyAsync(buffer_address(&input), buffer_address(&source), input.bytes, NULL));
        call_t call = sum_call(&sum, (form_t)(round % FORMS));
        call_complete(&call);
        sum_verify(&sum);
    }
    buffer_free(&source);
    sum_destroy(&sum);
}

/* Each size is a launch that gyre has not made before. */
SCENARIO(beside_a_kernel_that_waits_for_the_call, NEEDS_GPU)
{
    spinner_t spinner = spinner_create();
    sum_t whole = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, 4 * (size_t)FLOATS);
    for (int i = 0; i < 2; i++)
        sum_run(&whole, BLOCKING);
    spinner_start(&spinner);
    for (size_t floats = 9; floats < 4 * (size_t)FLOATS; floats += 1 + floats / 64) {
        size_t offset = floats % 2 * sizeof(float), bytes = floats * sizeof(float);
        sum_t part = {whole.comm, buffer_part(&whole.input, offset, bytes), buffer_part(&whole.output, 0, bytes),
                      floats};
        sum_run(&part, NONBLOCKING);
    }
    spinner_stop(&spinner);
    spinner_destroy(&spinner);
    sum_destroy(&whole);
}

/* The sender waits inside the collective, and its message must move meanwhile. */
SCENARIO(send_pending_across_a_call, NEEDS_GPU)
{
    int bytes = 8 * (int)TEST_MIB;
    char *message = test_allocate(bytes);
    for (int round = 0; round < 3; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        message[bytes - 1] = (char)(test_rank == 0 ? round + 1 : 0);
        if (test_rank == 0)
            MPI_Isend(message, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        if (test_rank == 1) {
            test_sleep(20);
            MPI_Recv(message, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(message[bytes - 1] == round + 1, "the message is wrong");
        }
        sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS, BLOCKING);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    free(message);
}

/* Each rank begins only when the one before it has returned from its own beginning. The communicator starts cold. */
SCENARIO(beginning_never_waits, NEEDS_GPU)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    sum_t sum = sum_create(comm, MEMORY_PLAIN, FLOATS);
    call_t call = sum_call(&sum, PERSISTENT);
    MPI_Request request = MPI_REQUEST_NULL;
    for (int round = 0; round < 6; round++) {
        bool persistent = round >= 3;
        if (round == 3)
            request = call_issue(&call);
        MPI_Recv(NULL, 0, MPI_BYTE, test_rank ? test_rank - 1 : MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE);
        if (persistent) {
            sum_fill(&sum);
            MPI_Start(&request);
        } else {
            request = begin(&sum, NONBLOCKING);
        }
        MPI_Ssend(NULL, 0, MPI_BYTE, test_rank + 1 < test_size ? test_rank + 1 : MPI_PROC_NULL, 0, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_verify(&sum);
    }
    MPI_Request_free(&request);
    sum_destroy(&sum);
    MPI_Comm_free(&comm);
}

/* Open MPI makes calls of its own for MPI_Comm_idup, at times that differ between ranks. */
SCENARIO(idup_beside_nonblocking_calls, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    sum_t sums[] = {sum_create(comm, MEMORY_PLAIN, FLOATS), sum_create(comm, MEMORY_POOL, FLOATS)};
    for (int round = 0; round < 10; round++) {
        MPI_Comm copy;
        MPI_Request first = begin(&sums[0], NONBLOCKING), duplication;
        MPI_Comm_idup(comm, &copy, &duplication);
        for (int i = 0, done; i < (test_rank + round) % 3 * 100; i++)
            MPI_Test(&duplication, &done, MPI_STATUS_IGNORE);
        end(&sums[1], begin(&sums[1], NONBLOCKING));
        MPI_Wait(&duplication, MPI_STATUS_IGNORE);
        sum_twice(copy, MEMORY_PLAIN, FLOATS, NONBLOCKING);
        end(&sums[0], first);
        MPI_Comm_free(&copy);
    }
    sum_destroy(&sums[0]);
    sum_destroy(&sums[1]);
    MPI_Comm_free(&comm);
}

/* More communicators than scratch can serve at once, and a blocking call in the middle of them. */
SCENARIO(opposite_orders, NEEDS_GPU)
{
    enum { COMMUNICATORS = 13, BLOCKS = COMMUNICATORS / 2 };
    sum_t sums[COMMUNICATORS];
    MPI_Request requests[COMMUNICATORS];
    for (int i = 0; i < COMMUNICATORS; i++) {
        sums[i] = sum_create(MPI_COMM_NULL, i % 2 ? MEMORY_POOL : MEMORY_PLAIN, FLOATS + i);
        MPI_Comm_dup(MPI_COMM_WORLD, &sums[i].comm);
    }
    for (int round = 0; round < 4; round++) {
        for (int step = 0; step < COMMUNICATORS; step++) {
            int i = test_rank % 2 ? step : COMMUNICATORS - 1 - step;
            requests[i] = begin(&sums[i], i == BLOCKS && round % 2 ? BLOCKING : NONBLOCKING);
        }
        for (int i = 0; i < COMMUNICATORS; i++)
            end(&sums[i], requests[i]);
    }
    for (int i = 0; i < COMMUNICATORS; i++) {
        MPI_Comm_free(&sums[i].comm);
        sum_destroy(&sums[i]);
    }
}

SCENARIO(many_outstanding, NEEDS_GPU)
{
    enum { CALLS = 150, PIECE = 2048 };
    MPI_Comm comm = scenario_warm_world();
    sum_t whole = sum_create(comm, MEMORY_PLAIN, (size_t)CALLS * PIECE), sums[CALLS];
    MPI_Request requests[CALLS];
    for (form_t form = NONBLOCKING; form < FORMS; form++) {
        for (size_t i = 0; i < CALLS; i++) {
            size_t offset = i * PIECE * sizeof(float), bytes = (i % 5 ? PIECE - i : 1) * sizeof(float);
            sums[i] = (sum_t){comm, buffer_part(&whole.input, offset, bytes), buffer_part(&whole.output, offset, bytes),
                              i + form};
            requests[i] = begin(&sums[i], form);
        }
        for (int i = CALLS - 1; i >= 0; i--)
            end(&sums[i], requests[i]);
    }
    sum_destroy(&whole);
    MPI_Comm_free(&comm);
}

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i++)
        ((float *)inout)[i] += ((const float *)in)[i];
}

/* Rank 0 is late, so that the others' calls are still pending when they free what the calls use. */
static void free_under_a_call(collective_t collective, form_t form, bool frees_comm)
{
    MPI_Comm comm = scenario_warm_world();
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
    call_t call = {collective, form, {.at = sum.input.at}, {.at = sum.output.at, .count = FLOATS / 2}, .comm = comm};
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_FLOAT, &call.receive.type);
    MPI_Type_commit(&call.receive.type);
    MPI_Op_create(add_pairs, true, &call.op);
    sum_fill(&sum);
    floats_write(&sum.output, -1 - test_rank, 0);
    test_sleep(test_rank ? 0 : 10);
    MPI_Request request = call_issue(&call);
    MPI_Type_free(&call.receive.type);
    MPI_Op_free(&call.op);
    if (form == PERSISTENT)
        MPI_Start(&request);
    if (frees_comm)
        MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (collective == BCAST)
        floats_expect(&sum.output, -1, 0);
    else
        sum_verify(&sum);
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    if (!frees_comm)
        MPI_Comm_free(&comm);
    sum_destroy(&sum);
}

SCENARIO(freed_while_pending, NEEDS_GPU)
{
    for (form_t form = NONBLOCKING; form < FORMS; form++) {
        for (int frees_comm = 0; frees_comm < 2; frees_comm++) {
            free_under_a_call(BCAST, form, frees_comm);
            free_under_a_call(ALLREDUCE, form, frees_comm);
        }
    }
}

SCENARIO(persistent_lifetimes, NEEDS_GPU)
{
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
    call_t call = sum_call(&sum, PERSISTENT);
    MPI_Request unused = call_issue(&call), request = call_issue(&call);
    MPI_Wait(&unused, MPI_STATUS_IGNORE);
    MPI_Request_free(&unused);
    for (int round = 0; round < 40; round++) {
        sum_fill(&sum);
        MPI_Startall(1, &request);
        /* Other buffers come and go, and with them the mappings that a cache may drop. */
        if (round % 8 == 0)
            sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS + round, BLOCKING);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_verify(&sum);
    }
    MPI_Request_free(&request);
    sum_destroy(&sum);
}

/* The result must arrive while no rank is inside MPI. If it does not, the test runs out of patience. */
SCENARIO(progress_outside_mpi, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    for (int round = 0; round < 8; round++) {
        sum_t sum = sum_create(comm, round % 2 ? MEMORY_POOL : MEMORY_PLAIN, 10 * (size_t)FLOATS);
        buffer_t last = buffer_part(&sum.output, sum.output.bytes - sizeof(float), sizeof(float));
        if (round >= 4)
            sum_run(&sum, BLOCKING);
        float value = 0;
        buffer_write(&last, &value);
        MPI_Request request = begin(&sum, round / 2 % 2 ? PERSISTENT : NONBLOCKING);
        for (; value == 0; test_sleep(1))
            buffer_read(&last, &value);
        end(&sum, request);
        sum_destroy(&sum);
    }
    MPI_Comm_free(&comm);
}

/* A pipelined solver's sums warm its communicator by themselves, while Open MPI makes tiny calls of its own on it. */
SCENARIO(tiny_sums_beside_duplicates, NEEDS_GPU)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    sum_t sum = sum_create(comm, MEMORY_PLAIN, 2);
    call_t call = sum_call(&sum, NONBLOCKING);
    for (int round = 0; round < 2 * test_size; round++) {
        MPI_Comm duplicate;
        MPI_Request duplicating;
        MPI_Comm_idup(comm, &duplicate, &duplicating);
        for (int polls = 0, done; test_rank == round % test_size && polls < 100; polls++)
            MPI_Test(&duplicating, &done, MPI_STATUS_IGNORE);
        for (int i = 0; i < 3; i++) {
            sum_fill(&sum);
            call_complete(&call);
            sum_verify(&sum);
        }
        MPI_Wait(&duplicating, MPI_STATUS_IGNORE);
        MPI_Comm_free(&duplicate);
    }
    sum_destroy(&sum);
    MPI_Comm_free(&comm);
}

/* The progress thread is not woken for calls like the first hundred, but must still come for the last. */
SCENARIO(progress_after_quick_calls, NEEDS_GPU)
{
    sum_t sum = sum_create(scenario_warm_world(), MEMORY_PLAIN, 1);
    call_t call = sum_call(&sum, NONBLOCKING);
    float before = 0, now = 0;
    sum_fill(&sum);
    for (int i = 0; i < 100; i++)
        call_complete(&call);
    buffer_read(&sum.output, &before);
    sum_fill(&sum);
    test_sleep(20 * test_rank);
    MPI_Request request = call_issue(&call);
    for (now = before; now == before; test_sleep(1))
        buffer_read(&sum.output, &now);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sum_verify(&sum);
    MPI_Comm_free(&sum.comm);
    sum_destroy(&sum);
}
