/* A short program that takes each way of an enqueued call once, for cases that make some of gyre's CUDA calls fail. */
#include "tests/mpi/stream/support.h"

#include <stdio.h>

/* The peers would wait for a call that was not enqueued. */
static void give_up(MPI_Comm *comm, int *error, ...) // NOLINT(readability-non-const-parameter): MPI's prototype
{
    fprintf(stderr, "rank %d got an error, so the job ends\n", test_rank);
    MPI_Abort(*comm, *error);
}

static void add_floats(void *in, void *inout, int *count, MPI_Datatype *type) // NOLINT(readability-non-const-parameter)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((float *)inout)[i] += ((const float *)in)[i];
}

typedef struct {
    sum_t sum;
    MPI_Op op;
    MPI_Datatype type; /* all floats, in another order than memory has them */
    buffer_t passed, spread;
} stop_t;

static void enqueue(const lane_t *lane, const stop_t *stop)
{
    const sum_t *sum = &stop->sum;
    MPIX_Allreduce_enqueue(sum->input.at, sum->output.at, floats_in(&sum->input), MPI_FLOAT, stop->op, lane->comm);
    pass_on(lane, &sum->input, &stop->passed);
    MPIX_Bcast_enqueue(lane->rank ? stop->spread.at : sum->input.at, 1, stop->type, 0, lane->comm);
}

static void verify(const lane_t *lane, const stop_t *stop)
{
    CUDA(cuStreamSynchronize(lane->stream));
    expect_passed(lane, &stop->sum, &stop->passed);
    if (lane->rank)
        floats_expect(&stop->spread, 1, stop->sum.salt);
}

static void visit(const lane_t *lane, memory_t kind, int floats, MPI_Op op)
{
    test_doing("%d floats in memory of kind %d", floats, kind);
    size_t bytes = floats * sizeof(float);
    stop_t stop = {sum_create(lane->comm, kind, floats), op, MPI_DATATYPE_NULL, buffer_allocate(kind, bytes),
                   buffer_allocate(kind, bytes)};
    MPI_Type_indexed(3, (int[]){floats - 10, 3, 7}, (int[]){10, 0, 3}, MPI_FLOAT, &stop.type);
    MPI_Type_commit(&stop.type);
    sum_fill(&stop.sum);
    enqueue(lane, &stop);
    verify(lane, &stop);

    capture_begin(lane);
    enqueue(lane, &stop);
    CUgraphExec graph = capture_end(lane);
    sum_fill(&stop.sum);
    CUDA(cuGraphLaunch(graph, lane->stream));
    verify(lane, &stop);
    CUDA(cuGraphExecDestroy(graph));
    MPI_Type_free(&stop.type);
}

SCENARIO(enqueued_tour, NEEDS_GPU)
{
    MPI_Errhandler handler;
    MPI_Op own_sum;
    MPI_Comm_create_errhandler(give_up, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Op_create(add_floats, 1, &own_sum);
    lane_t lane = lane_open(MPI_COMM_WORLD);
    visit(&lane, MEMORY_PLAIN, 16, MPI_SUM);
    visit(&lane, MEMORY_PLAIN, 5000, MPI_SUM);
    visit(&lane, MEMORY_POOL, 5000, own_sum);
    visit(&lane, MEMORY_HOST, 100, MPI_SUM);
    lane_close(&lane);
    MPI_Op_free(&own_sum);
    MPI_Errhandler_free(&handler);
}
