/* The kernels' entry points. */
#include "kernels/device/deep.cuh"
#include "kernels/device/even.cuh"
#include "kernels/device/ll128.cuh"
#include "kernels/device/messages.cuh"
#include "kernels/device/scan.cuh"
#include "kernels/device/shifted.cuh"
#include "kernels/device/small.cuh"
#include "kernels/device/strided.cuh"
#include "kernels/device/tiny.cuh"

namespace gyre
{

struct listed_places {
    const uint64_t *addresses;

    GYRE_METHOD uint64_t operator()(unsigned i) const
    {
        return addresses[i];
    }
};

/* The grid's rows share out the moves, and the blocks of a row share out a move's tiles. */
template <typename Tiles> GYRE_DEVICE void run_moves(const gyre_moves_head_t &head, const uint64_t *word)
{
    for (unsigned i = gyre_block_y(); i < head.count; i += gyre_grid_y()) {
        gyre_move_word_t move = {word[i]};
        move_bytes<Tiles>(listed_places{word + move.is.places},
                          move_t{unsigned(move.is.sources), unsigned(move.is.targets), head.reduction}, move.is.bytes,
                          part(), parts());
    }
    finish(head.finish);
}

/* Never runs. It makes the compiler give each thread all the registers that one can have, so that a block fills an SM.
 */
GYRE_DEVICE void hold_registers(uint64_t address)
{
    constexpr unsigned VECTORS = 62;
    gyre_vector_t held[VECTORS];
    GYRE_UNROLL
    for (unsigned i = 0; i < VECTORS; i++)
        held[i] = gyre_load_vector(address + uint64_t{i} * VECTOR);
    gyre_fence();
    GYRE_UNROLL
    for (unsigned i = 0; i < VECTORS; i++)
        gyre_store_vector(address + uint64_t{i} * VECTOR, held[i]);
}

} // namespace gyre

/* The kernels' two sizes of parameters. */
#define GYRE_MOVE_KERNELS(name, run, resident)                                                                         \
    GYRE_KERNEL(name##_short, gyre_short_moves_t, GYRE_THREADS, resident)                                              \
    {                                                                                                                  \
        run(launch.head, launch.word);                                                                                 \
    }                                                                                                                  \
    GYRE_KERNEL(name##_long, gyre_long_moves_t, GYRE_THREADS, resident)                                                \
    {                                                                                                                  \
        run(launch.head, launch.word);                                                                                 \
    }

#define GYRE_PROGRAM_KERNELS(name, run)                                                                                \
    GYRE_WAITING_KERNEL(name##_short, gyre_short_program_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)                        \
    {                                                                                                                  \
        run(launch.head, launch.word);                                                                                 \
        gyre::finish(launch.head.finish);                                                                              \
    }                                                                                                                  \
    GYRE_WAITING_KERNEL(name##_long, gyre_long_program_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)                          \
    {                                                                                                                  \
        run(launch.head, launch.word);                                                                                 \
        gyre::finish(launch.head.finish);                                                                              \
    }

/* The last number is the blocks on an SM: as many as leave a thread the registers for its loads. */
GYRE_MOVE_KERNELS(gyre_tiny, gyre::run_tiny, 1)
GYRE_MOVE_KERNELS(gyre_even_few, gyre::run_even<GYRE_FEW_SOURCES>, GYRE_FULL_SM)
GYRE_MOVE_KERNELS(gyre_even_many, gyre::run_even<GYRE_ALIKE_SOURCES>, 5)
GYRE_MOVE_KERNELS(gyre_shifted_few, gyre::run_shifted<GYRE_FEW_SOURCES>, GYRE_FULL_SM)
GYRE_MOVE_KERNELS(gyre_shifted_many, gyre::run_shifted<GYRE_ALIKE_SOURCES>, 4)
GYRE_MOVE_KERNELS(gyre_move, gyre::run_moves<gyre::usual_tiles>, GYRE_RESIDENT_BLOCKS)
GYRE_PROGRAM_KERNELS(gyre_fused, gyre::run_channel<gyre::simple_protocol>)
GYRE_PROGRAM_KERNELS(gyre_polled, gyre::run_polled)
GYRE_PROGRAM_KERNELS(gyre_ll128, gyre::run_channel<gyre::ll128_protocol>)

/* A few blocks, each with an SM to itself. On one that it shared with a kernel that only computes, it got a sixth of
 * its speed on an H100. */
GYRE_KERNEL(gyre_deep, gyre_long_moves_t, GYRE_THREADS, 1)
{
    if (launch.head.count == 0)
        gyre::hold_registers(launch.word[0]);
    else
        gyre::run_moves<gyre::deep_tiles>(launch.head, launch.word);
}

GYRE_KERNEL(gyre_scan, gyre_scan_t, GYRE_THREADS, GYRE_SCAN_RESIDENT)
{
    gyre::run_scan(launch);
}

GYRE_KERNEL(gyre_pack, gyre_pack_t, GYRE_THREADS, GYRE_PACK_RESIDENT)
{
    for (unsigned i = gyre_block_y(); i < launch.count; i += gyre_grid_y())
        gyre::pack_piece(launch.convertor, launch.piece[i], launch.convertor.grain);
    gyre::finish(launch.finish);
}

GYRE_KERNEL(gyre_switched, gyre_switched_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::move_switched(launch.move, gyre::part(), gyre::parts());
    gyre::finish(launch.finish);
}

GYRE_KERNEL(gyre_strided_short, gyre_short_strided_t, GYRE_THREADS, GYRE_PACK_RESIDENT)
{
    gyre::run_strided(launch);
}

GYRE_KERNEL(gyre_strided_long, gyre_long_strided_t, GYRE_THREADS, GYRE_PACK_RESIDENT)
{
    gyre::run_strided(launch);
}

GYRE_WAITING_KERNEL(gyre_enqueued, gyre_enqueued_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_enqueued<false>(launch);
}

GYRE_WAITING_KERNEL(gyre_enqueued_ll, gyre_enqueued_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_enqueued<true>(launch);
}

GYRE_WAITING_KERNEL(gyre_enqueued_small, gyre_enqueued_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_small(launch);
}

GYRE_KERNEL(gyre_post_short, gyre_short_posts_t, GYRE_THREADS, GYRE_PACK_RESIDENT)
{
    gyre::run_posts(launch.posts, launch.send);
}

GYRE_KERNEL(gyre_post_long, gyre_long_posts_t, GYRE_THREADS, GYRE_PACK_RESIDENT)
{
    gyre::run_posts(launch.posts, launch.send);
}

GYRE_WAITING_KERNEL(gyre_wait, gyre_waits_t, GYRE_THREADS, GYRE_PACK_RESIDENT)
{
    gyre::run_waits(launch);
}

GYRE_KERNEL(gyre_deliver, gyre_deliveries_t, GYRE_THREADS, GYRE_PACK_RESIDENT)
{
    gyre::run_deliveries(launch);
}

GYRE_KERNEL(gyre_trailer, gyre_finish_t, GYRE_THREADS, 1)
{
    gyre::finish(launch);
}
