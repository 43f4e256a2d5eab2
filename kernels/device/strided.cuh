/* Copies from regular memory to regular memory, each with its own strides: all faces of a halo in one launch. */
#pragma once

#include "kernels/device/pack.cuh"

namespace gyre
{

GYRE_DEVICE uint64_t address_of(const gyre_strides_t &strides, uint64_t position)
{
    uint64_t address = strides.address;
    position += strides.first;
    for (unsigned i = 0; i < GYRE_STRIDE_LEVELS && strides.level[i].size; i++) {
        uint64_t step = divide(position, strides.level[i].size);
        position -= step * strides.level[i].size;
        address += step * strides.level[i].stride;
    }
    return address + position;
}

template <typename T> GYRE_DEVICE void copy_grains(const gyre_strided_copy_t &copy, uint64_t first)
{
    constexpr uint64_t STEP = GYRE_THREADS * sizeof(T);
    T grains[GYRE_PACK_GRAINS] = {};
    GYRE_UNROLL
    for (unsigned i = 0; i < GYRE_PACK_GRAINS; i++)
        if (first + i * STEP < copy.bytes)
            grains[i] = load_any<T>(address_of(copy.from, first + i * STEP));
    GYRE_UNROLL
    for (unsigned i = 0; i < GYRE_PACK_GRAINS; i++)
        if (first + i * STEP < copy.bytes)
            store_any(address_of(copy.to, first + i * STEP), grains[i]);
}

template <typename T> GYRE_DEVICE void copy_tiles(const gyre_strided_copy_t &copy)
{
    constexpr uint64_t TILE = sizeof(T) * GYRE_THREADS * GYRE_PACK_GRAINS;
    for (uint64_t start = part() * TILE; start < copy.bytes; start += parts() * TILE) {
        GYRE_EACH_THREAD (thread) {
            copy_grains<T>(copy, start + thread * sizeof(T));
        }
    }
}

template <typename L> GYRE_DEVICE void run_strided(const L &launch)
{
    for (unsigned i = gyre_block_y(); i < launch.count; i += gyre_grid_y()) {
        const gyre_strided_copy_t &copy = launch.copy[i];
        if (copy.grain == VECTOR)
            copy_tiles<gyre_vector_t>(copy);
        else if (copy.grain == sizeof(uint64_t))
            copy_tiles<uint64_t>(copy);
        else if (copy.grain == sizeof(uint32_t))
            copy_tiles<uint32_t>(copy);
        else
            copy_tiles<uint8_t>(copy);
    }
    finish(launch.finish);
}

} // namespace gyre
