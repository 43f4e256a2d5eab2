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

/* The address of packed byte `position`, or 0 if it is padding. */
GYRE_DEVICE uint64_t find(const gyre_pack_t &pack, uint64_t elements, uint64_t position)
{
    uint64_t element = divide(position, pack.size);
    position -= element * pack.size;
    unsigned low = 0, high = pack.run_count;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        (run_at(pack, middle).packed <= position ? low : high) = middle;
    }
    gyre_run_t run = run_at(pack, low);
    position -= run.packed;
    uint64_t index = divide(position, run.bytes);
    if (index >= run.count)
        return 0;
    return elements + element * pack.extent + run.offset + index * run.stride + (position - index * run.bytes);
}

GYRE_DEVICE void copy_grain(uint64_t to, uint64_t from, unsigned grain)
{
    if (grain == VECTOR)
        gyre_store_vector(to, gyre_load_vector(from));
    else if (grain == sizeof(uint64_t))
        gyre_store(to, gyre_load<uint64_t>(from));
    else if (grain == sizeof(uint32_t))
        gyre_store(to, gyre_load<uint32_t>(from));
    else if (grain == sizeof(uint16_t))
        gyre_store(to, gyre_load<uint16_t>(from));
    else
        gyre_store(to, gyre_load<uint8_t>(from));
}

GYRE_DEVICE void pack_piece(const gyre_pack_t &pack, const gyre_piece_t &piece)
{
    uint64_t row = uint64_t{GYRE_THREADS} * pack.grain;
    for (uint64_t start = gyre_block_x() * row; start < piece.bytes; start += gyre_grid_x() * row) {
        GYRE_EACH_THREAD (thread) {
            uint64_t at = start + uint64_t{thread} * pack.grain;
            uint64_t spread = at < piece.bytes ? find(pack, piece.elements, piece.first + at) : 0;
            uint64_t packed = piece.packed + at;
            if (spread)
                copy_grain(pack.unpack ? spread : packed, pack.unpack ? packed : spread, pack.grain);
        }
    }
}

} // namespace gyre
