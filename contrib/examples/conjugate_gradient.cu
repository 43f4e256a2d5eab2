/* Solve A x = b by conjugate gradients: a plain MPI+CUDA program that passes device buffers to collectives.
 *
 * A is the Laplacian of a ring with shortcuts, plus a little on the diagonal. Each rank owns a block of rows. A row
 * refers to unknowns far away, so every step gathers the whole search direction, and it sums two dot products.
 *
 *     mpirun -n 4 conjugate_gradient [UNKNOWNS]
 */
#include <cuda_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr long DEFAULT_UNKNOWNS = 1 << 17, MOST_UNKNOWNS = 1 << 30;
constexpr int MOST_STEPS = 1000, BLOCKS = 64, THREADS = 128, STRIDE = BLOCKS * THREADS;
constexpr double SHIFT = 0.25, TOLERANCE = 1e-10, LARGEST_ERROR = 1e-7;

#define CHECK(call) check(call, #call)

static void check(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

struct Rows {
    long first, count, total;
};

/* Unknown i is joined to those that are 1, 16, 256 and so on away. */
__host__ __device__ inline double row_times(const double *vector, long row, long total)
{
    double sum = SHIFT * vector[row];
    for (long hop = 1; hop < total; hop *= 16) {
        long ahead = row + hop < total ? row + hop : row + hop - total;
        long behind = row >= hop ? row - hop : row - hop + total;
        sum += 2 * vector[row] - vector[ahead] - vector[behind];
    }
    return sum;
}

__device__ inline long first_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__global__ void multiply(double *product, const double *whole, Rows rows)
{
    for (long i = first_index(); i < rows.count; i += STRIDE)
        product[i] = row_times(whole, rows.first + i, rows.total);
}

__global__ void add_products(double *sum, const double *a, const double *b, long count)
{
    double part = 0;
    for (long i = first_index(); i < count; i += STRIDE)
        part += a[i] * b[i];
    atomicAdd(sum, part);
}

/* y += sign * (above / below) * x */
__global__ void add_scaled(double *y, const double *x, double sign, const double *above, const double *below,
                           long count)
{
    for (long i = first_index(); i < count; i += STRIDE)
        y[i] += sign * *above / *below * x[i];
}

/* y = x + (above / below) * y */
__global__ void scale_and_add(double *y, const double *x, const double *above, const double *below, long count)
{
    for (long i = first_index(); i < count; i += STRIDE)
        y[i] = x[i] + *above / *below * y[i];
}

struct DeviceVector {
    double *data = nullptr;

    explicit DeviceVector(long count)
    {
        CHECK(cudaMalloc(&data, count * sizeof(double)));
        CHECK(cudaMemset(data, 0, count * sizeof(double)));
    }

    DeviceVector(const DeviceVector &) = delete;

    ~DeviceVector()
    {
        CHECK(cudaFree(data));
    }
};

static void copy(double *to, const double *from, long count)
{
    CHECK(cudaMemcpy(to, from, count * sizeof(double), cudaMemcpyDefault));
}

static void finish_kernels()
{
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
}

/* The dot product over all ranks. It stays on the device. */
static void dot(double *sum, const double *a, const double *b, long count)
{
    CHECK(cudaMemset(sum, 0, sizeof *sum));
    add_products<<<BLOCKS, THREADS>>>(sum, a, b, count);
    finish_kernels();
    MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Turns this rank's rows of b into its rows of x. Returns the number of steps. */
static int solve(std::vector<double> &values, Rows rows)
{
    const long count = rows.count;
    DeviceVector x(count), residual(count), direction(count), product(count), whole(rows.total), scalars(3);
    double *norm = scalars.data, *next_norm = scalars.data + 1, *curvature = scalars.data + 2;
    copy(residual.data, values.data(), count);
    copy(direction.data, values.data(), count);
    dot(norm, residual.data, residual.data, count);
    double at_start, now;
    copy(&at_start, norm, 1);

    int steps = 0;
    for (now = at_start; now > TOLERANCE * TOLERANCE * at_start && steps < MOST_STEPS; steps++) {
        finish_kernels();
        MPI_Allgather(direction.data, count, MPI_DOUBLE, whole.data, count, MPI_DOUBLE, MPI_COMM_WORLD);
        multiply<<<BLOCKS, THREADS>>>(product.data, whole.data, rows);
        dot(curvature, direction.data, product.data, count);
        add_scaled<<<BLOCKS, THREADS>>>(x.data, direction.data, 1, norm, curvature, count);
        add_scaled<<<BLOCKS, THREADS>>>(residual.data, product.data, -1, norm, curvature, count);
        dot(next_norm, residual.data, residual.data, count);
        scale_and_add<<<BLOCKS, THREADS>>>(direction.data, residual.data, next_norm, norm, count);
        std::swap(norm, next_norm);
        copy(&now, norm, 1);
    }
    copy(values.data(), x.data, count);
    return steps;
}

/* The ranks of a node take its GPUs in turn. */
static void choose_device()
{
    MPI_Comm node;
    int rank_in_node, devices;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank_in_node);
    MPI_Comm_free(&node);
    CHECK(cudaGetDeviceCount(&devices));
    CHECK(cudaSetDevice(rank_in_node % devices));
    CHECK(cudaFree(nullptr));
}

/* Picks an answer, makes b from it on the host, and sees whether the solver finds it again. */
static bool solve_and_check(Rows rows, int rank, int ranks)
{
    std::vector<double> answer(rows.total), values(rows.count);
    for (long i = 0; i < rows.total; i++)
        answer[i] = 1 + std::sin(double(i) * double(i));
    for (long i = 0; i < rows.count; i++)
        values[i] = row_times(answer.data(), rows.first + i, rows.total);

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    int steps = solve(values, rows);
    double seconds = MPI_Wtime() - start, error = 0;

    for (long i = 0; i < rows.count; i++)
        error = std::max(error, std::isnan(values[i]) ? HUGE_VAL : std::fabs(values[i] - answer[rows.first + i]));
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        std::printf("%ld unknowns on %d ranks: %d steps in %.3f s, largest error %.1e: the answer is %s\n", rows.total,
                    ranks, steps, seconds, error, error < LARGEST_ERROR ? "right" : "WRONG");
    return error < LARGEST_ERROR;
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    char *rest = nullptr;
    long unknowns = argc > 1 ? std::strtol(argv[1], &rest, 10) : DEFAULT_UNKNOWNS;
    bool right = false;
    if (argc <= 2 && !(rest && *rest) && unknowns > 0 && unknowns <= MOST_UNKNOWNS) {
        long count = (unknowns + ranks - 1) / ranks;
        choose_device();
        right = solve_and_check({rank * count, count, ranks * count}, rank, ranks);
    } else if (rank == 0) {
        std::fprintf(stderr, "usage: %s [UNKNOWNS], from 1 to %ld\n", argv[0], MOST_UNKNOWNS);
    }
    MPI_Finalize();
    return right ? 0 : 1;
}
