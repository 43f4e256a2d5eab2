/* Walk over the pieces of a layout on the host. */
#include "kernels/layout.h"

#include "base/numbers.h"

#include <string.h>

typedef struct {
    const gyre_run_t *nested;
    gyre_rows_visitor_t *visit;
    void *context;
} walk_t;

/* `outer` repeats these runs. Of it and a run, the longer makes the rows, and the shorter is stepped through. */
static void walk_runs(const walk_t *walk, const gyre_run_t *runs, size_t count, const gyre_rows_t *outer)
{
    for (const gyre_run_t *run = runs; run < runs + count; run++) {
        gyre_rows_t inner = {.pitch = run->stride, .packed_pitch = (int64_t)run->bytes, .count = run->count};
        const gyre_rows_t *steps = inner.count >= outer->count ? outer : &inner;
        gyre_rows_t rows = steps == outer ? inner : *outer;
        rows.width = run->bytes;
        for (size_t i = 0; i < steps->count; i++) {
            rows.address = outer->address + (uint64_t)run->offset + i * (uint64_t)steps->pitch;
            rows.packed = outer->packed + run->packed + i * (uint64_t)steps->packed_pitch;
            if (run->children)
                walk_runs(walk, walk->nested + run->child, run->children, &rows);
            else
                walk->visit(walk->context, &rows);
        }
    }
}

void gyre_layout_walk(const gyre_layout_t *layout, uint64_t address, size_t bytes, gyre_rows_visitor_t *visit,
                      void *context)
{
    if (bytes == 0)
        return;
    if (!layout) {
        visit(context, &(gyre_rows_t){.address = address, .width = bytes, .count = 1});
        return;
    }
    gyre_rows_t elements = {address, 0, layout->extent, (int64_t)layout->size, 0, bytes / layout->size};
    walk_runs(&(walk_t){layout->runs + layout->run_count, visit, context}, layout->runs, layout->run_count, &elements);
}

typedef struct {
    uint64_t first, end;
    gyre_rows_visitor_t *visit;
    void *context;
} range_t;

/* Whole rows go on together, and one that the range cuts goes by itself. */
static void clip_rows(void *context, const gyre_rows_t *rows)
{
    const range_t *range = context;
    uint64_t pitch = rows->count > 1 ? (uint64_t)rows->packed_pitch : rows->width;
    for (size_t row = range->first > rows->packed ? (range->first - rows->packed) / pitch : 0; row < rows->count;) {
        uint64_t start = rows->packed + row * pitch;
        uint64_t low = gyre_max(start, range->first), high = gyre_min(start + rows->width, range->end);
        if (start >= range->end)
            return;
        gyre_rows_t part = *rows;
        part.address += row * (uint64_t)rows->pitch + (low - start);
        part.packed = low - range->first;
        part.width = high - low;
        part.count = part.width == rows->width ? gyre_min(rows->count - row, (range->end - high) / pitch + 1) : 1;
        if (low < high)
            range->visit(range->context, &part);
        row += part.count;
    }
}

void gyre_layout_walk_range(const gyre_layout_t *layout, uint64_t address, size_t first, size_t bytes,
                            gyre_rows_visitor_t *visit, void *context)
{
    if (!layout) {
        gyre_layout_walk(NULL, address + first, bytes, visit, context);
        return;
    }
    range_t range = {first % layout->size, first % layout->size + bytes, visit, context};
    gyre_layout_walk(layout, address + first / layout->size * (uint64_t)layout->extent,
                     gyre_divide_up(range.end, layout->size) * layout->size, clip_rows, &range);
}

bool gyre_layout_strides(const gyre_layout_t *layout, uint64_t address, size_t bytes, gyre_strides_t *strides)
{
    *strides = (gyre_strides_t){.address = address};
    if (!layout)
        return true;
    gyre_run_t elements = {.stride = layout->extent, .bytes = layout->size, .count = 1 + (bytes > layout->size)};
    const gyre_run_t *run = &elements, *within = layout->runs;
    int levels = 0;
    for (size_t children = layout->run_count; children <= 1; children = run->children) {
        strides->address += (uint64_t)run->offset;
        if (run->count > 1 && levels == GYRE_STRIDE_LEVELS)
            return false;
        if (run->count > 1) {
            strides->level[levels].size = run->bytes;
            strides->level[levels++].stride = run->stride;
        }
        if (children == 0)
            return true;
        run = within;
        within = layout->runs + layout->run_count + run->child;
    }
    return false;
}

typedef struct {
    char *packed;
    bool packs;
} conversion_t;

static void convert_rows(void *context, const gyre_rows_t *rows)
{
    const conversion_t *conversion = context;
    for (size_t row = 0; row < rows->count; row++) {
        void *spread = (void *)(uintptr_t)(rows->address + row * (uint64_t)rows->pitch);
        void *packed = conversion->packed + rows->packed + row * (uint64_t)rows->packed_pitch;
        memcpy(conversion->packs ? packed : spread, conversion->packs ? spread : packed, rows->width);
    }
}

void gyre_layout_convert(const gyre_layout_t *layout, uint64_t address, size_t first, size_t bytes, void *packed,
                         bool packs)
{
    gyre_layout_walk_range(layout, address, first, bytes, convert_rows, &(conversion_t){packed, packs});
}

/* Graphs are found by their parameters' bytes, so the unused runs are zero. */
gyre_convertor_t gyre_layout_convertor(const gyre_layout_t *layout, uint64_t table, bool unpack)
{
    if (!layout)
        return (gyre_convertor_t){.unpack = unpack};
    gyre_convertor_t convertor = {.extent = layout->extent,
                                  .size = layout->size,
                                  .table = table,
                                  .run_count = (uint32_t)gyre_layout_runs(layout),
                                  .nested_from = (uint32_t)layout->run_count,
                                  .unpack = unpack};
    if (convertor.run_count <= GYRE_PACK_RUNS)
        memcpy(convertor.run, layout->runs, convertor.run_count * sizeof *layout->runs);
    return convertor;
}
