/* Run a whole schedule in one launch.
 *
 * Row y of the grid runs channel y. Block x of a row owns the x-th slice of every unit and the x-th flag of every
 * counter, so it waits only for block x of other channels and ranks, and the grid needs no barrier.
 *
 * Ordering: a signal is a block barrier and a releasing store. A wait is an acquiring poll and a barrier.
 *
 * No wait lasts. Under MPS, other jobs' waiting kernels may hold the SMs that the awaited block needs, while this one
 * holds theirs. So a block that waits too long leaves a bookmark and ends, and the host launches the program again.
 */
#pragma once

#include "kernels/device/move.cuh"

namespace gyre
{

GYRE_DEVICE bool gives_up(unsigned &polls)
{
    gyre_pause();
    return ++polls == GYRE_POLLS_PER_WAIT;
}

/* How far a block or thread has got: the next word of its program, and the chunk or row. */
struct position_t {
    unsigned word, round;
};

constexpr unsigned NOWHERE = ~0U;

/* The word is NOWHERE for one that got through in an earlier launch. */
GYRE_DEVICE position_t find_start(const gyre_fused_head_t &head, unsigned index)
{
    if (!head.resumes)
        return {gyre_block_y() ? head.channel_end[gyre_block_y() - 1] : 0U, 0};
    auto mark = gyre_load<uint64_t>(head.bookmarks + index * sizeof(uint64_t));
    if (mark >> 32 != uint32_t(head.epoch))
        return {NOWHERE, 0};
    return {uint32_t(mark) / GYRE_BOOKMARK_CHUNKS, uint32_t(mark) % GYRE_BOOKMARK_CHUNKS};
}

/* By one thread, at the end of a launch: where to go on, or with NOWHERE that there is no need. */
GYRE_DEVICE void leave_bookmark(const gyre_fused_head_t &head, unsigned index, position_t at)
{
    bool stopped = at.word != NOWHERE;
    uint64_t mark = stopped ? head.epoch << 32 | (at.word * GYRE_BOOKMARK_CHUNKS + at.round) : 0;
    if (stopped || head.resumes)
        gyre_store(head.bookmarks + index * sizeof(uint64_t), mark);
    if (stopped)
        gyre_store_flag(head.interrupted, 1);
}

GYRE_DEVICE unsigned block_index()
{
    return gyre_block_y() * gyre_grid_x() + gyre_block_x();
}

/* Rounded up to whole cache lines. */
GYRE_DEVICE uint64_t share(uint64_t length, unsigned parts)
{
    auto lines = uint32_t((length + LINE - 1) / LINE);
    return uint64_t{(lines + parts - 1) / parts} * LINE;
}

/* The places of this block's slice of one unit. Slices, and the units of scratch, are always those of a full chunk, so
 * that a short last chunk does not stray into another block's scratch. */
struct slice_places {
    const uint64_t *operands;
    uint64_t data_at, data_unit;
    uint64_t scratch_at, scratch_unit;

    GYRE_METHOD uint64_t operator()(unsigned i) const
    {
        gyre_operand_t operand = {operands[i]};
        uint64_t unit = operand.is.unit;
        return uint64_t{operand.is.address} +
               (operand.is.scratch ? scratch_at + unit * scratch_unit : data_at + unit * data_unit);
    }
};

/* One chunk, as this block sees it. */
struct chunk_t {
    unsigned index;
    uint64_t length, unit, slice;
    uint64_t scratch_at, scratch_unit;
};

GYRE_DEVICE void run_move(const gyre_fused_head_t &head, const chunk_t &chunk, const uint64_t *words)
{
    gyre_instruction_t step = {words[0]};
    move_t move = {unsigned(step.is.sources), unsigned(step.is.targets), head.reduction};
    uint64_t within = gyre_block_x() * chunk.slice;
    for (unsigned u = 0; u < step.is.units && within < chunk.unit; u++) {
        uint64_t begin = (step.is.first + u) * chunk.unit + within;
        if (begin >= chunk.length)
            break;
        uint64_t bytes = chunk.unit - within < chunk.slice ? chunk.unit - within : chunk.slice;
        bytes = chunk.length - begin < bytes ? chunk.length - begin : bytes;
        slice_places places = {words + 1, chunk.index * head.chunk + u * chunk.unit + within, chunk.unit,
                               chunk.scratch_at + u * chunk.scratch_unit, chunk.scratch_unit};
        move_bytes(places, move, bytes, 0, 1);
    }
    gyre_block_barrier();
}

/* False if a wait gave up. */
GYRE_DEVICE bool run_flag(const gyre_fused_head_t &head, const chunk_t &chunk, const uint64_t *words)
{
    gyre_instruction_t step = {words[0]};
    if (chunk.index < step.is.lag)
        return true;
    uint64_t flag = words[1] + gyre_block_x() * sizeof(uint64_t);
    uint64_t value = (head.epoch + chunk.index - step.is.lag) * GYRE_FUSED_TICK + step.is.value;
    bool gave_up = false;
    GYRE_EACH_THREAD (thread) {
        if (thread != 0)
            continue;
        if (step.is.kind == GYRE_FUSED_WAIT) {
            for (unsigned polls = 0; !gave_up && gyre_acquire_flag(flag) < value;)
                gave_up = gives_up(polls);
        } else {
            gyre_release_flag(flag, value);
        }
    }
    return step.is.kind != GYRE_FUSED_WAIT || !gyre_block_any(gave_up);
}

/* Returns where it stopped. */
GYRE_DEVICE position_t run_chunks(const gyre_fused_head_t &head, const uint64_t *word, position_t start)
{
    unsigned channel = gyre_block_y(), at = start.word;
    chunk_t chunk = {};
    chunk.index = start.round;
    chunk.slice = share(share(head.chunk, head.units), gyre_grid_x());
    chunk.scratch_unit = share(head.chunk, head.units);
    for (uint64_t begin = chunk.index * head.chunk; begin < head.block_bytes; begin += head.chunk, chunk.index++) {
        chunk.length = head.block_bytes - begin < head.chunk ? head.block_bytes - begin : head.chunk;
        chunk.unit = share(chunk.length, head.units);
        chunk.scratch_at = chunk.index % head.depth * head.scratch_stride + gyre_block_x() * chunk.slice;
        while (at < head.channel_end[channel]) {
            gyre_instruction_t step = {word[at]};
            if (step.is.kind == GYRE_FUSED_MOVE) {
                run_move(head, chunk, word + at);
                at += 1 + step.is.sources + step.is.targets;
            } else if (run_flag(head, chunk, word + at)) {
                at += 2;
            } else {
                return {at, chunk.index};
            }
        }
        at = channel ? head.channel_end[channel - 1] : 0;
    }
    return {NOWHERE, 0};
}

GYRE_DEVICE void run_channel(const gyre_fused_head_t &head, const uint64_t *word)
{
    position_t at = find_start(head, block_index());
    if (at.word == NOWHERE)
        return;
    at = run_chunks(head, word, at);
    gyre_block_barrier(); /* all have read the bookmark */
    GYRE_EACH_THREAD (thread) {
        if (thread == 0)
            leave_bookmark(head, block_index(), at);
    }
}

} // namespace gyre
