/* Turn Open MPI's description of a datatype into runs, or into windows. */
#include "component/common/typemap.h"

#include "base/numbers.h"

#include "opal/datatype/opal_datatype_internal.h"

/* Siblings. A loop's body lies between its start and its end, and has displacements from the origin of the type. */
typedef struct {
    const dt_elem_desc_t *at, *end;
} items_t;

static items_t items_of(const ompi_datatype_t *type)
{
    const dt_type_desc_t *description = type->super.opt_desc.used ? &type->super.opt_desc : &type->super.desc;
    return (items_t){description->desc, description->desc + description->used};
}

/* Takes the next item that is not empty. A loop has a body, and no bytes yet. */
static bool take_item(items_t *items, gyre_run_t *run, items_t *body)
{
    while (items->at < items->end) {
        const dt_elem_desc_t *item = items->at++;
        *body = (items_t){0};
        if (item->elem.common.type == OPAL_DATATYPE_LOOP) {
            *run = (gyre_run_t){.stride = item->loop.extent, .count = item->loop.loops};
            *body = (items_t){item + 1, item + item->loop.items};
            items->at = body->end + 1;
        } else {
            size_t bytes = item->elem.blocklen * opal_datatype_basicDatatypes[item->elem.common.type]->size;
            *run = (gyre_run_t){
                .offset = item->elem.disp, .stride = item->elem.extent, .bytes = bytes, .count = item->elem.count};
        }
        if (run->count && (run->bytes || body->at))
            return true;
    }
    return false;
}

typedef struct {
    gyre_run_t *run;
    size_t count, room;
    uint64_t bytes;
} runs_t;

static bool push(runs_t *list, const gyre_run_t *runs, size_t count)
{
    if (list->count + count > list->room) {
        size_t room = gyre_max(2 * list->room, list->count + count);
        gyre_run_t *more = room <= UINT32_MAX ? realloc(list->run, room * sizeof *more) : NULL;
        if (!more)
            return false;
        list->run = more;
        list->room = room;
    }
    for (size_t i = 0; i < count; i++)
        list->run[list->count++] = runs[i];
    return true;
}

/* Makes `last` take in the run that follows it, if the two are one. */
static bool absorb(gyre_run_t *last, const gyre_run_t *run)
{
    if (last->children || run->children)
        return false;
    if (last->count == 1 && run->count == 1 && run->offset == last->offset + (int64_t)last->bytes) {
        last->bytes += run->bytes;
        return true;
    }
    int64_t stride = last->count == 1 ? run->offset - last->offset : last->stride;
    if (last->bytes != run->bytes || run->offset != last->offset + (int64_t)last->count * stride ||
        (run->count > 1 && run->stride != stride))
        return false;
    last->stride = stride;
    last->count += run->count;
    return true;
}

static bool append(runs_t *list, gyre_run_t run)
{
    if (!run.children && run.stride == (int64_t)run.bytes) {
        run.bytes *= run.count;
        run.count = 1;
    }
    if (run.count == 1)
        run.stride = 0;
    run.packed = list->bytes;
    list->bytes += run.bytes * run.count;
    return (list->count && absorb(&list->run[list->count - 1], &run)) || push(list, &run, 1);
}

/* Each level costs the pack kernel a division, so a loop that only continues its one run becomes part of it. */
static bool append_loop(runs_t *list, runs_t *nested, gyre_run_t loop, const runs_t *body)
{
    if (body->count == 0)
        return true;
    gyre_run_t only = body->run[0];
    if (body->count == 1 && (only.count == 1 || loop.count == 1 || (int64_t)only.count * only.stride == loop.stride)) {
        only.stride = only.count == 1 ? loop.stride : only.stride;
        only.count *= loop.count;
        return append(list, only);
    }
    loop.bytes = body->bytes;
    loop.child = (uint32_t)nested->count;
    loop.children = (uint32_t)body->count;
    return push(nested, body->run, body->count) && append(list, loop);
}

static bool list_items(items_t items, runs_t *list, runs_t *nested)
{
    bool complete = true;
    gyre_run_t run;
    for (items_t body; complete && take_item(&items, &run, &body);) {
        runs_t inner = {0};
        complete =
            body.at ? list_items(body, &inner, nested) && append_loop(list, nested, run, &inner) : append(list, run);
        free(inner.run);
    }
    return complete;
}

bool gyre_typemap_runs(const ompi_datatype_t *type, gyre_layout_t *layout)
{
    runs_t list = {0}, nested = {0};
    bool complete = list_items(items_of(type), &list, &nested) && push(&list, nested.run, nested.count);
    free(nested.run);
    if (!complete) {
        free(list.run);
        return false;
    }
    layout->runs = list.run;
    layout->run_count = list.count - nested.count;
    layout->nested_count = nested.count;
    layout->bits = (unsigned)layout->extent;
    for (const gyre_run_t *run = list.run; run < list.run + list.count; run++)
        layout->bits |= (unsigned)run->offset | (unsigned)run->stride | (unsigned)run->bytes;
    return true;
}

/* Windows that start in one cell are merged, and none is longer than a cell before that. */
enum { CELL_BYTES = GYRE_WINDOW_BYTES / 2 };

/* A hash table by cell, at most half full. */
typedef struct {
    gyre_window_t *slot;
    size_t slots, used;
} cells_t;

static const gyre_window_t vacant = {INT64_MAX, INT64_MIN};

static gyre_window_t *slot_of(const cells_t *cells, int64_t offset)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t cell = (uint64_t)offset / CELL_BYTES;
    for (size_t i = cell * golden_ratio >> 32;; i++) {
        gyre_window_t *slot = &cells->slot[i & (cells->slots - 1)];
        if (slot->first == vacant.first || (uint64_t)slot->first / CELL_BYTES == cell)
            return slot;
    }
}

static bool grow(cells_t *cells)
{
    cells_t more = {.slots = gyre_max(2 * cells->slots, 4), .used = cells->used};
    if (!(more.slot = calloc(more.slots, sizeof *more.slot)))
        return false;
    for (size_t i = 0; i < more.slots; i++)
        more.slot[i] = vacant;
    for (size_t i = 0; i < cells->slots; i++)
        if (cells->slot[i].first != vacant.first)
            *slot_of(&more, cells->slot[i].first) = cells->slot[i];
    free(cells->slot);
    *cells = more;
    return true;
}

static bool add_window(cells_t *cells, gyre_window_t window)
{
    if (2 * cells->used >= cells->slots && !grow(cells))
        return false;
    gyre_window_t *slot = slot_of(cells, window.first);
    cells->used += slot->first == vacant.first;
    slot->first = window.first < slot->first ? window.first : slot->first;
    slot->last = window.last > slot->last ? window.last : slot->last;
    return true;
}

/* The enclosing loops put copies of the items at both ends of `copies`, and perhaps between. An item's repetitions are
 * taken in groups that use half of what is left of a cell, so the work follows the span and not the pieces. */
static bool mark_items(items_t items, gyre_window_t copies, cells_t *cells)
{
    size_t room = (size_t)(CELL_BYTES - (copies.last - copies.first)) / 2;
    gyre_run_t run;
    for (items_t body; take_item(&items, &run, &body);) {
        int64_t step = run.stride < 0 ? -run.stride : run.stride;
        int64_t lowest = run.offset + (run.stride < 0 ? (int64_t)(run.count - 1) * run.stride : 0);
        size_t group = step && run.count > 1 ? room / (size_t)step + 1 : run.count;
        for (size_t i = 0; i < run.count; i += group) {
            gyre_window_t window = {copies.first + lowest + (int64_t)i * step,
                                    copies.last + lowest + (int64_t)(gyre_min(i + group, run.count) - 1) * step};
            if (!(body.at ? mark_items(body, window, cells) : add_window(cells, window)))
                return false;
        }
    }
    return true;
}

bool gyre_typemap_windows(const ompi_datatype_t *type, gyre_windows_t *windows)
{
    cells_t cells = {0};
    if (!mark_items(items_of(type), (gyre_window_t){0}, &cells)) {
        free(cells.slot);
        return false;
    }
    *windows = (gyre_windows_t){.window = cells.slot};
    for (size_t i = 0; i < cells.slots; i++)
        if (cells.slot[i].first != vacant.first)
            cells.slot[windows->count++] = cells.slot[i];
    return true;
}
