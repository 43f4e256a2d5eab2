/* Where the bytes of a datatype lie, in the form that the pack kernel and the staging copies use. */
#pragma once

#include "kernels/parameters.h"

#include <stdbool.h>
#include <stddef.h>

/* The offsets of two bytes of an element, less than GYRE_WINDOW_BYTES apart. */
typedef struct {
    int64_t first, last;
} gyre_window_t;

enum { GYRE_WINDOW_BYTES = 1 << 20 };

/* Every piece of an element starts within one of these. */
typedef struct {
    size_t count;
    gyre_window_t *window;
} gyre_windows_t;

typedef struct gyre_layout {
    int64_t extent;
    int64_t low, high; /* one element touches nothing outside [low, high) */
    uint64_t size;     /* of one packed element */

    /* Only after gyre_layout_list, which calls on host memory never need. */
    size_t run_count;
    gyre_run_t *runs;    /* in the order of the type map */
    size_t nested_count; /* these follow, and are the runs within other runs */
    unsigned bits;       /* all offsets, strides and lengths, ORed: its lowest set bit is their common alignment */

    /* They fail only for lack of memory. A layout that is listed from the start, and fits one window, has neither. */
    bool (*list)(const struct gyre_layout *layout);
    const gyre_windows_t *(*windows)(const struct gyre_layout *layout);
} gyre_layout_t;

static inline bool gyre_layout_list(const gyre_layout_t *layout)
{
    return !layout || !layout->list || layout->list(layout);
}

static inline size_t gyre_layout_runs(const gyre_layout_t *layout)
{
    return layout->run_count + layout->nested_count;
}

/* Device memory that the pack kernel needs for the runs. */
static inline size_t gyre_layout_table_bytes(const gyre_layout_t *layout)
{
    return layout && gyre_layout_runs(layout) > GYRE_PACK_RUNS ? gyre_layout_runs(layout) * sizeof(gyre_run_t) : 0;
}

/* The widest access, up to a vector, that divides every address and length whose bits are among these. */
static inline uint32_t gyre_grain_of(uint64_t bits)
{
    bits |= GYRE_VECTOR_BYTES;
    return (uint32_t)(bits & -bits);
}

/* The bytes that a block packs at a time. */
static inline size_t gyre_grain_tile(size_t grain)
{
    return grain * GYRE_THREADS * GYRE_PACK_GRAINS;
}

/* Of a listed layout, or NULL for contiguous memory. The grain is left to the caller. */
gyre_convertor_t gyre_layout_convertor(const gyre_layout_t *layout, uint64_t table, bool unpack);

/* `count` pieces of `width` bytes, and where they are in the packed form. */
typedef struct {
    uint64_t address, packed;
    int64_t pitch, packed_pitch;
    size_t width, count;
} gyre_rows_t;

typedef void gyre_rows_visitor_t(void *context, const gyre_rows_t *rows);

/* Visits `bytes` packed bytes of the elements at `address` in few steps and no particular order. A NULL layout is
 * contiguous. */
void gyre_layout_walk(const gyre_layout_t *layout, uint64_t address, size_t bytes, gyre_rows_visitor_t *visit,
                      void *context);

/* The same for any range of the packed form, from which the rows' packed places then count. */
void gyre_layout_walk_range(const gyre_layout_t *layout, uint64_t address, size_t first, size_t bytes,
                            gyre_rows_visitor_t *visit, void *context);

/* Of the first `bytes` packed bytes of the elements at `address`. False if they are not that regular. */
bool gyre_layout_strides(const gyre_layout_t *layout, uint64_t address, size_t bytes, gyre_strides_t *strides);

/* Packs or unpacks, all in host memory. */
void gyre_layout_convert(const gyre_layout_t *layout, uint64_t address, size_t first, size_t bytes, void *packed,
                         bool packs);
