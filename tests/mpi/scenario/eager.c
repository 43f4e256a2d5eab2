/* Small rooted calls, which programs count on not to make one rank wait for another. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/drill.h"

#include <unistd.h>

enum { WORDS = 25 };

static const collective_t collectives[] = {BCAST, SCATTER, SCAN, REDUCE, GATHER, GATHERV};

/* With root 0, and two ranks. */
static int sender_of(collective_t collective)
{
    return collective == REDUCE || collective == GATHER || collective == GATHERV;
}

static drill_t drill_on(MPI_Comm comm, memory_t kind)
{
    size_t bytes = drill_bytes(WORDS, test_size);
    return (drill_t){
        .comm = comm, .words = WORDS, .input = buffer_allocate(kind, bytes), .output = buffer_allocate(kind, bytes)};
}

static void free_drill(drill_t *drill)
{
    buffer_free(&drill->input);
    buffer_free(&drill->output);
}

/* The receiver enters only when the sender has left. */
static void call_in_turn(drill_t *drill, int calls)
{
    int sender = sender_of(drill->collective);
    for (int i = 0; i < calls; i++) {
        drill->salt++;
        drill_prepare(drill);
        MPI_Request request = drill->form == PERSISTENT ? call_issue(&drill->call) : MPI_REQUEST_NULL;
        if (i == 0 && test_rank != sender)
            MPI_Recv(NULL, 0, MPI_BYTE, sender, 0, drill->comm, MPI_STATUS_IGNORE);
        if (drill->form == PERSISTENT)
            MPI_Start(&request);
        else
            request = call_issue(&drill->call);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (i == calls - 1 && test_rank == sender)
            MPI_Send(NULL, 0, MPI_BYTE, 1 - sender, 0, drill->comm);
        if (request != MPI_REQUEST_NULL)
            MPI_Request_free(&request);
        drill_verify(drill);
    }
}

SCENARIO(senders_leave_first, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    for (int devices = 0; devices < 4; devices++) {
        drill_t drill = drill_on(comm, devices >> test_rank & 1 ? MEMORY_PLAIN : MEMORY_HOST);
        for (int i = 0; i < TEST_LENGTH(collectives) * FORMS; i++) {
            drill.collective = collectives[i / FORMS];
            drill.form = (form_t)(i % FORMS);
            test_doing("%s %s, devices %d", form_names[drill.form], collective_names[drill.collective], devices);
            call_in_turn(&drill, drill.form == PERSISTENT ? 1 : 1 + i % 4);
        }
        sum_twice(comm, MEMORY_PLAIN, 40000, BLOCKING);
        free_drill(&drill);
    }
    MPI_Comm_free(&comm);
}

/* The same with blocks whose lengths only the root knows. */
SCENARIO(root_leaves_a_scatterv_first, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    sum_t sum = sum_create(comm, MEMORY_PLAIN, WORDS);
    floats_write(&sum.input, 5, 0);
    if (test_rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Scatterv(sum.input.at, (int[]){WORDS, WORDS}, (int[]){0, 0}, MPI_FLOAT, sum.output.at, WORDS, MPI_FLOAT, 0,
                 comm);
    if (test_rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, comm);
    floats_expect(&sum.output, 5, 0);
    sum_destroy(&sum);
    MPI_Comm_free(&comm);
}

/* With so little patience that ranks leave just as the last one comes. */
SCENARIO(ranks_leave_at_any_moment, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    drill_t drill = drill_on(comm, MEMORY_PLAIN);
    for (unsigned i = 0; i < scenario_size(400, 20000); i++) {
        drill.collective = i % 5 ? collectives[i % TEST_LENGTH(collectives)] : ALLREDUCE;
        drill.form = (form_t)(i / 7 % 2);
        drill.root = (int)(i / 3 % (unsigned)test_size);
        drill.salt = i;
        drill_prepare(&drill);
        if (i % 3)
            scenario_meet();
        usleep((i + 1) * (unsigned)(test_rank + 1) * 2654435761U >> 26);
        call_complete(&drill.call);
        drill_verify(&drill);
    }
    free_drill(&drill);
    MPI_Comm_free(&comm);
}

/* Between nodes: all blocks large, and then all but one. */
SCENARIO(large_blocks_that_vary, NEEDS_GPU)
{
    enum { LARGE = 20000 };
    MPI_Comm comm = scenario_warm_world();
    sum_t sum = sum_create(comm, MEMORY_PLAIN, (size_t)LARGE * test_size);
    int counts[TEST_MAX_RANKS] = {0}, places[TEST_MAX_RANKS] = {0};
    for (int last = LARGE; last > 0; last -= LARGE - 1) {
        for (int rank = 0; rank < test_size; rank++) {
            counts[rank] = rank == test_size - 1 ? last : LARGE;
            places[rank] = rank * LARGE;
        }
        floats_write(&sum.input, 3, (size_t)last);
        buffer_t part = buffer_part(&sum.output, 0, (size_t)counts[test_rank] * sizeof(float));
        MPI_Scatterv(sum.input.at, counts, places, MPI_FLOAT, part.at, counts[test_rank], MPI_FLOAT, 0, comm);
        floats_expect(&part, 3, (size_t)last + (size_t)places[test_rank]);
        floats_write(&sum.input, 0, 0);
        MPI_Gatherv(part.at, counts[test_rank], MPI_FLOAT, sum.input.at, counts, places, MPI_FLOAT, 1, comm);
        part = buffer_part(&sum.input, 0, (size_t)(places[test_size - 1] + last) * sizeof(float));
        if (test_rank == 1)
            floats_expect(&part, 3, (size_t)last);
    }
    sum_destroy(&sum);
    MPI_Comm_free(&comm);
}

/* The receiver enters neither call until the sender has left the second. */
SCENARIO(senders_leave_behind_a_request, NEEDS_GPU)
{
    static const collective_t regular[] = {BCAST, SCATTER, GATHER};
    for (int round = 0; round < 4; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        memory_t kind = round % 2 ? MEMORY_PLAIN : MEMORY_HOST;
        sum_t sum = sum_create(comm, kind, round < 2 ? 2 : 1000);
        drill_t drill = drill_on(comm, kind);
        for (int i = 0; i < TEST_LENGTH(regular); i++) {
            drill.collective = regular[i];
            drill.form = BLOCKING;
            drill.salt++;
            drill_prepare(&drill);
            sum_fill(&sum);
            int sender = sender_of(drill.collective);
            if (test_rank != sender)
                MPI_Recv(NULL, 0, MPI_BYTE, sender, 0, comm, MPI_STATUS_IGNORE);
            call_t call = sum_call(&sum, NONBLOCKING);
            MPI_Request request = call_issue(&call);
            call_issue(&drill.call);
            if (test_rank == sender)
                MPI_Send(NULL, 0, MPI_BYTE, 1 - sender, 0, comm);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            drill_verify(&drill);
            sum_verify(&sum);
        }
        sum_run(&sum, BLOCKING);
        free_drill(&drill);
        sum_destroy(&sum);
        MPI_Comm_free(&comm);
    }
}
