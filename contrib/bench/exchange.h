/* Exchanges between neighbours, which the benchmark times like collectives. A size is that of one message.
 *
 *     halo               six Irecv, six Isend and a Waitall
 *     pingpong           half a round trip between ranks 0 and 1
 *     neighbor_alltoall  on a ring
 *     put                to the next rank, and a fence
 */
#pragma once

#include "contrib/bench/cell.h"

enum { GYRE_BENCH_HALO = GYRE_SEND, GYRE_BENCH_PINGPONG = GYRE_RECV };

/* Of a collective or an exchange. */
const char *gyre_bench_name(int collective);

/* That a rank sends, and that it receives; 0 for a collective. */
int gyre_bench_messages(int collective);

/* The ranks that get a rank's input block, and that fill its output block; and which of its blocks the latter sends. */
int gyre_bench_destination(const gyre_bench_cell_t *cell, int block);
int gyre_bench_source(const gyre_bench_cell_t *cell, int block, int *its_block);

/* Says why not. */
bool gyre_bench_exchange_applies(const gyre_bench_cell_t *cell);

/* MPI's own, or their enqueued twins. */
typedef struct {
    __typeof__(&MPI_Irecv) irecv;
    __typeof__(&MPI_Isend) isend;
    __typeof__(&MPI_Waitall) waitall;
    __typeof__(&MPI_Recv) recv;
    __typeof__(&MPI_Send) send;
} gyre_bench_calls_t;

/* By MPI, in so many elements of a type for each block. Opening and closing are collective. */
void gyre_bench_exchange_open(const gyre_bench_cell_t *cell);
int gyre_bench_exchange(const gyre_bench_cell_t *cell, const gyre_bench_calls_t *calls, char *in, char *out, int count,
                        MPI_Datatype type, MPI_Comm comm);
void gyre_bench_exchange_close(void);

/* For neighbor_alltoall, while it is open. */
extern MPI_Comm gyre_bench_ring;
