/* Run a whole schedule in one launch.
 *
 * Row y of the grid runs lane y. Block x of a row owns the x-th slice of every unit and the x-th flag of every counter,
 * so it waits only for block x of other lanes and ranks, and the grid needs no barrier.
 *
 * Ordering: a signal is a block barrier and a releasing store. A wait is an acquiring poll and a barrier.
 */
#pragma once

#include "kernels/device/move.cuh"

namespace gyre
{

GYRE_DEVICE bool gives_up(const gyre_fused_head_t &head, unsigned &polls)
{
    gyre_pause();
    return ++polls % GYRE_POLLS_PER_ABORT_CHECK == 0 && gyre_load_flag(head.abort) != 0;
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

GYRE_DEVICE void run_flag(const gyre_fused_head_t &head, const chunk_t &chunk, const uint64_t *words)
{
    gyre_instruction_t step = {words[0]};
    if (chunk.index < step.is.lag)
        return;
    uint64_t flag = words[1] + gyre_block_x() * sizeof(uint64_t);
    uint64_t value = (head.epoch + chunk.index - step.is.lag) * GYRE_FUSED_TICK + step.is.value;
    GYRE_EACH_THREAD (thread) {
        if (thread != 0)
            continue;
        if (step.is.kind == GYRE_FUSED_WAIT) {
            for (unsigned polls = 0; gyre_acquire_flag(flag) < value && !gives_up(head, polls);) {
            }
        } else {
            gyre_release_flag(flag, value);
        }
    }
    if (step.is.kind == GYRE_FUSED_WAIT)
        gyre_block_barrier();
}

GYRE_DEVICE void run_lane(const gyre_fused_head_t &head, const uint64_t *word)
{
    unsigned lane = gyre_block_y();
    chunk_t chunk = {};
    chunk.slice = share(share(head.chunk, head.units), gyre_grid_x());
    chunk.scratch_unit = share(head.chunk, head.units);
    for (uint64_t begin = 0; begin < head.block_bytes; begin += head.chunk, chunk.index++) {
        chunk.length = head.block_bytes - begin < head.chunk ? head.block_bytes - begin : head.chunk;
        chunk.unit = share(chunk.length, head.units);
        chunk.scratch_at = chunk.index % head.depth * head.scratch_stride + gyre_block_x() * chunk.slice;
        for (unsigned at = lane ? head.lane_end[lane - 1] : 0; at < head.lane_end[lane];) {
            gyre_instruction_t step = {word[at]};
            if (step.is.kind == GYRE_FUSED_MOVE) {
                run_move(head, chunk, word + at);
                at += 1 + step.is.sources + step.is.targets;
            } else {
                run_flag(head, chunk, word + at);
                at += 2;
            }
        }
    }
}

} // namespace gyre
