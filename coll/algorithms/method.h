/* A method: one algorithm, within a node or between nodes, as the planner sees it. */
#ifndef GYRE_COLL_METHOD_H
#define GYRE_COLL_METHOD_H

#include "coll/algorithms/builder.h"

/* What a recipe's schedules need, known without building them. Times are in microseconds per byte of a block. */
typedef struct {
    int units;
    int work[GYRE_SLOTS]; /* units of each work slot that the most demanding rank uses */
    int lanes;
    int moves;      /* stages of moves on the longest path through a chunk */
    int messages;   /* and of messages */
    int lane_moves; /* stages of moves in the longest lane */
    int posts;      /* messages that a rank sends, or as much work, if there are many to a stage */
    bool circles;   /* all stages of a lane use the same link */
    double busy;    /* time for which the busiest link is taken */
    double path;    /* time on links along the longest path */
    double passes;  /* bytes read or written by a member per byte of a block, besides inputs and outputs once */
} gyre_demand_t;

typedef struct {
    gyre_algorithm_t algorithm;
    bool between_nodes;
    int variants;
    /* False if the recipe does not apply; that includes a recipe `in_order` that the method cannot obey. */
    bool (*demand)(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand);
    void (*build)(gyre_builder_t *b); /* called for members only */
} gyre_method_t;

extern const gyre_method_t gyre_direct, gyre_ring, gyre_ring_sockets, gyre_tree;
extern const gyre_method_t gyre_exchange, gyre_rail_ring, gyre_rail_tree, gyre_rail_halving, gyre_rail_chain;

/* The method that builds a recipe, with its demand; NULL if there is none. */
const gyre_method_t *gyre_method_find(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand);

/* Microseconds per byte, from GB/s. */
static inline double gyre_pace(double rate)
{
    return rate > 0 ? 1e-3 / rate : 1e-3;
}

/* What the edges of some rings or trees are like. */
typedef struct {
    bool direct; /* some join members that reach each other */
    bool through_host;
    double pace; /* of the slowest; within one GPU there is only the time in memory, which is counted apart */
} gyre_edges_t;

static inline void gyre_edges_add(gyre_edges_t *edges, const gyre_shape_t *shape, int from, int to, double rate)
{
    if (gyre_shape_reach(shape, from, to))
        edges->direct = true;
    else
        edges->through_host = true;
    if (!gyre_shape_is_one_gpu(shape) && gyre_pace(rate) > edges->pace)
        edges->pace = gyre_pace(rate);
}

#endif
