/* A method: one algorithm, within a node or between nodes, as the planner sees it. */
#ifndef GYRE_COLL_METHOD_H
#define GYRE_COLL_METHOD_H

#include "coll/algorithms/builder.h"

/* What a recipe's schedules need, known without building them. Times are in microseconds per byte of a block. */
typedef struct {
    int units;
    int work[GYRE_SLOTS]; /* units of each work slot that the most demanding rank uses */
    int moves;            /* stages of moves on the longest path through a chunk */
    int messages;         /* and of messages */
    int lane_moves;       /* stages of moves in the longest lane */
    double busy;          /* time for which the busiest link is taken */
    double path;          /* time on links along the longest path */
    double passes;        /* bytes read or written by a member per byte of a block, besides inputs and outputs once */
} gyre_demand_t;

typedef struct {
    gyre_algorithm_t algorithm;
    bool between_nodes;
    int variants;
    /* False if the recipe does not apply; that includes a recipe `in_order` that the method cannot obey. */
    bool (*demand)(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand);
    void (*build)(gyre_builder_t *b); /* called for members only */
} gyre_method_t;

extern const gyre_method_t gyre_direct;

/* The method that builds a recipe, with its demand; NULL if there is none. */
const gyre_method_t *gyre_method_find(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand);

/* Microseconds per byte, from GB/s. */
static inline double gyre_pace(double rate)
{
    return rate > 0 ? 1e-3 / rate : 1e-3;
}

#endif
