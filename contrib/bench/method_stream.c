/* The method that makes gyre's enqueued calls. It finds them in the libgyre.so that the component has loaded, so that
 * the other methods see Open MPI as a program does that does not link it. */
#include "contrib/bench/method.h"

#include "component/api/table.h"
#include "contrib/bench/exchange.h"
#include "contrib/bench/gpu.h"
#include "gyre_config.h"

#include <dlfcn.h>

static gyre_api_t mpix;
static MPIX_Stream stream;
static MPI_Comm comm;

static bool applies(const gyre_bench_cell_t *cell)
{
    gyre_collective_t collective = cell->collective;
    if (collective != GYRE_ALLREDUCE && collective != GYRE_REDUCE && collective != GYRE_REDUCE_SCATTER_BLOCK &&
        collective != GYRE_BCAST && collective != GYRE_ALLGATHER && collective != GYRE_ALLTOALL &&
        (int)collective != GYRE_BENCH_HALO && (int)collective != GYRE_BENCH_PINGPONG)
        return gyre_bench_skip("gyre-bench does not enqueue this call");
    void *library = dlopen("libgyre-" PACKAGE_VERSION ".so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library || !gyre_bench_job.gyre)
        return gyre_bench_skip("enqueued calls need gyre " PACKAGE_VERSION);
#define FIND(name, errors, parameters, arguments) mpix.name = dlsym(library, "MPIX_" #name);
    GYRE_API(FIND)
#undef FIND
    return true;
}

static bool succeeded(int error)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    return error == MPI_SUCCESS || (MPI_Error_string(error, text, &length), gyre_bench_fail("%s", text));
}

static void open_comm(gyre_bench_cell_t *cell)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    mpix.Info_set_hex(info, "value", (void *)&gyre_bench_gpu.stream, sizeof(CUstream));
    mpix.Stream_create(info, &stream);
    MPI_Info_free(&info);
    comm = MPI_COMM_NULL;
    succeeded(mpix.Stream_comm_create(cell->comm, stream, &comm));
}

static bool enqueue(const gyre_bench_cell_t *cell, const gyre_bench_buffers_t *buffers)
{
    MPI_Datatype type = gyre_bench_mpi_type(cell->contender->type);
    int count = (int)cell->count;
    char *in = buffers->input, *out = buffers->output;
    switch (cell->collective) {
    case GYRE_ALLREDUCE:
        return succeeded(mpix.Allreduce_enqueue(in, out, count, type, MPI_SUM, comm));
    case GYRE_REDUCE:
        return succeeded(mpix.Reduce_enqueue(in, out, count, type, MPI_SUM, cell->root, comm));
    case GYRE_REDUCE_SCATTER_BLOCK:
        return succeeded(mpix.Reduce_scatter_block_enqueue(in, out, count, type, MPI_SUM, comm));
    case GYRE_BCAST:
        return succeeded(mpix.Bcast_enqueue(cell->input_blocks ? in : out, count, type, cell->root, comm));
    case GYRE_ALLGATHER:
        return succeeded(mpix.Allgather_enqueue(in, count, type, out, count, type, comm));
    case GYRE_ALLTOALL:
        return succeeded(mpix.Alltoall_enqueue(in, count, type, out, count, type, comm));
    default:
        return succeeded(
            gyre_bench_exchange(cell,
                                &(gyre_bench_calls_t){mpix.Irecv_enqueue, mpix.Isend_enqueue, mpix.Waitall_enqueue,
                                                      mpix.Recv_enqueue, mpix.Send_enqueue},
                                in, out, count, type, comm));
    }
}

static void close_comm(gyre_bench_cell_t *cell)
{
    (void)cell;
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
    mpix.Stream_free(&stream);
}

const gyre_bench_method_t gyre_bench_stream = {
    .name = "mpi", .applies = applies, .open = open_comm, .enqueue = enqueue, .close = close_comm};
