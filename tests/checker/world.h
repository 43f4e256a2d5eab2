/* The schedules of all ranks for one plan, with each message joined to its other end. */
#pragma once

#include "tests/checker/cluster.h"

typedef struct {
    int rank;
    int node;
    int first_step; /* steps are numbered through the whole world */
    const gyre_step_t *steps;
    int count;
    const gyre_place_t *places;
} channel_t;

/* The other end of a message. */
typedef struct {
    int channel;
    int step; /* within that channel */
} end_t;

typedef struct {
    const cluster_t *cluster;
    gyre_plan_t plan;
    gyre_schedule_t *schedules; /* by rank; may be changed before world_link() */
    int units;

    channel_t *channels; /* node by node, and in a node rank by rank */
    int channel_count;
    int step_count;
    int *node_channels; /* by node, and one more: its first channel */
    int *rank_channels; /* by rank: its first channel */
    end_t *ends;        /* by step */
    char fault[256];    /* the first one found, or "" */
} world_t;

/* These return false at a fault. world_free() is due either way. */
bool world_build(world_t *world, const cluster_t *cluster, const gyre_plan_t *plan);
bool world_link(world_t *world);
void world_free(world_t *world);

/* Always false. */
bool world_fail(world_t *world, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The step after the stage that starts at `step`. */
static inline int stage_end(const channel_t *channel, int step)
{
    do
        step++;
    while (step < channel->count && !channel->steps[step].opens_stage);
    return step;
}

static inline bool is_message(const gyre_step_t *step)
{
    return step->kind == GYRE_STEP_SEND || step->kind == GYRE_STEP_RECEIVE;
}

/* Bytes of a span in a chunk of its block that is `length` long, and those of one of its units. */
static inline size_t span_bytes(const world_t *world, const gyre_span_t *span, size_t length, size_t chunk,
                                size_t *unit)
{
    bool work = span->start.slot >= GYRE_SLOT_SCRATCH;
    *unit = gyre_unit_bytes(work ? chunk : length, world->units);
    size_t begin = (size_t)span->start.unit * *unit, bytes = (size_t)span->units * *unit;
    if (work)
        return bytes;
    return begin >= length ? 0 : length - begin < bytes ? length - begin : bytes;
}
