/* A CUDA runtime program with the kinds of launch that the emulator's `compile` must understand. On several ranks it
 * also checks that they share one account of the GPU's memory.
 */
#include <cuda_runtime.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tests/emulator/cuda_extra.h"

#define EXPECT(condition) expect(condition, #condition)

static void expect(bool holds, const char *condition)
{
    if (!holds) {
        std::printf("FAILED: %s\n", condition);
        std::exit(1);
    }
}

template <typename T> __global__ void number(T *cells, const T *absent, T step)
{
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    unsigned cell = y * gridDim.x * blockDim.x + x;
    cells[cell] = absent ? 0 : step * cell;
}

__global__ void count_threads(int *count)
{
    atomicAdd(count, 1);
}

__global__ void do_nothing()
{
}

static void launches()
{
    const int width = 12, height = 4;
    std::vector<std::vector<double>> nested(1, std::vector<double>(width * height));
    double *cells;
    int *count;
    cudaStream_t stream;
    EXPECT(cudaMalloc(&cells, width * height * sizeof *cells) == cudaSuccess);
    EXPECT(cudaMallocManaged(&count, sizeof *count) == cudaSuccess);
    EXPECT(cudaStreamCreate(&stream) == cudaSuccess);
    *count = 0;
    /* clang-format off */
    number<double><<<dim3(width >> 2, 2),
                     dim3(4, height / 2), 0, stream>>>(cells, nullptr, 2);
    do_nothing<<<1, 1>>>(); count_threads <<<3, 5>>> (count);
    /* clang-format on */
    EXPECT(cudaMemcpy(nested[0].data(), cells, width * height * sizeof *cells, cudaMemcpyDeviceToHost) == cudaSuccess);
    for (int i = 0; i < width * height; i++)
        EXPECT(nested[0][i] == 2 * i);
    EXPECT(*count == 15);
    do_nothing<<<1, 2000>>>();
    EXPECT(cudaGetLastError() != cudaSuccess);
    EXPECT(cudaGetLastError() == cudaSuccess);
    EXPECT(cudaFree(cells) == cudaSuccess);
}

static void shared_account(size_t ranks)
{
    const size_t bytes = 1 << 20;
    size_t free_bytes, total_bytes;
    char *memory;
    EXPECT(cudaMalloc(&memory, bytes) == cudaSuccess);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS);
    EXPECT((total_bytes - free_bytes) / bytes == ranks);
}

int main()
{
    int ranks;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    launches();
    shared_account(ranks);
    MPI_Finalize();
    std::puts("ok runtime");
}
