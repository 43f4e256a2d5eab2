/* Pack and unpack derived datatypes. Each thread takes grains of the packed form and looks up where they lie. */
#pragma once

#include "kernels/device/move.cuh"

namespace gyre
{

GYRE_DEVICE gyre_run_t run_at(const gyre_pack_t &pack, unsigned index)
{
    if (pack.run_count <= GYRE_PACK_RUNS)
        return pack.run[index];
    uint64_t at = pack.table + index * sizeof(gyre_run_t);
    return {int64_t(gyre_load<uint64_t>(at)), int64_t(gyre_load<uint64_t>(at + 8)), gyre_load<uint64_t>(at + 16),
            gyre_load<uint64_t>(at + 24), gyre_load<uint64_t>(at + 32)};
}

/* A GPU divides 32-bit numbers several times faster. */
GYRE_DEVICE uint64_t divide(uint64_t a, uint64_t b)
{
    return (a | b) >> 32 ? a / b : uint32_t(a) / uint32_t(b);
}

GYRE_OUTLINED gyre_run_t search(const gyre_pack_t &pack, uint64_t position)
{
    unsigned low = 0, high = pack.run_count;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        (run_at(pack, middle).packed <= position ? low : high) = middle;
    }
    return run_at(pack, low);
}

/* The address of packed byte `position`, or 0 if it is padding. */
GYRE_DEVICE uint64_t find(const gyre_pack_t &pack, uint64_t elements, uint64_t position)
{
    uint64_t element = divide(position, pack.size);
    position -= element * pack.size;
    gyre_run_t run = pack.run_count == 1 ? pack.run[0] : search(pack, position);
    position -= run.packed;
    uint64_t index = divide(position, run.bytes);
    if (index >= run.count)
        return 0;
    return elements + element * pack.extent + run.offset + index * run.stride + (position - index * run.bytes);
}

template <typename T> GYRE_DEVICE void pack_grains(const gyre_pack_t &pack, const gyre_piece_t &piece, uint64_t first)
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

template <typename T> GYRE_DEVICE void pack_tiles(const gyre_pack_t &pack, const gyre_piece_t &piece)
{
    constexpr uint64_t TILE = sizeof(T) * GYRE_THREADS * GYRE_PACK_GRAINS;
    for (uint64_t start = part() * TILE; start < piece.bytes; start += parts() * TILE) {
        GYRE_EACH_THREAD (thread) {
            pack_grains<T>(pack, piece, start + thread * sizeof(T));
        }
    }
}

GYRE_DEVICE void pack_piece(const gyre_pack_t &pack, const gyre_piece_t &piece)
{
    if (pack.grain == VECTOR)
        pack_tiles<gyre_vector_t>(pack, piece);
    else if (pack.grain == sizeof(uint64_t))
        pack_tiles<uint64_t>(pack, piece);
    else if (pack.grain == sizeof(uint32_t))
        pack_tiles<uint32_t>(pack, piece);
    else if (pack.grain == sizeof(uint16_t))
        pack_tiles<uint16_t>(pack, piece);
    else
        pack_tiles<uint8_t>(pack, piece);
}

} // namespace gyre
