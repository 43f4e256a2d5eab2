/* Pack and unpack derived datatypes. Each thread takes grains of the packed form and looks up where they lie. */
#pragma once

#include "kernels/device/move.cuh"

namespace gyre
{

GYRE_DEVICE gyre_run_t run_at(const gyre_convertor_t &pack, unsigned index)
{
    if (pack.run_count <= GYRE_PACK_RUNS)
        return pack.run[index];
    uint64_t at = pack.table + index * sizeof(gyre_run_t);
    uint64_t family = gyre_load<uint64_t>(at + 40);
    return {int64_t(gyre_load<uint64_t>(at)),
            int64_t(gyre_load<uint64_t>(at + 8)),
            gyre_load<uint64_t>(at + 16),
            gyre_load<uint64_t>(at + 24),
            gyre_load<uint64_t>(at + 32),
            uint32_t(family),
            uint32_t(family >> 32)};
}

/* A GPU divides 32-bit numbers several times faster. */
GYRE_DEVICE uint64_t divide(uint64_t a, uint64_t b)
{
    return (a | b) >> 32 ? a / b : uint32_t(a) / uint32_t(b);
}

GYRE_DEVICE gyre_run_t search(const gyre_convertor_t &pack, unsigned low, unsigned high, uint64_t position)
{
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        (run_at(pack, middle).packed <= position ? low : high) = middle;
    }
    return run_at(pack, low);
}

/* The address of packed byte `position` of what starts at `origin`, or 0 if it is padding after the run. */
GYRE_DEVICE uint64_t find_in_run(const gyre_run_t &run, uint64_t origin, uint64_t position)
{
    position -= run.packed;
    uint64_t index = divide(position, run.bytes);
    if (index >= run.count)
        return 0;
    return origin + run.offset + index * run.stride + (position - index * run.bytes);
}

GYRE_OUTLINED uint64_t descend(const gyre_convertor_t &pack, uint64_t origin, uint64_t position)
{
    for (unsigned low = 0, high = pack.nested_from;;) {
        gyre_run_t run = search(pack, low, high, position);
        if (!run.children)
            return find_in_run(run, origin, position);
        position -= run.packed;
        uint64_t index = divide(position, run.bytes);
        position -= index * run.bytes;
        origin += run.offset + index * run.stride;
        low = pack.nested_from + run.child;
        high = low + run.children;
    }
}

/* The address of packed byte `position`, or 0 if it is padding. */
GYRE_DEVICE uint64_t find(const gyre_convertor_t &pack, uint64_t elements, uint64_t position)
{
    if (pack.run_count == 0)
        return elements + position;
    uint64_t element = divide(position, pack.size), origin = elements + element * pack.extent;
    position -= element * pack.size;
    return pack.run_count == 1 ? find_in_run(pack.run[0], origin, position) : descend(pack, origin, position);
}

template <typename T>
GYRE_DEVICE void pack_grains(const gyre_convertor_t &pack, const gyre_piece_t &piece, uint64_t first)
{
    T grains[GYRE_PACK_GRAINS] = {};
    uint64_t targets[GYRE_PACK_GRAINS] = {};
    GYRE_UNROLL
    for (unsigned i = 0; i < GYRE_PACK_GRAINS; i++) {
        uint64_t at = first + uint64_t{i} * GYRE_THREADS * sizeof(T);
        uint64_t spread = at < piece.bytes ? find(pack, piece.elements, piece.first + at) : 0;
        if (spread) {
            grains[i] = load_any<T>(pack.unpack ? piece.packed + at : spread);
            targets[i] = pack.unpack ? spread : piece.packed + at;
        }
    }
    GYRE_UNROLL
    for (unsigned i = 0; i < GYRE_PACK_GRAINS; i++)
        if (targets[i])
            store_any(targets[i], grains[i]);
}

template <typename T> GYRE_DEVICE void pack_tiles(const gyre_convertor_t &pack, const gyre_piece_t &piece)
{
    constexpr uint64_t TILE = sizeof(T) * GYRE_THREADS * GYRE_PACK_GRAINS;
    for (uint64_t start = part() * TILE; start < piece.bytes; start += parts() * TILE) {
        GYRE_EACH_THREAD (thread) {
            pack_grains<T>(pack, piece, start + thread * sizeof(T));
        }
    }
}

GYRE_DEVICE void pack_piece(const gyre_convertor_t &pack, const gyre_piece_t &piece, unsigned grain)
{
    if (grain == VECTOR)
        pack_tiles<gyre_vector_t>(pack, piece);
    else if (grain == sizeof(uint64_t))
        pack_tiles<uint64_t>(pack, piece);
    else if (grain == sizeof(uint32_t))
        pack_tiles<uint32_t>(pack, piece);
    else if (grain == sizeof(uint16_t))
        pack_tiles<uint16_t>(pack, piece);
    else
        pack_tiles<uint8_t>(pack, piece);
}

} // namespace gyre
