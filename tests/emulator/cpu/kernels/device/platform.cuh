/* kernels/device/platform.cuh for the CPU: the same names, on the emulated driver. One thread runs a whole block. */
#pragma once

#include "gyre_emulator.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define GYRE_DEVICE static inline
#define GYRE_METHOD inline
#define GYRE_OUTLINED static __attribute__((noinline))
#define GYRE_SHARED static thread_local
#define GYRE_UNROLL
#define GYRE_NO_UNROLL

template <typename Launch, void (*Body)(const Launch &)> struct gyre_registered_kernel_t {
    gyre_emulator_kernel_t kernel;

    gyre_registered_kernel_t(const char *name, unsigned threads, bool waits) noexcept
        : kernel{name, run_block, sizeof(Launch), threads, waits, nullptr}
    {
        gyre_emulator_register(&kernel);
    }

    static void run_block(const void *parameter)
    {
        Body(*static_cast<const Launch *>(parameter));
    }
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define GYRE_DEFINE_KERNEL(name, type, threads, waits)                                                                 \
    static void name(const type &launch);                                                                              \
    static gyre_registered_kernel_t<type, name> name##_registered(#name, threads, waits);                              \
    static void name(const type &launch)

#define GYRE_KERNEL(name, type, threads, resident) GYRE_DEFINE_KERNEL(name, type, threads, false)
#define GYRE_WAITING_KERNEL(name, type, threads, resident) GYRE_DEFINE_KERNEL(name, type, threads, true)

#define GYRE_EACH_THREAD(thread)                                                                                       \
    for (unsigned thread = 0, threads_ = gyre_emulator_block()->threads[0]; thread < threads_; thread++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct alignas(16) gyre_vector_t {
    uint32_t word[4];
};

GYRE_DEVICE unsigned gyre_block_x()
{
    return gyre_emulator_block()->index[0];
}

GYRE_DEVICE unsigned gyre_block_y()
{
    return gyre_emulator_block()->index[1];
}

GYRE_DEVICE unsigned gyre_block_z()
{
    return gyre_emulator_block()->index[2];
}

GYRE_DEVICE unsigned gyre_grid_x()
{
    return gyre_emulator_block()->grid[0];
}

GYRE_DEVICE unsigned gyre_grid_y()
{
    return gyre_emulator_block()->grid[1];
}

GYRE_DEVICE unsigned gyre_grid_z()
{
    return gyre_emulator_block()->grid[2];
}

GYRE_DEVICE void gyre_block_barrier()
{
}

GYRE_DEVICE bool gyre_block_any(bool condition)
{
    return condition;
}

template <typename T> using gyre_per_thread_t = T[1024];

template <typename T> GYRE_DEVICE const T *gyre_load_from(uint64_t address)
{
    return static_cast<const T *>(gyre_emulator_source(address, sizeof(T)));
}

template <typename T> GYRE_DEVICE T *gyre_store_to(uint64_t address)
{
    return static_cast<T *>(gyre_emulator_target(address, sizeof(T)));
}

template <typename T> GYRE_DEVICE T gyre_load(uint64_t address)
{
    return *gyre_load_from<T>(address);
}

template <typename T> GYRE_DEVICE void gyre_store(uint64_t address, T value)
{
    *gyre_store_to<T>(address) = value;
}

GYRE_DEVICE gyre_vector_t gyre_load_vector(uint64_t address)
{
    return *gyre_load_from<gyre_vector_t>(address);
}

GYRE_DEVICE void gyre_store_vector(uint64_t address, gyre_vector_t value)
{
    *gyre_store_to<gyre_vector_t>(address) = value;
}

/* Flags acquire and release here, which leaves nothing for a fence to do, and which ThreadSanitizer can follow. */
GYRE_DEVICE void gyre_fence()
{
}

GYRE_DEVICE uint64_t gyre_load_flag(uint64_t address)
{
    return __atomic_load_n(gyre_load_from<uint64_t>(address), __ATOMIC_ACQUIRE);
}

GYRE_DEVICE uint64_t gyre_acquire_flag(uint64_t address)
{
    return gyre_load_flag(address);
}

GYRE_DEVICE void gyre_store_flag(uint64_t address, uint64_t value)
{
    __atomic_store_n(gyre_store_to<uint64_t>(address), value, __ATOMIC_RELEASE);
}

GYRE_DEVICE void gyre_release_flag(uint64_t address, uint64_t value)
{
    gyre_store_flag(address, value);
}

GYRE_DEVICE gyre_vector_t gyre_load_flags(uint64_t address)
{
    const auto *flags = reinterpret_cast<const uint64_t *>(gyre_load_from<gyre_vector_t>(address));
    uint64_t words[] = {__atomic_load_n(flags, __ATOMIC_ACQUIRE), __atomic_load_n(flags + 1, __ATOMIC_ACQUIRE)};
    gyre_vector_t value;
    memcpy(&value, words, sizeof value);
    return value;
}

GYRE_DEVICE void gyre_store_flags(uint64_t address, gyre_vector_t value)
{
    auto *flags = reinterpret_cast<uint64_t *>(gyre_store_to<gyre_vector_t>(address));
    uint64_t words[2];
    memcpy(words, &value, sizeof value);
    __atomic_store_n(flags, words[0], __ATOMIC_RELEASE);
    __atomic_store_n(flags + 1, words[1], __ATOMIC_RELEASE);
}

/* Threads take their turns in ascending order, so a line's last word is written last. It is read first. */
GYRE_DEVICE void gyre_store_line(uint64_t address, gyre_vector_t value)
{
    gyre_store_flags(address, value);
}

GYRE_DEVICE bool gyre_load_lines(uint64_t address, unsigned apart, uint64_t flag, gyre_vector_t &first,
                                 gyre_vector_t &second)
{
    uint64_t last_word = address | 120;
    if (gyre_load_flag(last_word) != flag || gyre_load_flag(last_word + apart) != flag)
        return false;
    first = gyre_load_vector(address);
    second = gyre_load_vector(address + apart);
    return true;
}

template <int TYPE, int OP, typename Combine>
GYRE_DEVICE gyre_vector_t gyre_load_reduced(uint64_t address, Combine combine)
{
    void *copies[GYRE_EMULATOR_MOST_COPIES];
    unsigned count = gyre_emulator_copies(address, sizeof(gyre_vector_t), true, copies);
    gyre_vector_t sum = *static_cast<const gyre_vector_t *>(copies[count - 1]);
    while (--count > 0) /* not in rank order, which the switch does not promise */
        sum = combine(sum, *static_cast<const gyre_vector_t *>(copies[count - 1]));
    return sum;
}

GYRE_DEVICE void gyre_store_to_all(uint64_t address, gyre_vector_t value)
{
    void *copies[GYRE_EMULATOR_MOST_COPIES];
    for (unsigned count = gyre_emulator_copies(address, sizeof value, false, copies); count > 0; count--)
        *static_cast<gyre_vector_t *>(copies[count - 1]) = value;
}

GYRE_DEVICE void gyre_fence_aliases()
{
}

GYRE_DEVICE uint32_t gyre_count(uint64_t address, uint32_t last)
{
    uint32_t *counter = gyre_store_to<uint32_t>(address);
    uint32_t before = __atomic_load_n(counter, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(counter, &before, before >= last ? 0 : before + 1, true, __ATOMIC_ACQ_REL,
                                        __ATOMIC_RELAXED)) {
    }
    return before;
}

GYRE_DEVICE uint64_t gyre_propose(uint64_t address, uint64_t value)
{
    uint64_t before = __sync_val_compare_and_swap(gyre_store_to<uint64_t>(address), 0, value);
    return before ? before : value;
}

GYRE_DEVICE unsigned gyre_lowest_bit(uint64_t bits)
{
    return __builtin_ffsll(static_cast<long long>(bits));
}

GYRE_DEVICE void gyre_pause()
{
    gyre_emulator_pause();
}

constexpr unsigned GYRE_POLLS_PER_WAIT = 16; /* few, so that ordinary tests interrupt kernels all the time */

/* A half is a sign, 5 bits of exponent and 10 of fraction. Not every supported compiler has _Float16. */
GYRE_DEVICE float gyre_half_to_float(uint16_t bits)
{
    int exponent = (bits >> 10) & 0x1f;
    int fraction = bits & 0x3ff;
    float magnitude = exponent == 0x1f ? (fraction ? NAN : INFINITY)
                      : exponent == 0  ? ldexpf(static_cast<float>(fraction), -24)
                                       : ldexpf(static_cast<float>(fraction + 0x400), exponent - 25);
    return bits & 0x8000 ? -magnitude : magnitude;
}

GYRE_DEVICE uint16_t gyre_float_to_half(float value)
{
    const float first_to_overflow = 65520.0F, smallest_normal = 0x1p-14F;
    if (isnan(value))
        return 0x7fff;
    int sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (magnitude >= first_to_overflow)
        return static_cast<uint16_t>(sign | 0x7c00);
    /* The leading bit, and a carry out of the rounding, add themselves to the exponent. */
    int exponent = magnitude < smallest_normal ? -14 : ilogbf(magnitude);
    int steps = static_cast<int>(nearbyintf(ldexpf(magnitude, 10 - exponent)));
    return static_cast<uint16_t>(sign | (((exponent + 14) << 10) + steps));
}
