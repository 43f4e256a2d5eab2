/* Run a whole schedule in one launch.
 *
 * Row y of the grid runs lane y. Block x of a row owns the x-th slice of every unit and the x-th flag of every counter,
 * so it waits only for block x of other lanes and ranks, and the grid needs no barrier.
 *
 * Ordering: a signal is a block barrier, a system fence and a store. A wait is an acquiring poll and a barrier. With
 * flags in the data, each 8-byte store carries its own flag, and neither is needed.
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

    GYRE_METHOD bool is_scratch(unsigned i) const
    {
        return gyre_operand_t{operands[i]}.is.scratch;
    }

    GYRE_METHOD uint64_t operator()(unsigned i) const
    {
        gyre_operand_t operand = {operands[i]};
        uint64_t unit = operand.is.unit;
        return uint64_t{operand.is.address} +
               (operand.is.scratch ? scratch_at + unit * scratch_unit : data_at + unit * data_unit);
    }
};

/* A line of data becomes four stretches, one for each word of a vector, in which neighbouring threads lie side by side.
 */
constexpr uint64_t FLAGGED_STRIDE = LINE / 2;

GYRE_DEVICE uint64_t flagged(uint64_t at)
{
    return at / LINE * 2 * LINE + at % LINE / 2;
}

GYRE_DEVICE gyre_vector_t load_flagged(const gyre_fused_head_t &head, uint64_t address, uint32_t flag)
{
    gyre_vector_t vector;
    for (unsigned polls = 0;;) {
        bool arrived = true;
        GYRE_UNROLL
        for (unsigned i = 0; i < 4; i++) {
            uint64_t pair = gyre_load_flag(address + i * FLAGGED_STRIDE);
            vector.word[i] = uint32_t(pair);
            arrived &= pair >> 32 == flag;
        }
        if (arrived || gives_up(head, polls))
            return vector;
    }
}

GYRE_DEVICE void store_flagged(uint64_t address, uint32_t flag, gyre_vector_t vector)
{
    GYRE_UNROLL
    for (unsigned i = 0; i < 4; i++)
        gyre_store_flag(address + i * FLAGGED_STRIDE, uint64_t{flag} << 32 | vector.word[i]);
}

/* The first `bytes` bytes of a vector, at any address. */
GYRE_DEVICE gyre_vector_t load_some(uint64_t address, int bytes)
{
    if (bytes >= int(VECTOR) && address % VECTOR == 0)
        return gyre_load_vector(address);
    return (address | bytes) % 4 ? access<uint8_t>{0, VECTOR}.load(address, bytes)
                                 : access<uint32_t>{0, VECTOR}.load(address, bytes);
}

GYRE_DEVICE void store_some(uint64_t address, int bytes, gyre_vector_t vector)
{
    if (bytes >= int(VECTOR) && address % VECTOR == 0)
        gyre_store_vector(address, vector);
    else if ((address | bytes) % 4)
        access<uint8_t>{0, VECTOR}.store(address, bytes, vector);
    else
        access<uint32_t>{0, VECTOR}.store(address, bytes, vector);
}

GYRE_DEVICE void move_flagged(const gyre_fused_head_t &head, const slice_places &places, const move_t &move,
                              uint64_t bytes, uint32_t flag)
{
    GYRE_EACH_THREAD (thread) {
        for (uint64_t at = uint64_t{thread} * VECTOR; at < bytes; at += ROW) {
            /* What needs no waiting is fetched first. */
            unsigned own = places.is_scratch(0) ? 1 : 0;
            bool early = own < move.sources && !places.is_scratch(own);
            gyre_vector_t sum = {}, fetched = early ? load_some(places(own) + at, int(bytes - at)) : sum;
            GYRE_NO_UNROLL
            for (unsigned i = 0; i < move.sources; i++) {
                gyre_vector_t next = places.is_scratch(i) ? load_flagged(head, places(i) + flagged(at), flag)
                                     : early && i == own  ? fetched
                                                          : load_some(places(i) + at, int(bytes - at));
                sum = i == 0 ? next : combine(sum, next, move.reduction.code);
            }
            GYRE_NO_UNROLL
            for (unsigned i = move.sources; i < move.sources + move.targets; i++) {
                if (places.is_scratch(i))
                    store_flagged(places(i) + flagged(at), flag, sum);
                else
                    store_some(places(i) + at, int(bytes - at), sum);
            }
        }
    }
}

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
        if (head.flags_in_data)
            move_flagged(head, places, move, bytes, uint32_t(head.epoch + chunk.index));
        else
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
            gyre_fence();
            gyre_store_flag(flag, value);
        }
    }
    if (step.is.kind == GYRE_FUSED_WAIT)
        gyre_block_barrier();
}

GYRE_DEVICE void run_lane(const gyre_fused_head_t &head, const uint64_t *word)
{
    unsigned lane = gyre_block_y(), spread = head.flags_in_data ? 2 : 1;
    chunk_t chunk = {};
    chunk.slice = share(share(head.chunk, head.units), gyre_grid_x());
    chunk.scratch_unit = share(head.chunk, head.units) * spread;
    for (uint64_t begin = 0; begin < head.block_bytes; begin += head.chunk, chunk.index++) {
        chunk.length = head.block_bytes - begin < head.chunk ? head.block_bytes - begin : head.chunk;
        chunk.unit = share(chunk.length, head.units);
        chunk.scratch_at = chunk.index % head.depth * head.scratch_stride + gyre_block_x() * chunk.slice * spread;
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
