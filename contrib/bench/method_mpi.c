/* The methods that call MPI: on the buffers themselves, or on copies in host memory. */
#include "component/api/types.h"
#include "contrib/bench/method.h"

#include "base/clock.h"
#include "contrib/bench/exchange.h"
#include "contrib/bench/gpu.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* The persistent calls changed their prefix in Open MPI 5. One binary runs under both, so it finds them by name. */
#if OMPI_MAJOR_VERSION >= 5
#define INIT_TYPE(name) __typeof__(&MPI_##name##_init)
#else
#include <mpi-ext.h>
#define INIT_TYPE(name) __typeof__(&MPIX_##name##_init)
#endif

static struct {
    MPI_Datatype type;
    int count;                   /* of `type` in a block */
    int *counts, *displacements; /* the v-variants get blocks of equal length */
    MPI_Datatype *types;
    void *init; /* the function that makes a persistent request */
    MPI_Request requests[GYRE_BENCH_MOST_SETS];
    gyre_bench_memory_t host_input, host_output;
} call;

MPI_Datatype gyre_bench_mpi_type(gyre_bench_type_t type)
{
    if (type >= GYRE_BENCH_FLOAT16)
        return MPI_Type_f2c(type == GYRE_BENCH_FLOAT16 ? GYRE_FLOAT16_HANDLE : GYRE_BFLOAT16_HANDLE);
    const MPI_Datatype types[] = {[GYRE_BENCH_FLOAT] = MPI_FLOAT,
                                  [GYRE_BENCH_DOUBLE] = MPI_DOUBLE,
                                  [GYRE_BENCH_COMPLEX] = MPI_C_FLOAT_COMPLEX,
                                  [GYRE_BENCH_INT8] = MPI_INT8_T};
    return types[type];
}

static void *find_init(gyre_collective_t collective)
{
    const char *name = gyre_bench_name(collective);
    void *function = NULL;
    for (int extension = 0; extension <= 1 && !function; extension++) {
        char symbol[GYRE_BENCH_WORD];
        snprintf(symbol, sizeof symbol, "MPI%s_%c%s_init", extension ? "X" : "", toupper(name[0]), name + 1);
        function = dlsym(RTLD_DEFAULT, symbol);
    }
    return function;
}

#define BLOCKING(name, nonblocking_name, ...) MPI_##name(__VA_ARGS__, comm)
#define NONBLOCKING(name, nonblocking_name, ...) MPI_##nonblocking_name(__VA_ARGS__, comm, request)
#define PERSISTENT(name, nonblocking_name, ...) ((INIT_TYPE(name))call.init)(__VA_ARGS__, comm, MPI_INFO_NULL, request)
#define IN_FORM(...)                                                                                                   \
    (form == GYRE_BENCH_BLOCKING      ? BLOCKING(__VA_ARGS__)                                                          \
     : form == GYRE_BENCH_NONBLOCKING ? NONBLOCKING(__VA_ARGS__)                                                       \
                                      : PERSISTENT(__VA_ARGS__))

static int invoke(const gyre_bench_cell_t *cell, void *in, void *out, MPI_Comm comm, MPI_Request *request)
{
    gyre_bench_form_t form = cell->contender->form;
    MPI_Datatype type = call.type;
    int count = call.count, root = cell->root;
    const int *counts = call.counts, *places = call.displacements;
    switch (cell->collective) {
    case GYRE_ALLGATHER:
        return IN_FORM(Allgather, Iallgather, in, count, type, out, count, type);
    case GYRE_ALLGATHERV:
        return IN_FORM(Allgatherv, Iallgatherv, in, count, type, out, counts, places, type);
    case GYRE_ALLREDUCE:
        return IN_FORM(Allreduce, Iallreduce, in, out, count, type, MPI_SUM);
    case GYRE_ALLTOALL:
        return IN_FORM(Alltoall, Ialltoall, in, count, type, out, count, type);
    case GYRE_ALLTOALLV:
        return IN_FORM(Alltoallv, Ialltoallv, in, counts, places, type, out, counts, places, type);
    case GYRE_ALLTOALLW:
        return IN_FORM(Alltoallw, Ialltoallw, in, counts, places, call.types, out, counts, places, call.types);
    case GYRE_BCAST:
        return IN_FORM(Bcast, Ibcast, cell->input_blocks ? in : out, count, type, root);
    case GYRE_EXSCAN:
        return IN_FORM(Exscan, Iexscan, in, out, count, type, MPI_SUM);
    case GYRE_GATHER:
        return IN_FORM(Gather, Igather, in, count, type, out, count, type, root);
    case GYRE_GATHERV:
        return IN_FORM(Gatherv, Igatherv, in, count, type, out, counts, places, type, root);
    case GYRE_REDUCE:
        return IN_FORM(Reduce, Ireduce, in, out, count, type, MPI_SUM, root);
    case GYRE_REDUCE_SCATTER:
        return IN_FORM(Reduce_scatter, Ireduce_scatter, in, out, counts, type, MPI_SUM);
    case GYRE_REDUCE_SCATTER_BLOCK:
        return IN_FORM(Reduce_scatter_block, Ireduce_scatter_block, in, out, count, type, MPI_SUM);
    case GYRE_SCAN:
        return IN_FORM(Scan, Iscan, in, out, count, type, MPI_SUM);
    case GYRE_SCATTER:
        return IN_FORM(Scatter, Iscatter, in, count, type, out, count, type, root);
    case GYRE_SCATTERV:
        return IN_FORM(Scatterv, Iscatterv, in, counts, places, type, out, count, type, root);
    case GYRE_NEIGHBOR_ALLTOALL:
        comm = gyre_bench_ring;
        return IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, in, count, type, out, count, type);
    default:
        return gyre_bench_exchange(cell, &(gyre_bench_calls_t){MPI_Irecv, MPI_Isend, MPI_Waitall, MPI_Recv, MPI_Send},
                                   in, out, count, type, comm);
    }
}

static bool invoke_on_set(const gyre_bench_cell_t *cell, int set)
{
    void *in = cell->sets[set].input, *out = cell->sets[set].output;
    if (cell->in_place && (cell->collective == GYRE_SCATTER || cell->collective == GYRE_SCATTERV))
        out = MPI_IN_PLACE;
    else if (cell->in_place)
        in = MPI_IN_PLACE;
    return gyre_bench_mpi_ok(invoke(cell, in, out, cell->comm, &call.requests[set]), gyre_bench_name(cell->collective));
}

/* In the unit that the collective's displacements have. */
static size_t block_distance(const gyre_bench_cell_t *cell)
{
    if (cell->collective == GYRE_ALLTOALLW)
        return cell->span;
    return cell->contender->strided ? 1 : cell->count;
}

static bool counts_fit(const gyre_bench_cell_t *cell)
{
    size_t blocks = gyre_traits[cell->collective].varies ? cell->group->size : 1;
    return (cell->count <= INT_MAX && block_distance(cell) * blocks <= INT_MAX) ||
           gyre_bench_skip("MPI's counts and displacements are of type int");
}

static bool mpi_applies(const gyre_bench_cell_t *cell)
{
    const gyre_bench_contender_t *contender = cell->contender;
    if (!gyre_bench_on_host(contender->kind) && !gyre_bench_job.takes_cuda)
        return gyre_bench_skip("gyre is not loaded, and this MPI is not CUDA-aware");
    if (!gyre_bench_mpi_type(contender->type))
        return gyre_bench_skip("this MPI has 16-bit floats only with gyre loaded");
    if (contender->strided && (gyre_traits[cell->collective].reduces || contender->type == GYRE_BENCH_COMPLEX))
        return gyre_bench_skip("strided is for real types, and collectives that do not reduce");
    if (contender->form == GYRE_BENCH_PERSISTENT && !find_init(cell->collective))
        return gyre_bench_skip("this MPI has no persistent collectives");
    return (!gyre_bench_beside_kernel(contender) || gyre_bench_gpu_require_kernels()) && counts_fit(cell);
}

static void describe_blocks(const gyre_bench_cell_t *cell)
{
    call.type = gyre_bench_mpi_type(cell->contender->type);
    call.count = (int)cell->count;
    if (cell->contender->strided) {
        MPI_Datatype vector;
        MPI_Type_vector(call.count, 1, (int)(cell->span / cell->block_bytes), call.type, &vector);
        MPI_Type_create_resized(vector, 0, (MPI_Aint)cell->span, &call.type);
        MPI_Type_commit(&call.type);
        MPI_Type_free(&vector);
        call.count = 1;
    }
    int ranks = cell->group->size;
    call.counts = gyre_bench_calloc(ranks, sizeof(int));
    call.displacements = gyre_bench_calloc(ranks, sizeof(int));
    call.types = gyre_bench_calloc(ranks, sizeof(MPI_Datatype));
    for (int rank = 0; rank < ranks; rank++) {
        call.counts[rank] = call.count;
        call.displacements[rank] = (int)(rank * block_distance(cell));
        call.types[rank] = call.type;
    }
}

static void mpi_open(gyre_bench_cell_t *cell)
{
    describe_blocks(cell);
    gyre_bench_exchange_open(cell);
    if (cell->contender->form != GYRE_BENCH_PERSISTENT)
        return;
    call.init = find_init(cell->collective);
    for (int set = 0; set < cell->contender->sets; set++)
        if (!invoke_on_set(cell, set))
            call.requests[set] = MPI_REQUEST_NULL;
}

static void work(gyre_bench_cell_t *cell)
{
    uint64_t start = gyre_clock_ns(), now = start;
    while (now - start < cell->work_ns)
        now = gyre_clock_ns();
    cell->worked_ns += now - start;
}

static void mpi_call(gyre_bench_cell_t *cell, int set)
{
    gyre_bench_form_t form = cell->contender->form;
    gyre_bench_gpu_compute(cell->contender->kernel_before ? cell->work_blocks : 0);
    bool started = form == GYRE_BENCH_PERSISTENT ? gyre_bench_mpi_ok(MPI_Start(&call.requests[set]), "MPI_Start")
                                                 : invoke_on_set(cell, set);
    if (!started || form == GYRE_BENCH_BLOCKING)
        return;
    if (cell->work_ns)
        work(cell);
    gyre_bench_gpu_compute(cell->contender->kernel_after ? cell->work_blocks : 0);
    gyre_bench_mpi_ok(MPI_Wait(&call.requests[set], MPI_STATUS_IGNORE), "MPI_Wait");
    gyre_bench_gpu_await_compute(cell->work_blocks);
}

static void mpi_close(gyre_bench_cell_t *cell)
{
    for (int set = 0; cell->contender->form == GYRE_BENCH_PERSISTENT && set < cell->contender->sets; set++)
        if (call.requests[set] != MPI_REQUEST_NULL)
            MPI_Request_free(&call.requests[set]);
    if (cell->contender->strided)
        MPI_Type_free(&call.type);
    gyre_bench_exchange_close();
    free(call.counts);
    free(call.displacements);
    free((void *)call.types);
}

const gyre_bench_method_t gyre_bench_mpi = {
    .name = "mpi", .applies = mpi_applies, .open = mpi_open, .call = mpi_call, .close = mpi_close};

static bool copies_apply(const gyre_bench_cell_t *cell)
{
    if (cell->collective == GYRE_PUT)
        return gyre_bench_skip("a put has no receiver to make the copy");
    return gyre_bench_on_host(cell->contender->kind) ? gyre_bench_skip("the data is on the host already")
                                                     : counts_fit(cell);
}

static void copies_open(gyre_bench_cell_t *cell)
{
    describe_blocks(cell);
    gyre_bench_exchange_open(cell);
    if (gyre_bench_memory_renew(&call.host_input, GYRE_BENCH_PINNED, cell->bytes))
        gyre_bench_memory_renew(&call.host_output, GYRE_BENCH_PINNED, cell->bytes);
}

static void copies_call(gyre_bench_cell_t *cell, int set)
{
    char *in = call.host_input.base, *out = call.host_output.base;
    if (cell->input_blocks)
        GYRE_BENCH_CUDA(cuMemcpyDtoH, in, gyre_bench_address(cell->sets[set].input), cell->input_blocks * cell->span);
    invoke(cell, in, out, cell->group->control, NULL);
    if (cell->output_blocks)
        GYRE_BENCH_CUDA(cuMemcpyHtoD, gyre_bench_address(cell->sets[set].output), out,
                        cell->output_blocks * cell->span);
}

static void copies_close(gyre_bench_cell_t *cell)
{
    gyre_bench_memory_free(&call.host_input);
    gyre_bench_memory_free(&call.host_output);
    mpi_close(cell);
}

const gyre_bench_method_t gyre_bench_copies = {
    .name = "copies", .applies = copies_apply, .open = copies_open, .call = copies_call, .close = copies_close};

const gyre_bench_method_t gyre_bench_none = {.name = "none"};
