/* The even move: several moves of one shape, with every address aligned and at most GYRE_EVEN_SOURCES sources.
 *
 * Most calls are like this, and for a small one the time goes into fetching instructions and parameters. So the host
 * has already looked at the addresses, and the code here runs straight through.
 */
#pragma once

#include "kernels/device/move.cuh"

namespace gyre
{

template <typename T> struct adding {
    GYRE_METHOD gyre_vector_t operator()(gyre_vector_t a, gyre_vector_t b) const
    {
        return each<T, real<GYRE_OP_SUM>>(a, b);
    }
};

struct combining {
    unsigned code;

    GYRE_METHOD gyre_vector_t operator()(gyre_vector_t a, gyre_vector_t b) const
    {
        return combine_any(a, b, code);
    }
};

/* A whole vector, or the 4-byte words at the end of a move. */
template <bool WHOLE> GYRE_DEVICE gyre_vector_t load_even(uint64_t address, int bytes)
{
    return WHOLE ? gyre_load_vector(address) : access<uint32_t>{0, VECTOR}.load(address, bytes);
}

template <unsigned MOST, bool WHOLE, typename Combine>
GYRE_DEVICE void move_vector(const gyre_moves_head_t &head, const uint64_t *places, uint64_t at, int bytes,
                             Combine combine)
{
    gyre_vector_t loaded[MOST] = {};
    GYRE_UNROLL
    for (unsigned s = 0; s < MOST; s++)
        if (s <= MOST / 2 || s < head.sources)
            loaded[s] = load_even<WHOLE>(places[s] + at, bytes);
    GYRE_UNROLL
    for (unsigned s = 1; s < MOST; s++)
        if (s <= MOST / 2 || s < head.sources)
            loaded[0] = combine(loaded[0], loaded[s]);
    for (unsigned first = 0; first < head.targets; first += 4) {
        GYRE_UNROLL
        for (unsigned t = first; t < first + 4; t++) {
            if (t < head.targets && WHOLE)
                gyre_store_vector(places[head.sources + t] + at, loaded[0]);
            else if (t < head.targets)
                access<uint32_t>{0, VECTOR}.store(places[head.sources + t] + at, bytes, loaded[0]);
        }
    }
}

/* With one source, a thread needs several vectors in flight to keep the memory busy. */
constexpr unsigned COPY_VECTORS = 4;

GYRE_DEVICE void copy_vectors(const gyre_moves_head_t &head, const uint64_t *places, uint64_t at, uint64_t stride)
{
    gyre_vector_t loaded[COPY_VECTORS];
    GYRE_UNROLL
    for (unsigned i = 0; i < COPY_VECTORS; i++)
        loaded[i] = gyre_load_vector(places[0] + at + i * stride);
    GYRE_NO_UNROLL
    for (unsigned t = 1; t <= head.targets; t++) {
        GYRE_UNROLL
        for (unsigned i = 0; i < COPY_VECTORS; i++)
            gyre_store_vector(places[t] + at + i * stride, loaded[i]);
    }
}

/* A move is its length and then its places. It has more than MOST / 2 sources. */
template <unsigned MOST, typename Combine>
GYRE_DEVICE void move_even(const gyre_moves_head_t &head, const uint64_t *move, Combine combine)
{
    uint64_t bytes = move[0], stride = uint64_t{gyre_grid_x()} * ROW;
    GYRE_EACH_THREAD (thread) {
        uint64_t at = uint64_t{gyre_block_x()} * ROW + uint64_t{thread} * VECTOR;
        GYRE_NO_UNROLL
        for (; MOST == 1 && at + (COPY_VECTORS - 1) * stride + VECTOR <= bytes; at += COPY_VECTORS * stride)
            copy_vectors(head, move + 1, at, stride);
        GYRE_NO_UNROLL
        for (; at + VECTOR <= bytes; at += stride)
            move_vector<MOST, true>(head, move + 1, at, VECTOR, combine);
        if (at < bytes)
            move_vector<MOST, false>(head, move + 1, at, int(bytes - at), combine);
    }
}

template <typename Combine>
GYRE_DEVICE void reduce_even(const gyre_moves_head_t &head, const uint64_t *move, Combine combine)
{
    if (head.sources > 4)
        move_even<8>(head, move, combine);
    else if (head.sources > 2)
        move_even<4>(head, move, combine);
    else
        move_even<2>(head, move, combine);
}

GYRE_DEVICE void run_even(const gyre_moves_head_t &head, const uint64_t *word)
{
    const uint64_t *move = word + size_t{gyre_block_y()} * (1U + head.sources + head.targets);
    unsigned code = head.reduction.code;
    if (head.sources == 1)
        move_even<1>(head, move, combining{code});
    else if (code == GYRE_REDUCTION(GYRE_TYPE_FLOAT, GYRE_OP_SUM) ||
             code == GYRE_REDUCTION(GYRE_TYPE_FLOAT_COMPLEX, GYRE_OP_SUM))
        reduce_even(head, move, adding<float>{});
    else if (code == GYRE_REDUCTION(GYRE_TYPE_DOUBLE, GYRE_OP_SUM) ||
             code == GYRE_REDUCTION(GYRE_TYPE_DOUBLE_COMPLEX, GYRE_OP_SUM))
        reduce_even(head, move, adding<double>{});
    else
        reduce_even(head, move, combining{code});
    finish(head.finish);
}

} // namespace gyre
