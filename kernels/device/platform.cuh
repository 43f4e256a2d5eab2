/* All that the kernels need from the machine. The emulator compiles the same kernels against its own version.
 *
 * A kernel is written from the view of one block. Code outside GYRE_EACH_THREAD is the same for all of its threads.
 * Global memory is reached only through the functions here.
 */
#pragma once

#include "kernels/reduction.h"

#include <cuda_fp16.h>
#include <stdint.h>
#include <string.h>

#define GYRE_DEVICE static __device__ __forceinline__
#define GYRE_METHOD __device__ __forceinline__
#define GYRE_OUTLINED static __device__ __noinline__
#define GYRE_SHARED __shared__
#define GYRE_UNROLL _Pragma("unroll")
#define GYRE_NO_UNROLL _Pragma("unroll 1")

/* The most blocks of 256 threads that an SM holds. */
#if __CUDA_ARCH__ == 750
#define GYRE_FULL_SM 4
#elif __CUDA_ARCH__ <= 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10 && __CUDA_ARCH__ != 1010
#define GYRE_FULL_SM 8
#else
#define GYRE_FULL_SM 6
#endif

/* A kernel of `threads` threads a block and `resident` blocks an SM. Its one parameter is called `launch`. */
#define GYRE_KERNEL(name, type, threads, resident)                                                                     \
    extern "C" __global__ void __launch_bounds__(threads, (resident) < GYRE_FULL_SM ? (resident) : GYRE_FULL_SM)       \
        name(const __grid_constant__ type launch)

/* The same for a kernel whose blocks wait for other blocks or kernels, and so must all run at once. */
#define GYRE_WAITING_KERNEL GYRE_KERNEL

/* Runs its body once for each thread of the block, in any order. */
#define GYRE_EACH_THREAD(thread) for (unsigned thread = threadIdx.x, once_ = 1; once_; once_ = 0)

struct alignas(16) gyre_vector_t {
    uint32_t word[4];
};

GYRE_DEVICE unsigned gyre_block_x()
{
    return blockIdx.x;
}

GYRE_DEVICE unsigned gyre_block_y()
{
    return blockIdx.y;
}

GYRE_DEVICE unsigned gyre_block_z()
{
    return blockIdx.z;
}

GYRE_DEVICE unsigned gyre_grid_x()
{
    return gridDim.x;
}

GYRE_DEVICE unsigned gyre_grid_y()
{
    return gridDim.y;
}

GYRE_DEVICE unsigned gyre_grid_z()
{
    return gridDim.z;
}

/* Between two GYRE_EACH_THREAD: the second sees what the first wrote. */
GYRE_DEVICE void gyre_block_barrier()
{
    __syncthreads();
}

/* The same, and says whether any thread has set its `condition`, a variable from outside GYRE_EACH_THREAD. */
GYRE_DEVICE bool gyre_block_any(bool condition)
{
    return __syncthreads_or(condition);
}

/* What each thread keeps from one GYRE_EACH_THREAD to the next. */
template <typename T> struct gyre_per_thread_t {
    T own;

    GYRE_METHOD T &operator[](unsigned)
    {
        return own;
    }
};

/* T is an unsigned integer, and the address a multiple of its size. Loads bypass L1, which peers' writes do not
 * invalidate. */
template <typename T> GYRE_DEVICE T gyre_load(uint64_t address)
{
    return __ldcg(reinterpret_cast<const T *>(address));
}

template <typename T> GYRE_DEVICE void gyre_store(uint64_t address, T value)
{
    __stcg(reinterpret_cast<T *>(address), value);
}

GYRE_DEVICE gyre_vector_t gyre_load_vector(uint64_t address)
{
    uint4 value = __ldcg(reinterpret_cast<const uint4 *>(address));
    return {{value.x, value.y, value.z, value.w}};
}

GYRE_DEVICE void gyre_store_vector(uint64_t address, gyre_vector_t value)
{
    __stcg(reinterpret_cast<uint4 *>(address), make_uint4(value.word[0], value.word[1], value.word[2], value.word[3]));
}

/* Orders this thread's accesses, and those that it has seen through a barrier, for the host and for every GPU. */
GYRE_DEVICE void gyre_fence()
{
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}

/* Eight bytes that another processor reads or writes meanwhile: whole, and not ordered without a fence. */
GYRE_DEVICE uint64_t gyre_load_flag(uint64_t address)
{
    uint64_t value;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}

/* The same, and this thread's later accesses, and those of whoever then meets it at a barrier, come after it. */
GYRE_DEVICE uint64_t gyre_acquire_flag(uint64_t address)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}

GYRE_DEVICE void gyre_store_flag(uint64_t address, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

/* The same, after this thread's earlier accesses and those that it has seen through a barrier. */
GYRE_DEVICE void gyre_release_flag(uint64_t address, uint64_t value)
{
    asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

/* Two such words side by side, each of them whole. */
GYRE_DEVICE gyre_vector_t gyre_load_flags(uint64_t address)
{
    uint64_t low, high;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(address) : "memory");
    return {{uint32_t(low), uint32_t(low >> 32), uint32_t(high), uint32_t(high >> 32)}};
}

GYRE_DEVICE void gyre_store_flags(uint64_t address, gyre_vector_t value)
{
    uint64_t low = uint64_t{value.word[1]} << 32 | value.word[0], high = uint64_t{value.word[3]} << 32 | value.word[2];
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(address), "l"(low), "l"(high) : "memory");
}

/* By a whole warp, on consecutive vectors: one instruction, and so one access for each line of 128 bytes. */
GYRE_DEVICE void gyre_store_line(uint64_t address, gyre_vector_t value)
{
    __syncwarp();
    gyre_store_flags(address, value);
}

/* Likewise, at `address` and `apart` bytes further on. False, and the vectors are rubbish, unless the lines end with
 * `flag`. */
GYRE_DEVICE bool gyre_load_lines(uint64_t address, unsigned apart, uint64_t flag, gyre_vector_t &first,
                                 gyre_vector_t &second)
{
    __syncwarp();
    first = gyre_load_flags(address);
    second = gyre_load_flags(address + apart);
    bool arrived = (uint64_t{first.word[3]} << 32 | first.word[2]) == flag &&
                   (uint64_t{second.word[3]} << 32 | second.word[2]) == flag;
    return __all_sync(~0U, arrived || threadIdx.x % 8 != 7);
}

/* These take Hopper and CUDA 12.2. In other builds they do nothing, which the known-answer test finds. */
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
#define GYRE_MULTIMEM(...) asm volatile(__VA_ARGS__ : "memory")
#else
#define GYRE_MULTIMEM(...) (void)0
#endif

#define GYRE_LOAD_REDUCED(how) "multimem.ld_reduce.relaxed.sys.global." how
#define GYRE_AS_VECTOR(type, op, how)                                                                                  \
    if constexpr (TYPE == GYRE_TYPE_##type && OP == GYRE_REDOP_##op)                                                   \
        GYRE_MULTIMEM(GYRE_LOAD_REDUCED(how) " {%0, %1, %2, %3}, [%4];"                                                \
                      : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])                                     \
                      : "l"(address));
#define GYRE_IN_PIECES(type, op, how, T, constraint)                                                                   \
    if constexpr (TYPE == GYRE_TYPE_##type && OP == GYRE_REDOP_##op) {                                                 \
        T piece[sizeof word / sizeof(T)] = {};                                                                         \
        GYRE_UNROLL                                                                                                    \
        for (unsigned i = 0; i < sizeof word / sizeof(T); i++)                                                         \
            GYRE_MULTIMEM(GYRE_LOAD_REDUCED(how) " %0, [%1];" : constraint(piece[i]) : "l"(address + i * sizeof(T)));  \
        memcpy(word, piece, sizeof word);                                                                              \
    }
#define GYRE_AS_32(type, op, how) GYRE_IN_PIECES(type, op, how, uint32_t, "=r")
#define GYRE_AS_64(type, op, how) GYRE_IN_PIECES(type, op, how, uint64_t, "=l")

/* All GPUs' vectors at an address of multicast memory, combined in any order. The emulator does it by `combine`. */
template <int TYPE, int OP, typename Combine>
GYRE_DEVICE gyre_vector_t gyre_load_reduced([[maybe_unused]] uint64_t address, Combine /* combine */)
{
    uint32_t word[4] = {};
    /* clang-format off */
    GYRE_AS_VECTOR(FLOAT, SUM, "add.v4.f32") GYRE_IN_PIECES(DOUBLE, SUM, "add.f64", double, "=d")
    GYRE_AS_VECTOR(HALF, SUM, "add.acc::f32.v4.f16x2") GYRE_AS_VECTOR(BFLOAT, SUM, "add.acc::f32.v4.bf16x2")
    GYRE_AS_VECTOR(BFLOAT, MIN, "min.v4.bf16x2") GYRE_AS_VECTOR(BFLOAT, MAX, "max.v4.bf16x2")
    GYRE_AS_VECTOR(HALF, MIN, "min.v4.f16x2") GYRE_AS_VECTOR(HALF, MAX, "max.v4.f16x2")
    GYRE_AS_32(UINT32, SUM, "add.u32") GYRE_AS_32(UINT32, MIN, "min.u32") GYRE_AS_32(UINT32, MAX, "max.u32")
    GYRE_AS_64(UINT64, SUM, "add.u64") GYRE_AS_64(UINT64, MIN, "min.u64") GYRE_AS_64(UINT64, MAX, "max.u64")
    GYRE_AS_32(INT32, MIN, "min.s32") GYRE_AS_32(INT32, MAX, "max.s32")
    GYRE_AS_64(INT64, MIN, "min.s64") GYRE_AS_64(INT64, MAX, "max.s64")
    GYRE_AS_64(UINT64, BAND, "and.b64") GYRE_AS_64(UINT64, BOR, "or.b64") GYRE_AS_64(UINT64, BXOR, "xor.b64")
        /* clang-format on */
        return {{word[0], word[1], word[2], word[3]}};
}

GYRE_DEVICE void gyre_store_to_all([[maybe_unused]] uint64_t address, [[maybe_unused]] gyre_vector_t value)
{
    GYRE_MULTIMEM("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};"
                  :
                  : "l"(address), "r"(value.word[0]), "r"(value.word[1]), "r"(value.word[2]), "r"(value.word[3]));
}

/* Orders accesses to multicast memory with those to the same bytes by their ordinary address. */
GYRE_DEVICE void gyre_fence_aliases()
{
    GYRE_MULTIMEM("fence.proxy.alias;" : :);
}

/* Counts up from 0 to `last` and round to 0 again, in this GPU's memory. Returns the value before. */
GYRE_DEVICE uint32_t gyre_count(uint64_t address, uint32_t last)
{
    return atomicInc(reinterpret_cast<unsigned *>(address), last);
}

/* Writes `value` to a word of this GPU's memory if that is 0. Returns what it holds then. */
GYRE_DEVICE uint64_t gyre_propose(uint64_t address, uint64_t value)
{
    uint64_t before = atomicCAS(reinterpret_cast<unsigned long long *>(address), 0, value);
    return before ? before : value;
}

/* Counted from 1, and 0 if there is none. */
GYRE_DEVICE unsigned gyre_lowest_bit(uint64_t bits)
{
    return __ffsll(static_cast<long long>(bits));
}

/* In each round of a wait. */
GYRE_DEVICE void gyre_pause()
{
}

constexpr unsigned GYRE_POLLS_PER_WAIT = 1 << 14; /* several milliseconds */

GYRE_DEVICE float gyre_half_to_float(uint16_t bits)
{
    return __half2float(__ushort_as_half(bits));
}

/* Rounds to the nearest, ties to even. */
GYRE_DEVICE uint16_t gyre_float_to_half(float value)
{
    return __half_as_ushort(__float2half_rn(value));
}
