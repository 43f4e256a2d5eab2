/* The builder: what an algorithm calls to write one rank's schedule.
 *
 * Steps of one sort (moves, signals, waits, messages) that follow each other share a stage, and a change of sort opens
 * the next. gyre_build_then() opens one between steps of the same sort. No call fails: gyre_build_finish() reports.
 */
#pragma once

#include "coll/algorithms/rank_map.h"

/* Ranks on a node: a set of launchers is one word, and each launcher may have a counter. */
enum { GYRE_MAX_LOCAL = 64 };

typedef struct {
    const gyre_rank_map_t *map;
    const gyre_schedule_key_t *key;
    const gyre_traits_t *traits;
    int units;
    int rank;
    int node;
    int launcher; /* the one that launches for this rank */
    int launchers;
    int locals;                          /* ranks on this node */
    const int32_t *local_rank;           /* by place on the node */
    uint8_t launcher_of[GYRE_MAX_LOCAL]; /* by place: its launcher */
    uint8_t seat[GYRE_MAX_LOCAL];        /* by place: how many lower ranks have the same launcher */
    int channel;

    /* The builder's own. */
    gyre_schedule_t *schedule;
    int step_room[GYRE_MAX_CHANNELS];
    int place_room;
    int awaited[GYRE_MAX_COUNTERS];
    bool stage_closed;
    gyre_step_t move; /* being written */
    gyre_status_t status;
} gyre_builder_t;

void gyre_build_start(gyre_builder_t *b, const gyre_rank_map_t *map, const gyre_schedule_key_t *key, int rank,
                      int units, gyre_schedule_t *schedule);
gyre_status_t gyre_build_finish(gyre_builder_t *b);

void gyre_build_channel(gyre_builder_t *b, int channel);
void gyre_build_then(gyre_builder_t *b);

/* A move is its sources, then its targets, then gyre_build_move(). One that lacks either is left out.
 * Waits may be added on the way, and come before it. */
void gyre_build_from(gyre_builder_t *b, gyre_place_t source);
void gyre_build_to(gyre_builder_t *b, gyre_place_t target);
void gyre_build_move(gyre_builder_t *b, gyre_span_t span);
void gyre_build_copy(gyre_builder_t *b, gyre_span_t span, gyre_place_t source, gyre_place_t target);

/* The inputs, or the outputs, of all the ranks that a launcher launches for. */
void gyre_build_from_inputs(gyre_builder_t *b, int launcher, int block, int unit);
void gyre_build_to_outputs(gyre_builder_t *b, int launcher, int block, int unit);

/* Each wait is for one more signal on its counter. */
void gyre_build_signal(gyre_builder_t *b, int launcher, int counter);
void gyre_build_wait(gyre_builder_t *b, int launcher, int counter);

void gyre_build_send(gyre_builder_t *b, gyre_span_t span, gyre_place_t source, int rank, int tag);
void gyre_build_receive(gyre_builder_t *b, gyre_span_t span, gyre_place_t target, int rank, int tag);

static inline gyre_place_t gyre_input(int rank, int block, int unit)
{
    return (gyre_place_t){rank, GYRE_SLOT_INPUT, block, unit};
}

static inline gyre_place_t gyre_output(int rank, int block, int unit)
{
    return (gyre_place_t){rank, GYRE_SLOT_OUTPUT, block, unit};
}

/* `index` counts units from the start of a work slot. */
static inline gyre_place_t gyre_work(const gyre_builder_t *b, int rank, gyre_slot_t slot, int index)
{
    return (gyre_place_t){rank, (int32_t)slot, index / b->units, index % b->units};
}

static inline int gyre_launcher_rank(const gyre_builder_t *b, int launcher)
{
    return b->launchers == b->locals ? b->local_rank[launcher] : b->map->launcher_rank[launcher];
}

/* `rank` must be on this node. */
static inline int gyre_launcher_of(const gyre_builder_t *b, int rank)
{
    return b->launcher_of[b->map->local_of[rank]];
}

/* Whether two launchers may use each other's inputs and outputs. */
static inline bool gyre_straight(const gyre_builder_t *b, int one, int other)
{
    return one == other || (!b->key->pushes && gyre_map_reach(b->map, one, other));
}

/* Where one launcher leaves data for another: in the receiver's scratch if it can reach that, else in host memory. */
static inline gyre_place_t gyre_mailbox(const gyre_builder_t *b, int from, int to, int index)
{
    gyre_slot_t slot = gyre_map_reach(b->map, from, to) ? GYRE_SLOT_SCRATCH : GYRE_SLOT_HOST;
    return gyre_work(b, gyre_launcher_rank(b, to), slot, index);
}

/* Only a broadcast's root and the first rank of an exclusive scan get nothing of a result that is for everyone. */
static inline bool gyre_takes_result(const gyre_builder_t *b, int rank)
{
    if (b->key->collective == GYRE_BCAST)
        return rank != b->key->root;
    return b->key->collective != GYRE_EXSCAN || rank != 0;
}

/* Some units of a collective whose blocks are all one vector, measured on a buffer that this rank is sure to have. */
static inline gyre_span_t gyre_slice(const gyre_builder_t *b, int unit, int units)
{
    bool no_input = b->key->collective == GYRE_BCAST && b->rank != b->key->root;
    return (gyre_span_t){no_input ? gyre_output(b->rank, 0, unit) : gyre_input(b->rank, 0, unit), units};
}
