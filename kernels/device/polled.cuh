/* The fused driver's low-latency protocol: every 8 bytes of scratch hold 4 of data and a flag, so a reader polls the
 * data itself, and a step needs no fence, barrier or signal.
 *
 * It runs one chunk, and the host has worked out every address and length. A thread has the same vectors of every move,
 * so it depends only on its twins in other ranks, and on itself.
 */
#pragma once

#include "kernels/device/fused.cuh"

namespace gyre
{

/* Where the first half of a vector goes. The second is GYRE_WARP_BYTES further on, so that each store of a warp
 * writes whole lines in a row. */
GYRE_DEVICE constexpr uint64_t flagged(uint64_t at)
{
    return at / GYRE_LL_STRETCH_DATA * GYRE_STRETCH + at % GYRE_LL_STRETCH_DATA;
}

static_assert(flagged(GYRE_WARP_BYTES) % LINE == 0 && flagged(VECTOR) == VECTOR &&
                  flagged(GYRE_WARP_BYTES - VECTOR) == GYRE_WARP_BYTES - VECTOR,
              "a warp's vectors lie side by side, from the start of a line");

/* Of a vector's two halves: 0 if both have the flag. */
GYRE_DEVICE uint32_t is_stale(gyre_vector_t low, gyre_vector_t high, uint32_t flag)
{
    return (low.word[1] ^ flag) | (low.word[3] ^ flag) | (high.word[1] ^ flag) | (high.word[3] ^ flag);
}

GYRE_DEVICE gyre_vector_t unflagged(gyre_vector_t low, gyre_vector_t high)
{
    return {{low.word[0], low.word[2], high.word[0], high.word[2]}};
}

/* False if it gave up. */
GYRE_DEVICE bool load_flagged(uint64_t address, uint32_t flag, gyre_vector_t &vector)
{
    for (unsigned polls = 0;;) {
        gyre_vector_t low = gyre_load_flags(address), high = gyre_load_flags(address + GYRE_WARP_BYTES);
        vector = unflagged(low, high);
        bool arrived = !is_stale(low, high, flag);
        if (arrived || gives_up(polls))
            return arrived;
    }
}

GYRE_DEVICE void store_flagged(uint64_t address, uint32_t flag, gyre_vector_t vector)
{
    gyre_store_flags(address, {{vector.word[0], flag, vector.word[1], flag}});
    gyre_store_flags(address + GYRE_WARP_BYTES, {{vector.word[2], flag, vector.word[3], flag}});
}

/* False if it gave up, and then it has written nothing. */
GYRE_DEVICE bool move_polled(const gyre_fused_head_t &head, gyre_move_word_t move, const uint64_t *places, uint64_t at)
{
    auto flag = uint32_t(head.epoch);
    int bytes = int(move.is.bytes - at);
    unsigned sources = move.is.sources, own = places[0] >> GYRE_FLAGGED_BIT;
    /* What needs no waiting is fetched first. */
    bool early = own < sources && !(places[own] >> GYRE_FLAGGED_BIT);
    gyre_vector_t fetched = early ? load_some(places[own] + at, bytes) : gyre_vector_t{};
    any_total total(head.reduction.code, sources);
    GYRE_NO_UNROLL
    for (unsigned i = 0; i < sources; i++) {
        gyre_vector_t next = fetched;
        bool polled = places[i] >> GYRE_FLAGGED_BIT;
        if (polled && !load_flagged((places[i] ^ GYRE_FLAGGED) + flagged(at), flag, next))
            return false;
        if (!polled && (!early || i != own))
            next = load_some(places[i] + at, bytes);
        total.take(i, next);
    }
    gyre_vector_t sum = total.result();
    GYRE_NO_UNROLL
    for (unsigned i = sources; i < sources + move.is.targets; i++) {
        if (places[i] >> GYRE_FLAGGED_BIT)
            store_flagged((places[i] ^ GYRE_FLAGGED) + flagged(at), flag, sum);
        else
            store_some(places[i] + at, bytes, sum);
    }
    return true;
}

/* A thread whose position stays behind has given up. */
GYRE_DEVICE void run_polled(const gyre_fused_head_t &head, const uint64_t *word)
{
    unsigned channel = gyre_block_y(), end = head.channel_end[channel], stride = gyre_grid_x() * ROW;
    gyre_per_thread_t<position_t> positions;
    GYRE_EACH_THREAD (thread) {
        positions[thread] = find_start(head, block_index() * GYRE_THREADS + thread);
    }
    for (unsigned now = channel ? head.channel_end[channel - 1] : 0; now < end;) {
        gyre_move_word_t move = {word[now]};
        unsigned next = now + 1 + move.is.sources + move.is.targets;
        GYRE_EACH_THREAD (thread) {
            position_t &own = positions[thread];
            unsigned at = own.round * stride + gyre_block_x() * ROW + thread * VECTOR;
            GYRE_NO_UNROLL
            for (; own.word == now && at < move.is.bytes && move_polled(head, move, word + now + 1, at); at += stride)
                own.round++;
            if (own.word == now && at >= move.is.bytes)
                own = {next, 0};
        }
        now = next;
    }
    GYRE_EACH_THREAD (thread) {
        position_t own = positions[thread];
        leave_bookmark(head, block_index() * GYRE_THREADS + thread, own.word < end ? own : position_t{NOWHERE, 0});
    }
}

} // namespace gyre
