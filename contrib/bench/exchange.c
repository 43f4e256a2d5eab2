/* Who sends to whom in each exchange, and the MPI calls for it. */
#include "contrib/bench/exchange.h"

#include "contrib/bench/trouble.h"

enum { FACES = 6 };

MPI_Comm gyre_bench_ring = MPI_COMM_NULL;
static MPI_Win window = MPI_WIN_NULL;

const char *gyre_bench_name(int collective)
{
    return collective == GYRE_BENCH_HALO       ? "halo"
           : collective == GYRE_BENCH_PINGPONG ? "pingpong"
                                               : gyre_traits[collective].name;
}

int gyre_bench_messages(int collective)
{
    if (collective == GYRE_BENCH_HALO)
        return FACES;
    return collective == GYRE_NEIGHBOR_ALLTOALL ? 2 : collective == GYRE_BENCH_PINGPONG || collective == GYRE_PUT;
}

/* Even blocks go down the ranks and odd ones up, each pair further than the last. Only a lone rank sends to itself. */
static int step_of(const gyre_bench_cell_t *cell, int block)
{
    int size = cell->group->size, distance = size > 1 ? 1 + block / 2 % (size - 1) : 0;
    return block % 2 || cell->collective == GYRE_PUT ? distance : size - distance;
}

int gyre_bench_destination(const gyre_bench_cell_t *cell, int block)
{
    int rank = cell->group->rank;
    return (int)cell->collective == GYRE_BENCH_PINGPONG ? 1 - rank : (rank + step_of(cell, block)) % cell->group->size;
}

int gyre_bench_source(const gyre_bench_cell_t *cell, int block, int *its_block)
{
    int rank = cell->group->rank, size = cell->group->size;
    *its_block = gyre_bench_messages(cell->collective) > 1 ? block ^ 1 : 0;
    return (int)cell->collective == GYRE_BENCH_PINGPONG ? 1 - rank : (rank + size - step_of(cell, *its_block)) % size;
}

bool gyre_bench_exchange_applies(const gyre_bench_cell_t *cell)
{
    const gyre_bench_contender_t *contender = cell->contender;
    if (!gyre_bench_messages(cell->collective))
        return true;
    bool has_request = contender->form == GYRE_BENCH_NONBLOCKING || contender->form == GYRE_BENCH_PERSISTENT;
    if (contender->in_place || contender->first || (has_request && cell->collective != GYRE_NEIGHBOR_ALLTOALL))
        return gyre_bench_skip("%s has no such variant", gyre_bench_name(cell->collective));
    if (cell->collective == GYRE_PUT && (contender->fresh || contender->sets > 1))
        return gyre_bench_skip("a window keeps its buffer");
    /* Open MPI's versions differ on which block goes where when both neighbours are one rank. */
    int least = cell->collective == GYRE_NEIGHBOR_ALLTOALL ? 3 : (int)cell->collective == GYRE_BENCH_PINGPONG ? 2 : 1;
    return cell->group->size >= least || gyre_bench_skip("%s needs %d ranks", gyre_bench_name(cell->collective), least);
}

void gyre_bench_exchange_open(const gyre_bench_cell_t *cell)
{
    if (cell->collective == GYRE_NEIGHBOR_ALLTOALL)
        gyre_bench_mpi_ok(MPI_Cart_create(cell->comm, 1, &cell->group->size, (int[]){1}, 0, &gyre_bench_ring),
                          "MPI_Cart_create");
    if (cell->collective == GYRE_PUT && gyre_bench_mpi_ok(MPI_Win_create(cell->sets[0].output, (MPI_Aint)cell->span, 1,
                                                                         MPI_INFO_NULL, cell->comm, &window),
                                                          "MPI_Win_create")) {
        MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
        MPI_Win_fence(0, window);
    }
}

void gyre_bench_exchange_close(void)
{
    if (gyre_bench_ring != MPI_COMM_NULL)
        MPI_Comm_free(&gyre_bench_ring);
    if (window != MPI_WIN_NULL)
        MPI_Win_free(&window);
}

static int exchange_faces(const gyre_bench_cell_t *cell, const gyre_bench_calls_t *calls, char *in, char *out,
                          int count, MPI_Datatype type, MPI_Comm comm)
{
    MPI_Request requests[2 * FACES];
    int error = MPI_SUCCESS, posted = 0;
    for (int face = 0, tag = 0; face < FACES && !error; face++, posted += !error) {
        int source = gyre_bench_source(cell, face, &tag);
        error = calls->irecv(out + face * cell->span, count, type, source, tag, comm, &requests[posted]);
    }
    for (int face = 0; face < FACES && !error; face++, posted += !error)
        error = calls->isend(in + face * cell->span, count, type, gyre_bench_destination(cell, face), face, comm,
                             &requests[posted]);
    return error ? error : calls->waitall(posted, requests, MPI_STATUSES_IGNORE);
}

int gyre_bench_exchange(const gyre_bench_cell_t *cell, const gyre_bench_calls_t *calls, char *in, char *out, int count,
                        MPI_Datatype type, MPI_Comm comm)
{
    int peer = gyre_bench_destination(cell, 0), error = MPI_SUCCESS;
    if ((int)cell->collective == GYRE_BENCH_HALO)
        return exchange_faces(cell, calls, in, out, count, type, comm);
    if (cell->collective == GYRE_PUT) {
        error = MPI_Put(in, count, type, peer, 0, count, type, window);
        return MPI_Win_fence(0, window) || error ? MPI_ERR_OTHER : MPI_SUCCESS;
    }
    for (int turn = 0; turn < 2 && cell->input_blocks && !error; turn++)
        error = turn == cell->group->rank ? calls->send(in, count, type, peer, 0, comm)
                                          : calls->recv(out, count, type, peer, 0, comm, MPI_STATUS_IGNORE);
    return error;
}
