/* Choose the kernel for a batch, write its parameter and size its grid. */
#include "kernels/batch.h"

#include "base/numbers.h"
#include "base/settings.h"

#include <sched.h>
#include <string.h>

/* A copy engine takes no SM but starts several microseconds later than a kernel: negligible from here on. */
#define COPY_ENGINE_BYTES (16 * GYRE_MIB)

enum {
    SECTOR_BYTES = 32,
    SHORT_MOVE_BYTES = 1 << 16, /* below this, stores that start within a sector cost less than shifting them */
    MOST_RESIDENT_BLOCKS = 8,
    STRIPE_BLOCKS = 128, /* eight rows, and their links, are then at work at any time; it costs memory 3% */
    MOST_STRIPES = 65535,
};

static void forget_moves(gyre_batch_t *batch)
{
    batch->move_count = batch->words = 0;
    batch->address_bits = batch->length_bits = batch->longest = 0;
    batch->alike = true;
}

void gyre_batch_init(gyre_batch_t *batch, gyre_device_t *device, gyre_reduction_t reduction, bool copy_engines)
{
    batch->device = device;
    batch->status = GYRE_OK;
    batch->reduction = reduction;
    batch->copy_engines = copy_engines;
    batch->links = true;
    batch->most_sms = 0;
    batch->launched = (gyre_launched_t){0};
    forget_moves(batch);
    batch->pack.count = 0;
}

void gyre_batch_leave_room(gyre_batch_t *batch, int launchers)
{
    enum { ALL = 100 };
    int sms = batch->device->multiprocessors * gyre_settings.nonblocking_share / ALL;
    if (gyre_settings.nonblocking_share < ALL)
        batch->most_sms = gyre_max((size_t)(batch->device->mps ? sms / launchers : sms), 1);
}

/* In a grid of a kernel of which an SM holds so many. */
static size_t most_blocks(const gyre_batch_t *batch, size_t resident)
{
    return gyre_min(batch->most_sms ? batch->most_sms * resident : SIZE_MAX,
                    gyre_settings.max_blocks ? (size_t)gyre_settings.max_blocks : SIZE_MAX);
}

/* The tiles of a launch's jobs. */
typedef struct {
    size_t jobs, longest, total;
} work_t;

static void add_job(work_t *work, size_t bytes, size_t tile)
{
    size_t tiles = gyre_divide_up(bytes, tile);
    *work = (work_t){work->jobs + 1, gyre_max(work->longest, tiles), work->total + tiles};
}

/* A row for each job, and a block for each tile: blocks that loop drift apart in memory, which costs 4% when they are
 * aligned and far more when not. Where the jobs differ much in length, the long ones do loop, or most blocks would be
 * empty. */
static gyre_grid_t size_free_grid(const gyre_batch_t *batch, work_t work)
{
    size_t rows = gyre_max(work.jobs, 1);
    size_t share =
        (size_t)batch->device->multiprocessors * MOST_RESIDENT_BLOCKS * work.longest / gyre_max(work.total, 1);
    size_t width = gyre_min(gyre_max(share, 2 * work.total / rows), work.longest);
    size_t stripes =
        !batch->links || width <= STRIPE_BLOCKS ? 1 : gyre_min(gyre_divide_up(width, STRIPE_BLOCKS), MOST_STRIPES);
    return (gyre_grid_t){(unsigned)gyre_divide_up(width, stripes), (unsigned)rows, (unsigned)stripes};
}

static size_t blocks_in(gyre_grid_t grid)
{
    return (size_t)grid.x * grid.y * grid.z;
}

/* For the kernels whose rows take several jobs in turn. Under a limit, only long jobs get rows of their own, and only
 * if that keeps more links busy: blocks in other rows would soon have nothing left to do. */
static gyre_grid_t size_grid(const gyre_batch_t *batch, work_t work, size_t resident)
{
    size_t most = most_blocks(batch, resident);
    gyre_grid_t grid = size_free_grid(batch, work);
    if (blocks_in(grid) <= most)
        return grid;
    size_t longest = gyre_max(work.longest, 1), rows = gyre_divide_up(work.total, longest);
    if (rows > most || (!batch->links && longest >= most))
        rows = gyre_divide_up(most, longest);
    return (gyre_grid_t){(unsigned)gyre_min(most / gyre_max(rows, 1), longest), (unsigned)rows, 1};
}

/* `end` is where the used part of the parameter ends. */
static void launch(gyre_batch_t *batch, int kernel, gyre_grid_t grid, gyre_finish_t *parameter, const void *end)
{
    size_t bytes = (size_t)((const char *)end - (const char *)parameter);
    if (batch->status == GYRE_OK)
        batch->status = gyre_launch(batch->device, &(gyre_launch_t){kernel, grid, parameter, bytes}, &batch->launched);
}

static void copy(gyre_batch_t *batch, uint64_t to, uint64_t from, size_t bytes)
{
    if (batch->status == GYRE_OK)
        batch->status = gyre_launch_copy(batch->device, to, from, bytes, &batch->launched);
}

/* The widest access that suits every address and length; 0 if none that the tiny kernel has holds an element. */
static unsigned find_grain(const gyre_batch_t *batch)
{
    uint64_t grain = gyre_grain_of(batch->address_bits | batch->length_bits);
    grain = grain < sizeof(uint32_t) ? 1 : grain;
    return grain >= batch->reduction.element ? (unsigned)grain : 0;
}

/* For moves of one shape. Completes the head. */
static int choose_alike_kernel(const gyre_batch_t *batch, gyre_moves_head_t *head)
{
    head->grain = find_grain(batch);
    head->thread_bits = (uint32_t)(31 - __builtin_clz(GYRE_THREADS / (unsigned)batch->move_count));
    if (batch->longest <= (size_t)head->grain << head->thread_bits)
        return GYRE_KERNEL_TINY;
    bool few = head->sources <= GYRE_FEW_SOURCES;
    if (batch->length_bits % sizeof(uint32_t) == 0 &&
        batch->address_bits % (batch->longest < SHORT_MOVE_BYTES ? GYRE_VECTOR_BYTES : SECTOR_BYTES) == 0)
        return few ? GYRE_KERNEL_EVEN_FEW : GYRE_KERNEL_EVEN_MANY;
    return few ? GYRE_KERNEL_SHIFTED_FEW : GYRE_KERNEL_SHIFTED_MANY;
}

static gyre_grid_t size_alike_grid(const gyre_batch_t *batch, int kernel)
{
    if (kernel == GYRE_KERNEL_TINY)
        return (gyre_grid_t){1, 1, 1};
    work_t work = {0};
    for (int i = 0; i < batch->move_count; i++) {
        const uint64_t *move = batch->list.word + batch->moves[i].is.places - 1;
        size_t bytes = move[0];
        if (kernel >= GYRE_KERNEL_SHIFTED_FEW)
            bytes += move[1] % GYRE_LINE_BYTES; /* its first tile starts where its first source's line does */
        else if (bytes % GYRE_VECTOR_BYTES && bytes > GYRE_ALIKE_TILE_BYTES)
            bytes += GYRE_WARP_BYTES; /* for the words after its last vector */
        add_job(&work, bytes, GYRE_ALIKE_TILE_BYTES);
    }
    return size_free_grid(batch, work);
}

/* False if that takes too many blocks. A few do better in the kernels for any moves, where each has more loads in
 * flight. */
static bool launch_alike(gyre_batch_t *batch, gyre_moves_head_t *head)
{
    head->sources = batch->moves[0].is.sources;
    head->targets = batch->moves[0].is.targets;
    int kernel = choose_alike_kernel(batch, head);
    gyre_grid_t grid = size_alike_grid(batch, kernel);
    if (blocks_in(grid) > most_blocks(batch, 1))
        return false;
    launch(batch, kernel + (batch->words > GYRE_SHORT_MOVES), grid, &head->finish, batch->list.word + batch->words);
    return true;
}

/* This kernel finds its moves through the first words, so the addresses close up behind those. */
static void launch_any(gyre_batch_t *batch, const gyre_moves_head_t *head)
{
    gyre_long_moves_t list;
    list.head = *head;
    size_t tile = (size_t)GYRE_TILE_BYTES * (batch->most_sms ? GYRE_DEEP_TILES : 1);
    int kernel = batch->most_sms ? GYRE_KERNEL_DEEP : GYRE_KERNEL_MOVE + (batch->words > GYRE_SHORT_MOVES);
    work_t work = {0};
    for (int i = 0, next = batch->move_count; i < batch->move_count; i++) {
        gyre_move_word_t move = batch->moves[i];
        int places = move.is.sources + move.is.targets;
        memcpy(list.word + next, batch->list.word + move.is.places, (size_t)places * sizeof *list.word);
        move.is.places = next;
        next += places;
        list.word[i] = move.word;
        add_job(&work, move.is.bytes, tile << (move.is.sources <= GYRE_FEW_SOURCES));
    }
    launch(batch, kernel, size_grid(batch, work, 1), &list.head.finish, list.word + batch->words);
}

static void launch_moves(gyre_batch_t *batch)
{
    gyre_moves_head_t *head = &batch->list.head;
    *head = (gyre_moves_head_t){.reduction = batch->reduction, .count = (uint16_t)batch->move_count};
    if (!batch->alike || batch->moves[0].is.sources > GYRE_ALIKE_SOURCES || !launch_alike(batch, head))
        launch_any(batch, head);
    forget_moves(batch);
}

void gyre_batch_move(gyre_batch_t *batch, size_t bytes, int sources, int targets, const uint64_t *addresses)
{
    int places = sources + targets;
    if (batch->copy_engines && places == 2 && bytes >= COPY_ENGINE_BYTES) {
        copy(batch, addresses[1], addresses[0], bytes);
        return;
    }
    if (batch->words + 1 + places > GYRE_LONG_MOVES)
        launch_moves(batch);
    uint64_t *word = batch->list.word + batch->words, bits = 0;
    *word++ = bytes;
    for (int i = 0; i < places; i++)
        bits |= word[i] = addresses[i];
    batch->moves[batch->move_count++] =
        (gyre_move_word_t){.is = {.bytes = bytes, .places = batch->words + 1, .sources = sources, .targets = targets}};
    batch->words += 1 + places;
    batch->alike &= batch->moves[0].is.sources == sources && batch->moves[0].is.targets == targets;
    batch->address_bits |= bits;
    batch->length_bits |= bytes;
    batch->longest = gyre_max(batch->longest, bytes);
}

void gyre_batch_scan(gyre_batch_t *batch, gyre_scan_t *scan)
{
    uint64_t bits = 0;
    for (unsigned i = 0; i < scan->count; i++)
        bits |= scan->step[i].source | scan->step[i].target;
    scan->reduction = batch->reduction;
    scan->aligned = bits % GYRE_VECTOR_BYTES == 0;
    work_t work = {0};
    add_job(&work, scan->bytes, GYRE_ALIKE_TILE_BYTES);
    launch(batch, GYRE_KERNEL_SCAN, size_grid(batch, work, GYRE_SCAN_RESIDENT), &scan->finish,
           scan->step + scan->count);
}

static void launch_pack(gyre_batch_t *batch)
{
    gyre_pack_t *pack = &batch->pack;
    uint64_t bits = batch->layout_bits;
    for (unsigned i = 0; i < pack->count; i++)
        bits |= pack->piece[i].elements | pack->piece[i].packed | pack->piece[i].first | pack->piece[i].bytes;
    pack->convertor.grain = gyre_grain_of(bits);
    work_t work = {0};
    for (unsigned i = 0; i < pack->count; i++)
        add_job(&work, pack->piece[i].bytes, gyre_grain_tile(pack->convertor.grain));
    launch(batch, GYRE_KERNEL_PACK, size_grid(batch, work, GYRE_PACK_RESIDENT), &pack->finish,
           pack->piece + pack->count);
    pack->count = 0;
}

static bool has_layout(const gyre_convertor_t *pack, const gyre_layout_t *layout, uint64_t table)
{
    size_t runs = gyre_layout_runs(layout);
    return pack->extent == layout->extent && pack->size == layout->size && pack->run_count == runs &&
           pack->nested_from == layout->run_count &&
           (gyre_layout_table_bytes(layout) ? pack->table == table
                                            : !memcmp(pack->run, layout->runs, runs * sizeof *pack->run));
}

void gyre_batch_pack(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table, bool unpack, gyre_piece_t piece)
{
    gyre_pack_t *pack = &batch->pack;
    if (pack->count && (pack->count == GYRE_PACK_PIECES || !has_layout(&pack->convertor, layout, table) ||
                        pack->convertor.unpack != unpack))
        launch_pack(batch);
    if (pack->count == 0) {
        batch->layout_bits = layout->bits;
        pack->convertor = gyre_layout_convertor(layout, table, unpack);
    }
    pack->piece[pack->count++] = piece;
}

static uint64_t bits_of(const gyre_strides_t *strides)
{
    uint64_t bits = strides->address | strides->first;
    for (int i = 0; i < GYRE_STRIDE_LEVELS; i++)
        bits |= strides->level[i].size | (uint64_t)strides->level[i].stride;
    return bits;
}

void gyre_batch_strided(gyre_batch_t *batch, gyre_long_strided_t *copies)
{
    work_t work = {0};
    gyre_strided_copy_t *end = copies->copy + copies->count;
    for (gyre_strided_copy_t *next = copies->copy; next < end; next++) {
        uint64_t bits = bits_of(&next->from) | bits_of(&next->to) | next->bytes;
        next->grain = bits % sizeof(uint32_t) ? 1 : gyre_grain_of(bits);
        add_job(&work, next->bytes, gyre_grain_tile(next->grain));
    }
    launch(batch, GYRE_KERNEL_STRIDED + (copies->count > GYRE_SHORT_STRIDED),
           size_grid(batch, work, GYRE_PACK_RESIDENT), &copies->finish, end);
}

void gyre_batch_upload(gyre_batch_t *batch, const gyre_layout_t *layout, uint64_t table)
{
    copy(batch, table, (uintptr_t)layout->runs, gyre_layout_table_bytes(layout));
}

uint64_t gyre_batch_flush(gyre_batch_t *batch)
{
    if (batch->pack.count)
        launch_pack(batch);
    if (batch->move_count)
        launch_moves(batch);
    gyre_finish_t finish;
    if (batch->launched.unsequenced)
        launch(batch, GYRE_KERNEL_TRAILER, (gyre_grid_t){1, 1, 1}, &finish, &finish + 1);
    return batch->launched.seq;
}

void gyre_batch_fuse(gyre_batch_t *batch, gyre_long_program_t *program, int kernel, int words, int channels, int blocks)
{
    program->head.interrupted = batch->device->flags_address + offsetof(gyre_device_flags_t, interrupted);
    program->head.reduction = batch->reduction;
    launch(batch, kernel + (words > GYRE_SHORT_PROGRAM), (gyre_grid_t){(unsigned)blocks, (unsigned)channels, 1},
           &program->head.finish, program->word + words);
}

gyre_status_t gyre_batch_run(gyre_batch_t *batch)
{
    uint64_t seq = gyre_batch_flush(batch);
    gyre_status_t status = GYRE_PENDING;
    while ((status = gyre_seq_test(batch->device, seq)) == GYRE_PENDING)
        sched_yield();
    return batch->status ? batch->status : status;
}
