/* Seeded random numbers (splitmix64), the same on every rank that starts from the same key. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint64_t state;
} random_t;

static inline uint64_t random_next(random_t *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* An independent sequence for each (key, branch). */
static inline random_t random_from(uint64_t key, long branch)
{
    random_t parent = {key};
    random_t child = {random_next(&parent) ^ (uint64_t)branch};
    return (random_t){random_next(&child)};
}

static inline int random_below(random_t *random, int limit)
{
    return (int)(random_next(random) % (uint64_t)limit);
}

static inline bool random_one_in(random_t *random, int times)
{
    return random_below(random, times) == 0;
}

static inline void random_fill(random_t *random, void *memory, size_t bytes)
{
    char *at = memory;
    uint64_t bits = random_next(random);
    for (; bytes >= sizeof bits; bytes -= sizeof bits, at += sizeof bits, bits = random_next(random))
        memcpy(at, &bits, sizeof bits);
    memcpy(at, &bits, bytes);
}

/* A permutation of 0 .. count - 1. */
static inline void random_order(random_t *random, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = random_below(random, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}
