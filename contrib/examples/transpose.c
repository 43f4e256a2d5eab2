/* The transposition of a parallel FFT: one MPI_Alltoallw of subarrays, on device memory.
 *
 * A cube of complex doubles is cut into slabs along its first axis, and ends up cut along its last.
 *
 *     mpirun -n 4 transpose
 */
#include <cuda_runtime.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 128, MOST_RANKS = SIDE, CALLS = 3 };

typedef struct {
    double real, imaginary;
} number_t;

/* Where a rank's share of an axis begins. */
static int start_of(int rank, int ranks)
{
    return rank * SIDE / ranks;
}

static int width_of(int rank, int ranks)
{
    return start_of(rank + 1, ranks) - start_of(rank, ranks);
}

/* The part of a slab that is, along `axis`, another rank's share. */
static MPI_Datatype part_of(const int *slab, int axis, int rank, int ranks)
{
    int widths[] = {slab[0], slab[1], slab[2]}, starts[] = {0, 0, 0};
    widths[axis] = width_of(rank, ranks);
    starts[axis] = start_of(rank, ranks);
    MPI_Datatype type;
    MPI_Type_create_subarray(3, slab, widths, starts, MPI_ORDER_C, MPI_C_DOUBLE_COMPLEX, &type);
    MPI_Type_commit(&type);
    return type;
}

int main(int argc, char **argv)
{
    int rank, ranks, devices = 0, ones[MOST_RANKS], zeros[MOST_RANKS] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int width = width_of(rank, ranks), start = start_of(rank, ranks), count = width * SIDE * SIDE;
    size_t bytes = count * sizeof(number_t);
    number_t *values = (number_t *)malloc(bytes);
    void *from = NULL, *to = NULL;
    if (ranks > MOST_RANKS || !values || cudaGetDeviceCount(&devices) || cudaSetDevice(rank % devices) ||
        cudaMalloc(&from, bytes) || cudaMalloc(&to, bytes)) {
        fprintf(stderr, "this needs a GPU, and at most %d ranks\n", MOST_RANKS);
        exit(MPI_Abort(MPI_COMM_WORLD, 1));
    }
    for (int i = 0; i < count; i++) {
        values[i].real = start * SIDE * SIDE + i;
        values[i].imaginary = -values[i].real;
    }
    cudaMemcpy(from, values, bytes, cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();

    const int before[] = {width, SIDE, SIDE}, after[] = {SIDE, SIDE, width};
    MPI_Datatype sent[MOST_RANKS], received[MOST_RANKS];
    for (int other = 0; other < ranks; other++) {
        ones[other] = 1;
        sent[other] = part_of(before, 2, other, ranks);
        received[other] = part_of(after, 0, other, ranks);
    }
    double seconds = 0;
    for (int call = 0; call < CALLS; call++) {
        MPI_Barrier(MPI_COMM_WORLD);
        seconds = -MPI_Wtime();
        MPI_Alltoallw(from, ones, zeros, sent, to, ones, zeros, received, MPI_COMM_WORLD);
        seconds += MPI_Wtime();
    }

    int wrong = cudaMemcpy(values, to, bytes, cudaMemcpyDeviceToHost) != cudaSuccess;
    for (int i = 0; i < count; i++) {
        int index = i / width * SIDE + start + i % width;
        wrong |= values[i].real != index || values[i].imaginary != -index;
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("the last of %d transpositions took %.0f us: the answer is %s\n", CALLS, seconds * 1e6,
               wrong ? "WRONG" : "right");
    free(values);
    MPI_Finalize();
    return wrong;
}
