/* Shadows: the copies in scratch that stand in for a buffer which peers cannot use as it is, one chunk at a time. */
#include "base/numbers.h"
#include "coll/line.h"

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

void gyre_shadow_copy(gyre_line_t *line, gyre_batch_t *batch, int slot, uint32_t chunk, bool outward)
{
    const gyre_buffer_t *buffer = &line->call->buffer[slot];
    size_t first = chunk * line->job.plan.chunk;
    tables_t tables = walk_tables(line->call, slot, NULL, 0);
    for (int i = 0; i < buffer->count; i++) {
        gyre_block_t block = gyre_buffer_block(buffer, i);
        step_tables(&tables, &block);
        if (block.bytes <= first)
            continue;
        size_t bytes = gyre_min(block.bytes - first, line->job.plan.chunk);
        gyre_place_t place = {.rank = line->group->courier.rank, .slot = slot, .block = i};
        uint64_t shadow = gyre_area_address(line, &place, chunk, 0), own = block.address + first;
        if (block.layout)
            gyre_batch_pack(batch, block.layout, table_area(&line->job) + tables.at, outward,
                            (gyre_piece_t){block.address, shadow, first, bytes});
        else
            gyre_batch_move(batch, bytes, 1, 1, (uint64_t[]){outward ? shadow : own, outward ? own : shadow});
    }
}
