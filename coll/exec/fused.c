/* Compile a schedule into a program that one kernel runs for all chunks.
 *
 * Counters become rows of flags in the waiting rank's control area. The host is not there to keep a chunk's scratch
 * from being reused too early, so each wait gains a credit that goes back to the signaller at the end of the chunk.
 *
 * The control area:
 *     reserved │ a row per counter │ a row of credits per (launcher, counter) │ bookmarks │ LL's scratch │ LL128's
 * Those two are apart, since what is data to one protocol may look like a flag to the other.
 */
#include "coll/exec/fused.h"

#include "base/settings.h"

enum {
    MOST_BLOCKS = 128, /* in a channel */
    ROW_BYTES = MOST_BLOCKS * sizeof(uint64_t),
    SIGNALS_AT = GYRE_CONTROL_RESERVED,
    CREDITS_AT = SIGNALS_AT + GYRE_MAX_COUNTERS * ROW_BYTES,
    BOOKMARKS_AT = CREDITS_AT + GYRE_FUSED_LAUNCHERS * GYRE_MAX_COUNTERS * ROW_BYTES,
    MOST_POLLED_BLOCKS = 256, /* in all channels */
    FLAGGED_AT = BOOKMARKS_AT + sizeof(uint64_t) * MOST_POLLED_BLOCKS * GYRE_THREADS,
    LL128_AT = GYRE_CONTROL_BYTES - GYRE_LL128_SCRATCH,
    MOST_IN_A_GROUP = 32,
};

_Static_assert(FLAGGED_AT + GYRE_LL_SCRATCH <= LL128_AT, "the control area has room for all that");

#define ADDRESS_LIMIT ((uint64_t)1 << 49)
#define LAST_FLAGGED_EPOCH 0xF0000000U /* a flag in the data has 32 bits, and must never come round again */

typedef struct {
    const gyre_scope_t *scope;
    gyre_long_program_t *program; /* NULL only to count the words */
    int words;
    int group, group_end; /* the words of the last group of flags */
    int protocol;
    bool possible;
    uint16_t signals[GYRE_FUSED_LAUNCHERS][GYRE_MAX_COUNTERS];
} compiler_t;

static void emit(compiler_t *compiler, uint64_t word)
{
    if (compiler->program && compiler->words < GYRE_LONG_PROGRAM)
        compiler->program->word[compiler->words] = word;
    compiler->words++;
}

static int local_of(const compiler_t *compiler, int rank)
{
    return compiler->scope->team->map.local_of[rank];
}

static int launcher_of(const compiler_t *compiler, int rank)
{
    return compiler->scope->topology->launcher_of[local_of(compiler, rank)];
}

static uint64_t control_of(const compiler_t *compiler, int rank)
{
    return compiler->scope->topology->peer[local_of(compiler, rank)].control;
}

/* Two signals to one row must keep their order. */
static bool joins_group(const compiler_t *compiler, int kind, uint64_t row)
{
    const uint64_t *word = compiler->program->word;
    if (compiler->group == compiler->group_end || compiler->group_end != compiler->words)
        return false;
    for (int at = compiler->group; at < compiler->words; at += 2)
        if (word[at + 1] == row)
            return false;
    gyre_instruction_t first = {word[compiler->group]};
    return first.is.kind == kind && first.is.units < MOST_IN_A_GROUP;
}

static void emit_flag(compiler_t *compiler, int kind, uint64_t row, int value, int lag)
{
    compiler->possible &= value < GYRE_FUSED_TICK;
    bool written = compiler->program && compiler->words + 2 <= GYRE_LONG_PROGRAM;
    if (written && joins_group(compiler, kind, row))
        compiler->program->word[compiler->group] += (gyre_instruction_t){.is = {.units = 1}}.word;
    else
        compiler->group = compiler->words;
    emit(compiler, (gyre_instruction_t){.is = {.kind = kind, .units = 1, .value = value, .lag = lag}}.word);
    emit(compiler, row);
    compiler->group_end = compiler->words;
}

/* Bytes of scratch with flags, for so many units of a full chunk. */
static size_t flagged_bytes(const gyre_scope_t *scope, int protocol, size_t units)
{
    size_t unit = scope->selection->plan.chunk / (size_t)scope->selection->cached->schedule.units;
    size_t data = protocol == GYRE_PROTOCOL_LL ? GYRE_LL_STRETCH_DATA : GYRE_LL128_STRETCH_DATA;
    return units * GYRE_FLAGGED_BYTES(unit, data);
}

/* And for all of one chunk. */
static size_t flagged_stride(const gyre_scope_t *scope, int protocol)
{
    const gyre_plan_t *plan = &scope->selection->plan;
    size_t units = (size_t)scope->selection->cached->schedule.units;
    return flagged_bytes(scope, protocol, plan->bytes[GYRE_SLOT_SCRATCH] * units / plan->chunk);
}

static uint64_t flagged_address(const compiler_t *compiler, const gyre_place_t *place, size_t unit)
{
    size_t units = (size_t)compiler->scope->selection->cached->schedule.units;
    return control_of(compiler, place->rank) + (compiler->protocol == GYRE_PROTOCOL_LL ? FLAGGED_AT : LL128_AT) +
           flagged_bytes(compiler->scope, compiler->protocol, (size_t)place->block * units + unit);
}

static void emit_place(compiler_t *compiler, const gyre_place_t *place)
{
    bool scratch = place->slot == GYRE_SLOT_SCRATCH;
    uint64_t address = !compiler->program ? 0
                       : scratch && compiler->protocol == GYRE_PROTOCOL_LL128
                           ? flagged_address(compiler, place, 0)
                           : gyre_place_address(compiler->scope, place, 0, 0);
    compiler->possible &= place->slot <= GYRE_SLOT_SCRATCH && place->unit < GYRE_FUSED_UNITS;
    compiler->possible &= address < ADDRESS_LIMIT;
    emit(compiler, (gyre_operand_t){.is = {.address = address, .scratch = scratch, .unit = place->unit}}.word);
}

/* For LL: a move for each unit that has bytes. */
static void emit_polled_move(compiler_t *compiler, const gyre_step_t *step, const gyre_place_t *places)
{
    const gyre_scope_t *scope = compiler->scope;
    size_t length = scope->offer->agreed.block_bytes,
           unit = gyre_unit_bytes(length, scope->selection->cached->schedule.units);
    for (size_t u = 0, begin; u < (size_t)step->span.units && (begin = (step->span.start.unit + u) * unit) < length;
         u++) {
        emit(compiler,
             (gyre_move_word_t){
                 .is = {.bytes = gyre_min(unit, length - begin), .sources = step->sources, .targets = step->targets}}
                 .word);
        for (const gyre_place_t *place = places; place < places + step->sources + step->targets; place++) {
            compiler->possible &= place->slot <= GYRE_SLOT_SCRATCH;
            if (!compiler->program)
                emit(compiler, 0);
            else if (place->slot == GYRE_SLOT_SCRATCH)
                emit(compiler, flagged_address(compiler, place, place->unit + u) | GYRE_FLAGGED);
            else
                emit(compiler, gyre_place_address(compiler->scope, place, 0, unit) + u * unit);
        }
    }
}

static void emit_move(compiler_t *compiler, const gyre_step_t *step)
{
    const gyre_place_t *places = compiler->scope->selection->cached->schedule.places + step->places;
    compiler->possible &= step->span.start.slot < GYRE_SLOT_SCRATCH;
    for (int i = 0; i < step->sources + step->targets; i++) {
        /* A root that keeps its own block in place has nowhere to put it. */
        if (places[i].slot < GYRE_SLOT_SCRATCH && gyre_place_block(compiler->scope, &places[i]).bytes == 0)
            return;
    }
    if (compiler->protocol == GYRE_PROTOCOL_LL) {
        emit_polled_move(compiler, step, places);
        return;
    }
    gyre_instruction_t move = {.is = {.kind = GYRE_FUSED_MOVE,
                                      .sources = step->sources,
                                      .targets = step->targets,
                                      .first = step->span.start.unit,
                                      .units = step->span.units}};
    gyre_place_t two[2];
    if (step->switched) {
        gyre_switched_places(compiler->scope, step, two);
        places = two;
        move.is.sources = move.is.targets = 1;
        move.is.value = (step->switched & GYRE_SWITCH_READS ? GYRE_FUSED_READS_ALL : 0) |
                        (step->switched & GYRE_SWITCH_WRITES ? GYRE_FUSED_WRITES_ALL : 0);
    }
    emit(compiler, move.word);
    for (int i = 0; i < move.is.sources + move.is.targets; i++)
        emit_place(compiler, &places[i]);
}

static void emit_step(compiler_t *compiler, const gyre_step_t *step)
{
    int self = compiler->scope->team->oob->rank;
    size_t row = SIGNALS_AT + (size_t)step->counter * ROW_BYTES;
    if (step->kind == GYRE_STEP_MOVE)
        emit_move(compiler, step);
    else if (step->kind >= GYRE_STEP_SEND || step->peer < 0)
        compiler->possible = false;
    else if (compiler->protocol != GYRE_PROTOCOL_SIMPLE)
        return;
    else if (step->kind == GYRE_STEP_WAIT)
        emit_flag(compiler, GYRE_FUSED_WAIT, control_of(compiler, self) + row, step->value, 0);
    else
        emit_flag(compiler, GYRE_FUSED_SIGNAL, control_of(compiler, step->peer) + row,
                  ++compiler->signals[launcher_of(compiler, step->peer)][step->counter], 0);
}

/* For each counter that the channel signals, wait for its credit; or for each that it waits on, grant one. */
static void emit_credits(compiler_t *compiler, const gyre_channel_t *channel, gyre_step_kind_t kind)
{
    int self = compiler->scope->team->oob->rank;
    uint64_t seen[GYRE_FUSED_LAUNCHERS] = {0};
    for (const gyre_step_t *step = channel->steps; step < channel->steps + channel->count; step++) {
        if (step->kind != kind || step->peer < 0 || seen[launcher_of(compiler, step->peer)] >> step->counter & 1)
            continue;
        seen[launcher_of(compiler, step->peer)] |= (uint64_t)1 << step->counter;
        int signaller = kind == GYRE_STEP_SIGNAL ? self : step->peer, waiter = self + step->peer - signaller;
        uint64_t row = control_of(compiler, signaller) + CREDITS_AT +
                       ((size_t)launcher_of(compiler, waiter) * GYRE_MAX_COUNTERS + step->counter) * ROW_BYTES;
        if (kind == GYRE_STEP_SIGNAL)
            emit_flag(compiler, GYRE_FUSED_WAIT, row, 1, compiler->scope->selection->plan.depth);
        else
            emit_flag(compiler, GYRE_FUSED_SIGNAL, row, 1, 0);
    }
}

/* A kernel takes a stage's steps one after another, so its waits go last: no peer is kept from what it needs. */
static void emit_channel(compiler_t *compiler, const gyre_channel_t *channel, bool credits)
{
    compiler->group = compiler->group_end;
    if (credits)
        emit_credits(compiler, channel, GYRE_STEP_SIGNAL);
    for (int first = 0, end = 1; first < channel->count; first = end++) {
        while (end < channel->count && !channel->steps[end].opens_stage)
            end++;
        for (int waits = 0; waits < 2; waits++)
            for (int i = first; i < end; i++)
                if ((channel->steps[i].kind == GYRE_STEP_WAIT) == waits)
                    emit_step(compiler, &channel->steps[i]);
    }
    if (credits)
        emit_credits(compiler, channel, GYRE_STEP_WAIT);
}

/* An empty channel gets no row of the grid, which leaves more blocks to the others. */
static int count_rows(const gyre_schedule_t *schedule)
{
    int rows = 0;
    for (int i = 0; i < schedule->channel_count; i++)
        rows += schedule->channels[i].count > 0;
    return rows;
}

/* Returns the number of words, or -1. */
static int compile(const gyre_scope_t *scope, int protocol, gyre_long_program_t *program)
{
    const gyre_selection_t *selection = scope->selection;
    const gyre_schedule_t *schedule = &selection->cached->schedule;
    compiler_t compiler = {.scope = scope,
                           .program = program,
                           .protocol = protocol,
                           .possible = schedule->units < GYRE_FUSED_UNITS && selection->chunks <= GYRE_BOOKMARK_CHUNKS};
    for (int i = 0, row = 0; i < schedule->channel_count; i++) {
        emit_channel(&compiler, &schedule->channels[i], selection->chunks > (uint32_t)selection->plan.depth);
        if (program && schedule->channels[i].count > 0)
            program->head.channel_end[row++] = (uint16_t)compiler.words;
    }
    return compiler.possible && compiler.words <= GYRE_LONG_PROGRAM ? compiler.words : -1;
}

/* Under MPS, any rank of the node may have a waiting kernel on this GPU, for this communicator or another, unless this
 * one has it on another GPU. */
size_t gyre_fused_share(const gyre_scope_t *scope)
{
    const gyre_device_t *device = scope->offer->device;
    const gyre_topology_t *topology = scope->topology;
    size_t sharers = device->mps ? gyre_max(gyre_process.node_ranks, scope->team->local_size) : 1;
    for (int local = 0; device->mps && local < scope->team->local_size; local++)
        sharers -= memcmp(topology->peer[local].introduction.gpu.uuid, &device->uuid, GYRE_UUID_BYTES) != 0;
    size_t blocks = (size_t)device->fused_blocks / gyre_max(sharers, 1);
    return gyre_settings.max_blocks > 0 ? gyre_min(blocks, gyre_settings.max_blocks) : blocks;
}

uint64_t gyre_fused_bookmarks(const gyre_device_t *device)
{
    return device->control.base + BOOKMARKS_AT;
}

gyre_fusion_t gyre_fused_assess(const gyre_scope_t *scope)
{
    const gyre_plan_t *plan = &scope->selection->plan;
    const gyre_schedule_t *schedule = &scope->selection->cached->schedule;
    const gyre_device_t *device = scope->offer->device;
    int protocol = plan->ll128 ? GYRE_PROTOCOL_LL128 : plan->flags_in_data ? GYRE_PROTOCOL_LL : GYRE_PROTOCOL_SIMPLE;
    if (!scope->selection->fused || compile(scope, protocol, NULL) < 0 ||
        (protocol == GYRE_PROTOCOL_LL && device->epoch > LAST_FLAGGED_EPOCH))
        return (gyre_fusion_t){0, protocol};
    size_t blocks = gyre_fused_share(scope);
    if (protocol == GYRE_PROTOCOL_LL)
        blocks = gyre_min(blocks, MOST_POLLED_BLOCKS);
    size_t useful = gyre_divide_up(plan->chunk / (size_t)schedule->units,
                                   protocol == GYRE_PROTOCOL_LL128 ? GYRE_LL128_TILE_BYTES : GYRE_FUSED_SLICE);
    blocks = gyre_min(blocks / gyre_max(count_rows(schedule), 1), gyre_min(useful, MOST_BLOCKS));
    return (gyre_fusion_t){(int)blocks, protocol};
}

void gyre_fused_launch(const gyre_scope_t *scope, gyre_batch_t *batch, bool resumes)
{
    static const int kernels[] = {[GYRE_PROTOCOL_SIMPLE] = GYRE_KERNEL_FUSED,
                                  [GYRE_PROTOCOL_LL] = GYRE_KERNEL_POLLED,
                                  [GYRE_PROTOCOL_LL128] = GYRE_KERNEL_LL128};
    const gyre_plan_t *plan = &scope->selection->plan;
    const gyre_schedule_t *schedule = &scope->selection->cached->schedule;
    const gyre_fusion_t *fusion = &scope->reservation->fusion;
    gyre_device_t *device = scope->offer->device;
    gyre_long_program_t program;
    program.head = (gyre_fused_head_t){.bookmarks = gyre_fused_bookmarks(device),
                                       .resumes = resumes,
                                       .epoch = scope->reservation->epoch + 1,
                                       .block_bytes = scope->offer->agreed.block_bytes,
                                       .chunk = plan->chunk,
                                       .scratch_stride = plan->ll128 ? flagged_stride(scope, GYRE_PROTOCOL_LL128)
                                                                     : plan->bytes[GYRE_SLOT_SCRATCH],
                                       .depth = (uint32_t)plan->depth,
                                       .units = (uint32_t)schedule->units};
    device->epoch = scope->reservation->epoch + scope->selection->chunks;
    device->flags->interrupted = 0;
    int words = batch->status == GYRE_OK ? compile(scope, fusion->protocol, &program) : -1;
    if (words < 0)
        batch->status = GYRE_ERR_UNSUPPORTED;
    else if (words > 0)
        gyre_batch_fuse(batch, &program, kernels[fusion->protocol], words, count_rows(schedule), fusion->blocks);
}
