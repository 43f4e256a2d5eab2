/* Sum an array in device memory over all ranks, and check the result.
 *
 *     mpicc allreduce.c -I$CUDA_HOME/include -L$CUDA_HOME/lib64 -lcudart -o allreduce && mpirun -n 4 ./allreduce
 */
#include <cuda_runtime.h>
#include <mpi.h>

#include <stdio.h>

enum { COUNT = 100000 };

#define CHECK(call) check(call, #call)

static void check(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    static double on_host[COUNT];
    void *on_device;
    int rank, ranks, devices;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(cudaGetDeviceCount(&devices));
    CHECK(cudaSetDevice(rank % devices));
    CHECK(cudaMalloc(&on_device, sizeof on_host));

    for (int i = 0; i < COUNT; i++)
        on_host[i] = (double)i * (rank + 1);
    CHECK(cudaMemcpy(on_device, on_host, sizeof on_host, cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
    MPI_Allreduce(MPI_IN_PLACE, on_device, COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    CHECK(cudaMemcpy(on_host, on_device, sizeof on_host, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(on_device));

    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += on_host[i] != (double)i * ranks * (ranks + 1) / 2;
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d sums on %d ranks: the answer is %s\n", COUNT, ranks, wrong ? "WRONG" : "right");
    MPI_Finalize();
    return wrong != 0;
}
