/* Small arithmetic on sizes, and a hash. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define GYRE_KIB ((size_t)1 << 10)
#define GYRE_MIB ((size_t)1 << 20)
#define GYRE_GIB ((size_t)1 << 30)
#define GYRE_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define GYRE_HASH_SEED 0xcbf29ce484222325ULL

static inline size_t gyre_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t gyre_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t gyre_divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

static inline size_t gyre_round_up(size_t a, size_t multiple)
{
    return gyre_divide_up(a, multiple) * multiple;
}

/* FNV-1a. Start from GYRE_HASH_SEED, or from an earlier result to hash several pieces. */
static inline uint64_t gyre_hash(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3ULL;
    return hash;
}
