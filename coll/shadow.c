/* Shadows: the copies in scratch that stand in for a buffer which peers cannot use as it is, one chunk at a time. */
#include "base/numbers.h"
#include "coll/places.h"

/* A walk over a call's blocks that knows where each one's runs are in the table area. Blocks in a row with one layout
 * share them. */
typedef struct {
    const gyre_layout_t *layout;
    size_t at, end;
} tables_t;

/* Returns whether this block starts a new table. */
static bool step_tables(tables_t *tables, const gyre_block_t *block)
{
    if (!block->bytes || block->layout == tables->layout || !gyre_layout_table_bytes(block->layout))
        return false;
    *tables = (tables_t){block->layout, tables->end, tables->end + gyre_layout_table_bytes(block->layout)};
    return true;
}

/* Walks the slots before `end`, and uploads their tables if there is a batch. */
static tables_t walk_tables(const gyre_call_t *call, int end, gyre_batch_t *batch, uint64_t area)
{
    tables_t tables = {0};
    for (const gyre_buffer_t *buffer = call->buffer; buffer < call->buffer + end; buffer++) {
        for (int i = 0; buffer->derived && i < (buffer->blocks ? buffer->count : 1); i++) {
            gyre_block_t block = gyre_buffer_block(buffer, i);
            if (step_tables(&tables, &block) && batch)
                gyre_batch_upload(batch, block.layout, area + tables.at);
        }
    }
    return tables;
}

size_t gyre_shadow_table_bytes(const gyre_call_t *call)
{
    return gyre_round_up(walk_tables(call, 2, NULL, 0).end, GYRE_UNIT_ALIGNMENT);
}

size_t gyre_shadow_bytes(const gyre_line_t *line, int slot)
{
    const gyre_traits_t *traits = &gyre_traits[line->call->ask.collective];
    bool many = slot == GYRE_INPUT ? traits->many_inputs : traits->many_outputs;
    return line->job.plan.chunk * (many ? (size_t)line->group->courier.size : 1);
}

static uint64_t table_area(const gyre_job_t *job)
{
    return (uintptr_t)gyre_pool_region(job->device_claim.pool)->base + job->device_claim.offset + job->tables_at;
}

void gyre_shadow_upload_tables(gyre_line_t *line, gyre_batch_t *batch)
{
    walk_tables(line->call, 2, batch, table_area(&line->job));
}

/* A rank that another launches for lets that one tend its shadows too, if it can say in the board where its bytes are.
 * That saves two launches for each rank, and without MPS two switches between processes of 140 us each. */
bool gyre_shadow_offer_layout(gyre_line_t *line, int slot)
{
    const gyre_buffer_t *buffer = &line->call->buffer[slot];
    const gyre_layout_t *layout = buffer->first.layout;
    if (!line->placement || gyre_line_launches(line) ||
        (buffer->derived && (buffer->blocks || gyre_layout_table_bytes(layout))))
        return false;
    if (buffer->derived) {
        gyre_shared_layout_t *shared = &line->boards[line->state->local]->layouts[slot];
        shared->layout = *layout;
        memcpy(shared->runs, layout->runs, gyre_layout_runs(layout) * sizeof *layout->runs);
    }
    return true;
}

void gyre_shadow_assign(gyre_line_t *line)
{
    const gyre_placement_t *placement = line->placement;
    gyre_job_t *job = &line->job;
    for (int local = 0; local < line->state->local_size; local++) {
        gyre_peer_t *peer = &line->peers[local];
        int launcher = line->state->shape.local_of[placement->member_rank[placement->member_of[local]]];
        bool mapped = true;
        for (int slot = 0; slot < 2; slot++) {
            gyre_view_kind_t kind = peer->views[slot].kind;
            peer->shadowed[slot] = kind == GYRE_VIEW_PACKED ||
                                   (kind == GYRE_VIEW_HIDDEN && !(launcher == local && job->plan.recipe.pushes));
            mapped &= !peer->shadowed[slot] || peer->views[slot].export.serial;
        }
        bool any = peer->shadowed[GYRE_INPUT] || peer->shadowed[GYRE_OUTPUT];
        peer->tender = !any ? -1 : mapped ? launcher : local;
        job->shadows |= any;
        for (int slot = 0; slot < 2; slot++)
            job->tends[slot] |= peer->shadowed[slot] && peer->tender == line->state->local;
    }
}

typedef struct {
    gyre_line_t *line;
    gyre_batch_t *batch;
    uint32_t chunk;
    bool outward;
} errand_t;

static void copy_block(const errand_t *errand, const gyre_place_t *place, const gyre_block_t *block, uint64_t table)
{
    size_t chunk = errand->line->job.plan.chunk, first = errand->chunk * chunk;
    if (block->bytes <= first)
        return;
    size_t bytes = gyre_min(block->bytes - first, chunk);
    uint64_t shadow = gyre_place_address(errand->line, place, errand->chunk, 0), user = block->address + first;
    if (block->layout)
        gyre_batch_pack(errand->batch, block->layout, table, errand->outward,
                        (gyre_piece_t){block->address, shadow, first, bytes});
    else
        gyre_batch_move(errand->batch, bytes, 1, 1,
                        (uint64_t[]){errand->outward ? shadow : user, errand->outward ? user : shadow});
}

static void copy_own(const errand_t *errand, gyre_place_t place)
{
    const gyre_call_t *call = errand->line->call;
    tables_t tables = walk_tables(call, place.slot, NULL, 0);
    for (; place.block < call->buffer[place.slot].count; place.block++) {
        gyre_block_t block = gyre_buffer_block(&call->buffer[place.slot], place.block);
        step_tables(&tables, &block);
        copy_block(errand, &place, &block, table_area(&errand->line->job) + tables.at);
    }
}

static void copy_guest(const errand_t *errand, int local, gyre_place_t place)
{
    const gyre_line_t *line = errand->line;
    const gyre_peer_t *peer = &line->peers[local];
    const gyre_view_t *view = &peer->views[place.slot];
    gyre_shared_layout_t *shared = &line->boards[local]->layouts[place.slot];
    gyre_layout_t layout = view->derived ? shared->layout : (gyre_layout_t){0};
    layout.runs = shared->runs;
    for (int count = (int)(gyre_shadow_bytes(line, place.slot) / line->job.plan.chunk); place.block < count;
         place.block++) {
        gyre_listed_block_t listed = gyre_place_block(line, &place);
        gyre_block_t block = {peer->origin[place.slot] + (uint64_t)listed.offset, listed.bytes,
                              view->derived ? &layout : NULL};
        copy_block(errand, &place, &block, 0);
    }
}

void gyre_shadow_copy(gyre_line_t *line, gyre_batch_t *batch, int slot, uint32_t chunk, bool outward)
{
    errand_t errand = {line, batch, chunk, outward};
    for (int local = 0; local < line->state->local_size; local++) {
        gyre_place_t place = {.rank = line->state->local_ranks[local], .slot = slot};
        if (!line->peers[local].shadowed[slot] || line->peers[local].tender != line->state->local)
            continue;
        if (local == line->state->local)
            copy_own(&errand, place);
        else
            copy_guest(&errand, local, place);
    }
}
