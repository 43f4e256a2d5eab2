/* Where the bytes of a datatype lie, in the form that the pack kernel and the staging copies use. */
#ifndef GYRE_KERNELS_LAYOUT_H
#define GYRE_KERNELS_LAYOUT_H

#include "kernels/parameters.h"

#include <stddef.h>

typedef struct {
    int64_t extent;
    int64_t low, high; /* one element touches nothing outside [low, high) */
    uint64_t size;     /* of one packed element */
    size_t run_count;
    gyre_run_t *runs; /* in the order of the type map */
    unsigned bits;    /* all offsets, strides and lengths, ORed: its lowest set bit is their common alignment */
} gyre_layout_t;

/* Device memory that the pack kernel needs for the runs. */
static inline size_t gyre_layout_table_bytes(const gyre_layout_t *layout)
{
    return layout && layout->run_count > GYRE_PACK_RUNS ? layout->run_count * sizeof(gyre_run_t) : 0;
}

#endif
