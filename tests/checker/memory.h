/* The memory of all ranks in one trial, as symbols, and what the MPI standard wants to find in it at the end. */
#pragma once

#include "tests/checker/checker.h"

/* Hashes of a value. Memory that was never written is 0, and spoils whatever it is combined with. */
typedef struct {
    uint32_t sum;  /* of the contributions, in any order */
    uint32_t tree; /* also of the order in which they were combined */
} symbol_t;

/* A step of a channel's `stage`th stage, which counts from 1; so a zeroed access is none. Channels count within a node.
 */
typedef struct {
    uint16_t channel;
    uint16_t stage;
    int32_t step;
} access_t;

/* One granule. */
typedef struct {
    symbol_t symbol;
    access_t write;
    int32_t reads;    /* since then: a list that run.c keeps */
    int32_t snapshot; /* of the writer's clock, with flags in the data */
} cell_t;

typedef struct {
    world_t *world;
    const trial_t *trial;
    int chunk; /* in granules, as are the next two */
    size_t slot_start[GYRE_SLOTS + 1];
    cell_t *cells;
} memory_t;

void memory_init(memory_t *memory, world_t *world, const trial_t *trial);
void memory_free(memory_t *memory);

/* The granules of a span and of its units; -1 after a fault. */
int memory_measure(const memory_t *memory, const gyre_span_t *span, int *unit);
/* The first of `count` cells; NULL after a fault. */
cell_t *memory_find(const memory_t *memory, const gyre_place_t *place, int unit, int count);

bool memory_verify(const memory_t *memory);

static inline uint32_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 31)) * 0x9e3779b97f4a7c15U;
    return (uint32_t)(((bits ^ (bits >> 29)) * 0xbf58476d1ce4e5b9U) >> 32) | 1;
}

static inline symbol_t combine(symbol_t a, symbol_t b)
{
    if (a.tree == 0 || b.tree == 0)
        return (symbol_t){0};
    return (symbol_t){a.sum + b.sum, scramble((uint64_t)a.tree << 32 | b.tree)};
}
