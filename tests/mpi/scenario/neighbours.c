/* Neighbourhood collectives on topologies whose edges repeat, against what the MPI standard says of each block. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/spinner.h"

#include <stdlib.h>

enum { DEGREE = 6 };

typedef struct {
    MPI_Comm comm;
    int sources[DEGREE];
    int blocks[DEGREE]; /* which of the source's comes */
} shape_t;

/* Its dimensions have 2 ranks, 1, and the rest, and only the last does not wrap. */
static shape_t make_grid(void)
{
    shape_t shape;
    MPI_Cart_create(MPI_COMM_WORLD, 3, (int[]){2, 1, test_size / 2}, (int[]){1, 1, 0}, 0, &shape.comm);
    for (int i = 0; i < DEGREE; i += 2) {
        MPI_Cart_shift(shape.comm, i / 2, 1, &shape.sources[i], &shape.sources[i + 1]);
        shape.blocks[i] = i + 1;
        shape.blocks[i + 1] = i;
    }
    return shape;
}

/* Two edges each to the next rank, to itself and to the last. */
static shape_t make_graph(bool distributed)
{
    shape_t shape;
    int edges[TEST_MAX_RANKS][DEGREE], ends[TEST_MAX_RANKS], weights[DEGREE] = {0};
    for (int rank = 0; rank < test_size; rank++) {
        ends[rank] = (rank + 1) * DEGREE;
        for (int i = 0; i < DEGREE; i++)
            edges[rank][i] = (rank + test_size + 1 - i % 3) % test_size;
    }
    for (int i = 0; i < DEGREE; i++) {
        shape.blocks[i] = distributed ? i : i / 3 * 3 + 2 - i % 3;
        shape.sources[i] = (test_rank + test_size - 1 + shape.blocks[i] % 3) % test_size;
    }
    if (distributed)
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, DEGREE, shape.sources, weights, DEGREE, edges[test_rank],
                                       weights, MPI_INFO_NULL, 0, &shape.comm);
    else
        MPI_Graph_create(MPI_COMM_WORLD, test_size, ends, edges[0], 0, &shape.comm);
    return shape;
}

typedef struct {
    const shape_t *shape;
    call_t call;
    buffer_t input, output;
    int floats, salt;
    int counts[DEGREE], displacements[DEGREE];
    MPI_Aint bytes[DEGREE];
    MPI_Datatype types[DEGREE];
} exchange_t;

static buffer_t block_of(const buffer_t *buffer, int block)
{
    return buffer_part(buffer, block * (buffer->bytes / DEGREE), buffer->bytes / DEGREE);
}

static void open_exchange(exchange_t *exchange, const shape_t *shape, call_t call, memory_t kind, int floats)
{
    size_t bytes = floats * sizeof(float);
    *exchange = (exchange_t){shape, call, buffer_allocate(kind, DEGREE * bytes), buffer_allocate(kind, DEGREE * bytes),
                             .floats = floats};
    for (int i = 0; i < DEGREE; i++) {
        exchange->counts[i] = floats;
        exchange->displacements[i] = i * floats;
        exchange->bytes[i] = (MPI_Aint)(i * bytes);
        exchange->types[i] = MPI_FLOAT;
    }
    exchange->call.comm = shape->comm;
    exchange->call.send = exchange->call.receive =
        (operand_t){exchange->input.at,      floats,          MPI_FLOAT,      exchange->counts,
                    exchange->displacements, exchange->bytes, exchange->types};
    exchange->call.receive.at = exchange->output.at;
}

static void close_exchange(exchange_t *exchange)
{
    buffer_free(&exchange->input);
    buffer_free(&exchange->output);
}

static void fill(exchange_t *exchange, int salt)
{
    exchange->salt = salt;
    for (int i = 0; i < DEGREE; i++) {
        buffer_t input = block_of(&exchange->input, i), output = block_of(&exchange->output, i);
        floats_write(&input, 1 + test_rank * DEGREE + i, salt);
        floats_write(&output, -1, salt);
    }
}

static void verify(const exchange_t *exchange)
{
    const shape_t *shape = exchange->shape;
    for (int i = 0; i < DEGREE; i++) {
        buffer_t output = block_of(&exchange->output, i);
        int block = exchange->call.collective < NEIGHBOR_ALLTOALL ? 0 : shape->blocks[i];
        floats_expect(&output, shape->sources[i] == MPI_PROC_NULL ? -1 : 1 + shape->sources[i] * DEGREE + block,
                      exchange->salt);
    }
}

static void run_all(memory_t kind)
{
    static const int lengths[] = {1, 1000, 20000};
    shape_t shapes[] = {make_grid(), make_graph(false), make_graph(true)};
    for (int s = 0; s < TEST_LENGTH(shapes); s++) {
        for (int turn = 0; turn < 5 * FORMS; turn++) {
            call_t call = {.collective = NEIGHBOR_ALLGATHER + turn / FORMS, .form = turn % FORMS};
            exchange_t exchange;
            test_doing("%s %s on shape %d", form_names[call.form], collective_names[call.collective], s);
            open_exchange(&exchange, &shapes[s], call, kind, lengths[(s + turn + turn / FORMS) % 3]);
            fill(&exchange, turn);
            call_complete(&exchange.call);
            verify(&exchange);
            close_exchange(&exchange);
        }
        MPI_Comm_free(&shapes[s].comm);
    }
}

/* These take 4, 6, ... ranks. */
SCENARIO(neighbours_that_repeat, NEEDS_GPU)
{
    run_all(MEMORY_PLAIN);
}

SCENARIO(neighbours_with_host_memory, NEEDS_GPU)
{
    run_all(test_rank == 1 ? MEMORY_HOST : test_rank == 2 ? MEMORY_POOL : MEMORY_PLAIN);
}

SCENARIO(neighbours_without_cuda, NEEDS_NO_GPU)
{
    run_all(MEMORY_HOST);
}

SCENARIO(neighbour_without_a_driver, NEEDS_NO_GPU)
{
    CHECK(test_rank != 1 || !gyre_driver_open(), "rank 1 has a driver");
    if (test_rank != 1)
        test_use_gpu();
    run_all(test_rank == 1 ? MEMORY_HOST : MEMORY_PLAIN);
}

/* Neighbours start the persistent requests in opposite orders, with a nonblocking call at another place among them. */
SCENARIO(neighbours_in_any_order, NEEDS_GPU)
{
    enum { CALLS = 4 };
    shape_t shape = make_graph(true);
    exchange_t exchanges[CALLS];
    MPI_Request requests[CALLS];
    for (int i = 0; i < CALLS; i++) {
        call_t call = {.collective = NEIGHBOR_ALLTOALL, .form = i ? PERSISTENT : NONBLOCKING};
        open_exchange(&exchanges[i], &shape, call, MEMORY_PLAIN, 1000);
        requests[i] = i ? call_issue(&exchanges[i].call) : MPI_REQUEST_NULL;
    }
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < CALLS; i++)
            fill(&exchanges[i], round * CALLS + i);
        for (int turn = 0; turn < CALLS; turn++) {
            int i = test_rank % 2 ? turn : CALLS - 1 - turn;
            if (i)
                MPI_Start(&requests[i]);
            else
                requests[i] = call_issue(&exchanges[i].call);
        }
        MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < CALLS; i++)
            verify(&exchanges[i]);
    }
    for (int i = 0; i < CALLS; i++) {
        if (i)
            MPI_Request_free(&requests[i]);
        close_exchange(&exchanges[i]);
    }
    MPI_Comm_free(&shape.comm);
}

/* Rank 0's first call waits for a kernel, without blocking. Its second, on host memory, must not overtake that. */
SCENARIO(neighbours_behind_a_kernel, NEEDS_GPU)
{
    shape_t shape = make_graph(true);
    spinner_t spinner = spinner_create(), in_default_stream = spinner;
    in_default_stream.stream = NULL;
    exchange_t exchanges[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) {
        call_t call = {.collective = NEIGHBOR_ALLTOALL, .form = NONBLOCKING};
        open_exchange(&exchanges[i], &shape, call, i ? MEMORY_HOST : MEMORY_PLAIN, 1000);
        fill(&exchanges[i], i);
    }
    call_complete(&exchanges[0].call);
    fill(&exchanges[0], 2);
    scenario_meet();
    if (test_rank == 0)
        spinner_start(&in_default_stream);
    for (int i = 0; i < 2; i++)
        requests[i] = call_issue(&exchanges[i].call);
    scenario_meet();
    for (int polls = 0, done = 0; test_rank <= 1 && polls < 100; polls++) {
        MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
        CHECK(!done, "the call did not wait for rank 0's kernel");
    }
    scenario_meet();
    if (test_rank == 0)
        spinner_stop(&in_default_stream);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) {
        verify(&exchanges[i]);
        close_exchange(&exchanges[i]);
    }
    spinner_destroy(&spinner);
    MPI_Comm_free(&shape.comm);
}

/* With coll_gyre_timeout. The last rank never comes, and is a neighbour of rank 0 alone. */
SCENARIO(neighbour_stays_away, NEEDS_GPU)
{
    MPI_Comm pair;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_size, (int[]){0}, 0, &pair);
    MPI_Comm_set_name(pair, "pair");
    buffer_t input = buffer_allocate(MEMORY_PLAIN, TEST_KIB), output = buffer_allocate(MEMORY_PLAIN, 2 * TEST_KIB);
    if (test_rank == 0)
        MPI_Neighbor_allgather(input.at, TEST_KIB, MPI_BYTE, output.at, TEST_KIB, MPI_BYTE, pair);
    else
        test_sleep(60000);
    test_fail("the job did not end");
}
