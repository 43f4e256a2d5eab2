/* Size the grids and launch the kernels. */
#include "kernels/launch.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"

#include <string.h>

/* A copy engine takes no SM but starts several microseconds later than a kernel: negligible from here on. */
#define COPY_ENGINE_BYTES (16 * GYRE_MIB)

enum { VECTOR_BYTES = 16 };

typedef struct {
    unsigned x, y;
} grid_t;

void gyre_batch_init(gyre_batch_t *batch, gyre_device_t *device, gyre_reduction_t reduction, bool copy_engines)
{
    batch->device = device;
    batch->status = GYRE_OK;
    batch->reduction = reduction;
    batch->copy_engines = copy_engines;
    batch->ticket = 0;
    batch->copied = false;
    batch->move_count = batch->address_count = 0;
    batch->pack.count = 0;
}

/* A row for each job, as wide as the longest job's share of the GPU. */
static grid_t size_grid(const gyre_device_t *device, int resident, size_t jobs, size_t longest, size_t total)
{
    size_t blocks = (size_t)device->multiprocessors * (size_t)resident;
    bool capped = gyre_settings.max_blocks > 0;
    if (capped)
        blocks = gyre_min(blocks, (size_t)gyre_settings.max_blocks);
    size_t rows = gyre_max(gyre_min(jobs, blocks), 1);
    size_t width = capped ? blocks / rows : blocks * longest / gyre_max(total, 1);
    return (grid_t){(unsigned)gyre_max(gyre_min(width, longest), 1), (unsigned)rows};
}

static bool enter(gyre_batch_t *batch, gyre_visit_t *visit)
{
    if (batch->status == GYRE_OK)
        batch->status = gyre_context_enter(batch->device->context, visit);
    return batch->status == GYRE_OK;
}

/* Every kernel's parameter starts with a gyre_finish_t. */
static void launch(gyre_batch_t *batch, int kernel, grid_t grid, gyre_finish_t *parameter)
{
    gyre_device_t *device = batch->device;
    gyre_visit_t visit;
    if (!enter(batch, &visit))
        return;
    *parameter = (gyre_finish_t){device->control.base, device->flags_address + offsetof(gyre_device_flags_t, finished),
                                 device->tickets + 1};
    void *parameters[] = {parameter};
    CUresult result = gyre_cuda.cuLaunchKernel(device->kernels[kernel], grid.x, grid.y, 1, GYRE_THREADS, 1, 1, 0,
                                               device->stream, parameters, NULL);
    if (result == CUDA_SUCCESS)
        batch->ticket = ++device->tickets;
    else if (batch->copied)
        gyre_cuda.cuStreamSynchronize(device->stream);
    batch->copied = false;
    batch->status = gyre_cuda_check(result, GYRE_LOG_WARNING, "launching a kernel");
    gyre_context_leave(&visit);
}

static void copy(gyre_batch_t *batch, uint64_t to, uint64_t from, size_t bytes)
{
    gyre_visit_t visit;
    if (!enter(batch, &visit))
        return;
    CUresult result = gyre_cuda.cuMemcpyAsync(to, from, bytes, batch->device->stream);
    if (result != CUDA_SUCCESS)
        gyre_cuda.cuStreamSynchronize(batch->device->stream);
    batch->copied = true;
    batch->status = gyre_cuda_check(result, GYRE_LOG_WARNING, "starting a copy");
    gyre_context_leave(&visit);
}

/* The even kernels have a row of blocks for each move. */
static bool is_even(const gyre_batch_t *batch)
{
    gyre_move_word_t first = batch->moves[0];
    uint64_t bits = 0;
    bool alike = batch->move_count > 0 && first.is.sources <= GYRE_EVEN_SOURCES &&
                 (gyre_settings.max_blocks == 0 || batch->move_count <= gyre_settings.max_blocks);
    for (int i = 0; i < batch->move_count; i++)
        alike &= batch->moves[i].is.sources == first.is.sources && batch->moves[i].is.targets == first.is.targets &&
                 batch->moves[i].is.bytes % sizeof(uint32_t) == 0;
    for (int i = 0; i < batch->address_count; i++)
        bits |= batch->addresses[i];
    return alike && bits % VECTOR_BYTES == 0;
}

static void list_even(const gyre_batch_t *batch, gyre_many_moves_t *parameter)
{
    parameter->head.sources = batch->moves[0].is.sources;
    parameter->head.targets = batch->moves[0].is.targets;
    size_t places = (size_t)parameter->head.sources + parameter->head.targets;
    uint64_t *word = parameter->word;
    for (int i = 0; i < batch->move_count; i++, word += 1 + places) {
        word[0] = batch->moves[i].is.bytes;
        memcpy(word + 1, batch->addresses + batch->moves[i].is.places, places * sizeof *word);
    }
}

static void list_any(const gyre_batch_t *batch, gyre_many_moves_t *parameter)
{
    for (int i = 0; i < batch->move_count; i++) {
        gyre_move_word_t move = batch->moves[i];
        move.is.places += batch->move_count;
        parameter->word[i] = move.word;
    }
    memcpy(parameter->word + batch->move_count, batch->addresses, (size_t)batch->address_count * sizeof(uint64_t));
}

static void launch_moves(gyre_batch_t *batch)
{
    gyre_many_moves_t parameter;
    parameter.head = (gyre_moves_head_t){.reduction = batch->reduction, .count = (uint16_t)batch->move_count};
    bool even = is_even(batch), many = batch->move_count + batch->address_count > GYRE_FEW_WORDS;
    (even ? list_even : list_any)(batch, &parameter);
    size_t longest = 0, total = 0;
    for (const gyre_move_word_t *move = batch->moves; move < batch->moves + batch->move_count; move++) {
        size_t tile = even ? GYRE_EVEN_TILE_BYTES : (size_t)GYRE_TILE_BYTES << (move->is.sources <= GYRE_FEW_SOURCES);
        size_t tiles = gyre_divide_up(move->is.bytes, tile);
        longest = gyre_max(longest, tiles);
        total += tiles;
    }
    grid_t grid = size_grid(batch->device, even ? GYRE_EVEN_RESIDENT_BLOCKS : GYRE_RESIDENT_BLOCKS,
                            (size_t)batch->move_count, longest, total);
    grid.y = even ? (unsigned)batch->move_count : grid.y;
    launch(batch, (even ? GYRE_KERNEL_EVEN_FEW : GYRE_KERNEL_MOVE_FEW) + many, grid, &parameter.head.finish);
    batch->move_count = batch->address_count = 0;
}

void gyre_batch_move(gyre_batch_t *batch, size_t bytes, int sources, int targets, const uint64_t *addresses)
{
    int places = sources + targets;
    if (batch->copy_engines && places == 2 && bytes >= COPY_ENGINE_BYTES) {
        copy(batch, addresses[1], addresses[0], bytes);
        return;
    }
    if (batch->move_count + batch->address_count + 1 + places > GYRE_MANY_WORDS)
        launch_moves(batch);
    batch->moves[batch->move_count++] = (gyre_move_word_t){
        .is = {.bytes = bytes, .places = batch->address_count, .sources = sources, .targets = targets}};
    memcpy(batch->addresses + batch->address_count, addresses, (size_t)places * sizeof *addresses);
    batch->address_count += places;
}

static void launch_pack(gyre_batch_t *batch)
{
    gyre_pack_t *pack = &batch->pack;
    uint64_t bits = batch->layout_bits | VECTOR_BYTES;
    for (unsigned i = 0; i < pack->count; i++)
        bits |= pack->piece[i].elements | pack->piece[i].packed | pack->piece[i].first | pack->piece[i].bytes;
    pack->grain = (uint32_t)(bits & -bits);
    size_t longest = 0, total = 0;
    for (unsigned i = 0; i < pack->count; i++) {
        size_t rows = gyre_divide_up(pack->piece[i].bytes, (size_t)pack->grain * GYRE_THREADS * GYRE_PACK_GRAINS);
        longest = gyre_max(longest, rows);
        total += rows;
    }
    launch(batch, GYRE_KERNEL_PACK, size_grid(batch->device, GYRE_PACK_RESIDENT_BLOCKS, pack->count, longest, total),
           &pack->finish);
    pack->count = 0;
}

static bool has_layout(const gyre_pack_t *pack, const gyre_layout_t *layout, uint64_t table)
{
    return pack->extent == layout->extent && pack->size == layout->size && pack->run_count == layout->run_count &&
           (gyre_layout_table_bytes(layout) ? pack->table == table
                                            : !memcmp(pack->run, layout->runs, layout->run_count * sizeof *pack->run));
}

void gyre_batch_pack(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table, bool unpack, gyre_piece_t piece)
{
    gyre_pack_t *pack = &batch->pack;
    if (pack->count && (pack->count == GYRE_PACK_PIECES || !has_layout(pack, layout, table) || pack->unpack != unpack))
        launch_pack(batch);
    if (pack->count == 0) {
        batch->layout_bits = layout->bits;
        pack->extent = layout->extent;
        pack->size = layout->size;
        pack->table = table;
        pack->run_count = (uint32_t)layout->run_count;
        pack->unpack = unpack;
        if (layout->run_count <= GYRE_PACK_RUNS)
            memcpy(pack->run, layout->runs, layout->run_count * sizeof *layout->runs);
    }
    pack->piece[pack->count++] = piece;
}

void gyre_batch_upload(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table)
{
    copy(batch, table, (uintptr_t)layout->runs, gyre_layout_table_bytes(layout));
}

uint64_t gyre_batch_flush(gyre_batch_t *batch)
{
    if (batch->pack.count)
        launch_pack(batch);
    if (batch->move_count || batch->copied)
        launch_moves(batch);
    return batch->ticket;
}

void gyre_batch_fuse(gyre_batch_t *batch, gyre_long_program_t *program, bool polled, int words, int lanes, int blocks)
{
    program->head.abort = batch->device->flags_address + offsetof(gyre_device_flags_t, abort);
    program->head.reduction = batch->reduction;
    launch(batch, (polled ? GYRE_KERNEL_POLLED_SHORT : GYRE_KERNEL_FUSED_SHORT) + (words > GYRE_SHORT_PROGRAM),
           (grid_t){(unsigned)blocks, (unsigned)lanes}, &program->head.finish);
}

gyre_status_t gyre_ticket_check(gyre_device_t *device)
{
    gyre_visit_t visit;
    gyre_status_t entered = gyre_context_enter(device->context, &visit);
    if (entered != GYRE_OK && gyre_context_enter(device->context, &visit) != GYRE_OK)
        return GYRE_ERR_CUDA;
    CUresult result = gyre_cuda.cuStreamQuery(device->stream);
    /* A stream that has failed stays failed. If a second look says otherwise, its kernels may still be running. */
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        result = gyre_cuda.cuStreamQuery(device->stream);
    gyre_context_leave(&visit);
    return result == CUDA_ERROR_NOT_READY ? GYRE_OK : gyre_cuda_check(result, GYRE_LOG_WARNING, "running a kernel");
}
