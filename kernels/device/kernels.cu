/* The kernels' entry points. */
#include "kernels/device/even.cuh"
#include "kernels/device/pack.cuh"
#include "kernels/device/polled.cuh"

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
GYRE_DEVICE void run_moves(const gyre_moves_head_t &head, const uint64_t *word)
{
    for (unsigned i = gyre_block_y(); i < head.count; i += gyre_grid_y()) {
        gyre_move_word_t move = {word[i]};
        move_bytes(listed_places{word + move.is.places},
                   move_t{unsigned(move.is.sources), unsigned(move.is.targets), head.reduction}, move.is.bytes,
                   gyre_block_x(), gyre_grid_x());
    }
    finish(head.finish);
}

} // namespace gyre

GYRE_KERNEL(gyre_even_few, gyre_few_moves_t, GYRE_THREADS, GYRE_EVEN_RESIDENT_BLOCKS)
{
    gyre::run_even(launch.head, launch.word);
}

GYRE_KERNEL(gyre_even_many, gyre_many_moves_t, GYRE_THREADS, GYRE_EVEN_RESIDENT_BLOCKS)
{
    gyre::run_even(launch.head, launch.word);
}

GYRE_KERNEL(gyre_move_few, gyre_few_moves_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_moves(launch.head, launch.word);
}

GYRE_KERNEL(gyre_move_many, gyre_many_moves_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_moves(launch.head, launch.word);
}

GYRE_KERNEL(gyre_pack, gyre_pack_t, GYRE_THREADS, GYRE_PACK_RESIDENT_BLOCKS)
{
    for (unsigned i = gyre_block_y(); i < launch.count; i += gyre_grid_y())
        gyre::pack_piece(launch, launch.piece[i]);
    gyre::finish(launch.finish);
}

GYRE_WAITING_KERNEL(gyre_fused_short, gyre_short_program_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_lane(launch.head, launch.word);
    gyre::finish(launch.head.finish);
}

GYRE_WAITING_KERNEL(gyre_fused_long, gyre_long_program_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_lane(launch.head, launch.word);
    gyre::finish(launch.head.finish);
}

GYRE_WAITING_KERNEL(gyre_polled_short, gyre_short_program_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_polled(launch.head, launch.word);
    gyre::finish(launch.head.finish);
}

GYRE_WAITING_KERNEL(gyre_polled_long, gyre_long_program_t, GYRE_THREADS, GYRE_RESIDENT_BLOCKS)
{
    gyre::run_polled(launch.head, launch.word);
    gyre::finish(launch.head.finish);
}
