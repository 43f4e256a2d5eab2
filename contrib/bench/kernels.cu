/* The benchmark's own kernels: fill, check, compute, and the bare allreduce that shows what the hardware can do. */
#include "contrib/bench/kernels.h"
#include "contrib/bench/pattern.h"

static __device__ uint64_t thread_index()
{
    return uint64_t(blockIdx.x) * GYRE_BENCH_THREADS + threadIdx.x;
}

static __device__ uint64_t thread_count()
{
    return uint64_t(gridDim.x) * GYRE_BENCH_THREADS;
}

extern "C" __global__ void gyre_bench_fill(gyre_bench_pattern_t pattern, void *block)
{
    for (uint64_t i = thread_index(); i < pattern.count; i += thread_count())
        gyre_bench_write(&pattern, block, i);
}

extern "C" __global__ void gyre_bench_check(gyre_bench_pattern_t pattern, const void *block, unsigned long long *wrong)
{
    unsigned long long mine = 0;
    for (uint64_t i = thread_index(); i < pattern.count; i += thread_count())
        mine += gyre_bench_differs(&pattern, block, i);
    if (mine)
        atomicAdd(wrong, mine);
}

static __device__ float4 operator+(float4 a, float4 b)
{
    return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

/* All loads are issued before the first is used, so that their latencies overlap. */
template <int MOST, typename T> static __device__ __forceinline__ void sum_one(const gyre_bench_bare_t &job, uint64_t i)
{
    T values[MOST] = {};
#pragma unroll
    for (int rank = 0; rank < MOST; rank++)
        if (rank < job.ranks)
            values[rank] = __ldcg(reinterpret_cast<const T *>(job.input[rank]) + i);
#pragma unroll
    for (int rank = 1; rank < MOST; rank++)
        values[0] = values[0] + values[rank];
#pragma unroll
    for (int rank = 0; rank < MOST; rank++)
        if (rank < job.ranks)
            __stcg(reinterpret_cast<T *>(job.output[rank]) + i, values[0]);
}

static __device__ void fence()
{
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}

template <int MOST> static __device__ __forceinline__ void sum_slice(const gyre_bench_bare_t &job)
{
#pragma unroll 1
    for (uint64_t i = job.begin + thread_index(); i < job.end; i += thread_count())
        sum_one<MOST, float4>(job, i);
    if (thread_index() < job.tail)
        sum_one<MOST, float>(job, job.end * GYRE_BENCH_VECTOR_FLOATS + thread_index());

    __syncthreads();
    if (threadIdx.x != 0)
        return;
    fence();
    if (gridDim.x > 1) {
        if (atomicInc(reinterpret_cast<unsigned *>(job.counter), gridDim.x - 1) != gridDim.x - 1)
            return;
        fence();
    }
    *reinterpret_cast<volatile uint32_t *>(job.flag) = job.ticket;
}

#define BARE_KERNEL(most)                                                                                              \
    extern "C" __global__ void __launch_bounds__(GYRE_BENCH_THREADS)                                                   \
        gyre_bench_bare_##most(const __grid_constant__ gyre_bench_bare_t job)                                          \
    {                                                                                                                  \
        sum_slice<most>(job);                                                                                          \
    }

BARE_KERNEL(2)
BARE_KERNEL(4)
BARE_KERNEL(8)
BARE_KERNEL(16)

static __device__ volatile gyre_bench_board_t *board_of(const gyre_bench_stream_t &sum, unsigned rank)
{
    return reinterpret_cast<gyre_bench_board_t *>(sum.boards[rank]);
}

/* One block, with a thread for each float. */
extern "C" __global__ void gyre_bench_stream_small(const __grid_constant__ gyre_bench_stream_t sum)
{
    volatile gyre_bench_board_t *own = board_of(sum, sum.rank);
    uint32_t round = own->rounds[0] + 1;
    uint64_t value = reinterpret_cast<const uint32_t *>(sum.job.input[sum.rank])[threadIdx.x];
    for (unsigned rank = 0; rank < sum.job.ranks; rank++)
        board_of(sum, rank)->values[round % 2][sum.rank][threadIdx.x] = uint64_t(round) << 32 | value;
    float total = 0;
    for (bool all = false; !all;) {
        uint64_t words[GYRE_BENCH_STREAM_RANKS];
#pragma unroll
        for (unsigned rank = 0; rank < GYRE_BENCH_STREAM_RANKS; rank++)
            words[rank] = rank < sum.job.ranks ? own->values[round % 2][rank][threadIdx.x] : uint64_t(round) << 32;
        all = true;
        total = 0;
#pragma unroll
        for (uint64_t word : words) {
            all &= word >> 32 == round;
            total += __uint_as_float(uint32_t(word));
        }
    }
    reinterpret_cast<float *>(sum.job.output[sum.rank])[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x == 0)
        own->rounds[0] = round;
}

static __device__ void meet(const gyre_bench_stream_t &sum, uint32_t flag, bool publishes)
{
    __syncthreads();
    if (threadIdx.x < sum.job.ranks) {
        if (publishes)
            fence();
        board_of(sum, threadIdx.x)->flags[blockIdx.x][sum.rank] = flag;
        while (int(board_of(sum, sum.rank)->flags[blockIdx.x][threadIdx.x] - flag) < 0) {
        }
    }
    __syncthreads();
}

/* Each rank sums its slice on everyone's buffers, between two meetings. */
extern "C" __global__ void __launch_bounds__(GYRE_BENCH_THREADS, 4)
    gyre_bench_stream_large(const __grid_constant__ gyre_bench_stream_t sum)
{
    const gyre_bench_bare_t &job = sum.job;
    uint32_t round = board_of(sum, sum.rank)->rounds[blockIdx.x];
    meet(sum, round + 1, false);
#pragma unroll 1
    for (uint64_t i = job.begin + thread_index(); i < job.end; i += thread_count())
        sum_one<GYRE_BENCH_STREAM_RANKS, float4>(job, i);
    if (thread_index() < job.tail)
        sum_one<GYRE_BENCH_STREAM_RANKS, float>(job, job.end * GYRE_BENCH_VECTOR_FLOATS + thread_index());
    meet(sum, round + 2, true);
    if (threadIdx.x == 0)
        board_of(sum, sum.rank)->rounds[blockIdx.x] = round + 2;
}

/* Arithmetic alone, in blocks that take microseconds, as a program's kernel that could use every SM. */
extern "C" __global__ void gyre_bench_compute(float factor, float *never)
{
    constexpr int CHAINS = 4, ROUNDS = 128;
    float value[CHAINS] = {float(threadIdx.x), 1, 2, 3};
#pragma unroll 16
    for (int round = 0; round < ROUNDS; round++)
        for (float &each : value)
            each = each * factor + 1;
    if (value[0] + value[1] + value[2] + value[3] < 0)
        *never = factor;
}

/* The least that a kernel can do and tell the host. */
extern "C" __global__ void gyre_bench_signal(volatile uint32_t *flag, uint32_t ticket)
{
    *flag = ticket;
}
