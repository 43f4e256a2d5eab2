/* Small kernels on the CPU platform, which join every module of this program. */
#include "tests/unit/emulator/test_kernels.h"

#include "kernels/device/platform.cuh"

/* Copies `count` words. */
GYRE_KERNEL(test_copy, test_launch_t, TEST_THREADS, 1)
{
    GYRE_EACH_THREAD (thread)
        for (uint64_t i = gyre_block_x() * TEST_THREADS + thread; i < launch.count; i += gyre_grid_x() * TEST_THREADS)
            gyre_store(launch.to + 4 * i, gyre_load<uint32_t>(launch.from + 4 * i));
}

/* Raises the flag `to`, then waits for the flag `from`. */
GYRE_WAITING_KERNEL(test_wait, test_launch_t, TEST_THREADS, 1)
{
    gyre_store_flag(launch.to, 1);
    while (!gyre_load_flag(launch.from))
        gyre_pause();
}

/* Every block raises its flag in `to`, waits for all, and then counts itself in `from` if its shared memory held. */
GYRE_WAITING_KERNEL(test_meet, test_launch_t, TEST_THREADS, 1)
{
    GYRE_SHARED volatile unsigned own;
    own = gyre_block_x();
    gyre_store_flag(launch.to + sizeof(uint64_t) * own, 1);
    for (unsigned block = 0; block < gyre_grid_x(); block++)
        while (!gyre_load_flag(launch.to + sizeof(uint64_t) * block))
            gyre_pause();
    if (own == gyre_block_x())
        gyre_count(launch.from, static_cast<uint32_t>(launch.count));
}

/* Writes for each float in `from` the nearest half, as a float. */
GYRE_KERNEL(test_round_to_half, test_launch_t, TEST_THREADS, 1)
{
    for (uint64_t i = 0; i < launch.count; i++)
        gyre_store(launch.to + 4 * i, gyre_half_to_float(gyre_float_to_half(gyre_load<float>(launch.from + 4 * i))));
}
