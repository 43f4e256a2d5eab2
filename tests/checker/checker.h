/* The checker: proves a plan right without a GPU. */
#pragma once

#include "tests/checker/world.h"

/* One chunk of one call. Lengths count granules of GYRE_UNIT_ALIGNMENT bytes. */
typedef struct {
    int unit;   /* of a full chunk */
    int length; /* of each block, or the most that blocks of varying length have */
    bool in_place;
    uint64_t seed; /* for the interleaving, and for lengths that vary */
} trial_t;

/* What can be read off the schedules: the rules of schedule.h, and what the plan says about them. */
bool check_promises(world_t *world);

/* Runs all schedules on symbols. Every output must hold the right contributions once, with no race and no deadlock in
 * any interleaving. If the plan has flags in the data, that must also hold without signals and waits. */
bool check_run(world_t *world, const trial_t *trial);

/* Links the world and does both. */
bool check_world(world_t *world, const trial_t *trial);
