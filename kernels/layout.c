/* Walk over the pieces of a layout on the host. */
#include "kernels/layout.h"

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

void gyre_layout_convert(const gyre_layout_t *layout, uint64_t address, size_t bytes, void *packed, bool packs)
{
    gyre_layout_walk(layout, address, bytes, convert_rows, &(conversion_t){packed, packs});
}
