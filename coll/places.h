/* Where a schedule's places are in the call that is running. Inline, since an alltoall asks for N * N of them. */
#ifndef GYRE_COLL_PLACES_H
#define GYRE_COLL_PLACES_H

#include "coll/line.h"

/* Of a place in a user's input or output: where its block starts in that buffer, and its length. */
static inline gyre_listed_block_t gyre_place_block(const gyre_line_t *line, const gyre_place_t *place)
{
    int local = line->state->shape.local_of[place->rank];
    const gyre_view_t *view = &line->peers[local].views[place->slot];
    return view->listed ? gyre_line_listed(line, local, place->slot)[place->block]
                        : (gyre_listed_block_t){place->block * view->stride, view->bytes};
}

/* In a chunk whose units have `unit` bytes. */
static inline uint64_t gyre_place_address(const gyre_line_t *line, const gyre_place_t *place, uint32_t chunk,
                                          size_t unit)
{
    const gyre_plan_t *plan = &line->job.plan;
    const gyre_area_t *area = &line->peers[line->state->shape.local_of[place->rank]].areas[place->slot];
    uint64_t address = area->base + (size_t)place->unit * unit;
    if (area->stride)
        return address + chunk % (uint32_t)plan->depth * area->stride + (size_t)place->block * plan->chunk;
    return address + (uint64_t)gyre_place_block(line, place).offset + chunk * plan->chunk;
}

#endif
