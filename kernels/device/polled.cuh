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

GYRE_DEVICE void store_flagged(uint64_t address, uint32_t flag, gyre_vector_t vector)
{
    gyre_store_flags(address, {{vector.word[0], flag, vector.word[1], flag}});
    gyre_store_flags(address + GYRE_WARP_BYTES, {{vector.word[2], flag, vector.word[3], flag}});
}

struct polled_place_t {
    uint64_t address;
    int bytes; /* from the thread's vector on */

    GYRE_METHOD bool is_flagged() const
    {
        return address >> GYRE_FLAGGED_BIT;
    }

    GYRE_METHOD void store(uint64_t at, uint32_t flag, gyre_vector_t vector) const
    {
        if (is_flagged())
            store_flagged((address ^ GYRE_FLAGGED) + flagged(at), flag, vector);
        else
            store_some(address + at, bytes, vector);
    }
};

/* With all loads in flight together. False if it gave up. */
template <unsigned MOST, typename Source>
GYRE_DEVICE bool gather(unsigned count, Source source, uint64_t at, uint32_t flag, gyre_vector_t *vectors)
{
    gyre_vector_t high[MOST] = {};
    for (unsigned polls = 0;;) {
        uint32_t stale = 0;
        GYRE_UNROLL
        for (unsigned i = 0; i < MOST && i < count; i++) {
            polled_place_t place = source(i);
            if (place.bytes > 0 && place.is_flagged()) {
                vectors[i] = gyre_load_flags((place.address ^ GYRE_FLAGGED) + flagged(at));
                high[i] = gyre_load_flags((place.address ^ GYRE_FLAGGED) + flagged(at) + GYRE_WARP_BYTES);
            } else if (place.bytes > 0 && polls == 0) {
                vectors[i] = load_some(place.address + at, place.bytes);
            }
        }
        GYRE_UNROLL
        for (unsigned i = 0; i < MOST && i < count; i++) {
            if (source(i).bytes > 0 && source(i).is_flagged()) {
                stale |= is_stale(vectors[i], high[i], flag);
                vectors[i] = unflagged(vectors[i], high[i]);
            }
        }
        if (!stale || gives_up(polls))
            return !stale;
    }
}

/* These two are false if they gave up, and then they have written nothing. */
template <unsigned MOST>
GYRE_DEVICE bool move_polled(const gyre_fused_head_t &head, gyre_move_word_t move, const uint64_t *places, uint64_t at)
{
    int bytes = int(move.is.bytes - at);
    unsigned sources = move.is.sources;
    any_total total(head.reduction.code, sources);
    GYRE_NO_UNROLL
    for (unsigned first = 0; first < sources; first += MOST) {
        gyre_vector_t vectors[MOST] = {};
        auto source = [&](unsigned i) { return polled_place_t{places[first + i], bytes}; };
        if (!gather<MOST>(sources - first, source, at, uint32_t(head.epoch), vectors))
            return false;
        GYRE_UNROLL
        for (unsigned i = 0; i < MOST && first + i < sources; i++)
            total.take(first + i, vectors[i]);
    }
    gyre_vector_t sum = total.result();
    GYRE_NO_UNROLL
    for (unsigned i = sources; i < sources + move.is.targets; i++)
        polled_place_t{places[i], bytes}.store(at, uint32_t(head.epoch), sum);
    return true;
}

constexpr unsigned COPY_WORDS = 3;

GYRE_DEVICE bool copy_polled(const gyre_fused_head_t &head, unsigned count, const uint64_t *words, uint64_t at)
{
    auto place = [&](unsigned i, unsigned which) {
        const uint64_t *copy = words + size_t{i} * COPY_WORDS;
        return polled_place_t{copy[which], int(gyre_move_word_t{*copy}.is.bytes - at)};
    };
    gyre_vector_t vectors[GYRE_POLLED_BATCH] = {};
    if (!gather<GYRE_POLLED_BATCH>(
            count, [&](unsigned i) { return place(i, 1); }, at, uint32_t(head.epoch), vectors))
        return false;
    GYRE_UNROLL
    for (unsigned i = 0; i < GYRE_POLLED_BATCH && i < count; i++)
        if (place(i, 2).bytes > 0)
            place(i, 2).store(at, uint32_t(head.epoch), vectors[i]);
    return true;
}

GYRE_DEVICE bool run_polled_moves(const gyre_fused_head_t &head, const uint64_t *words, uint64_t at)
{
    gyre_move_word_t move = {*words};
    if (move.is.places)
        return copy_polled(head, 1 + move.is.places, words, at);
    return move.is.sources <= GYRE_FEW_SOURCES ? move_polled<GYRE_FEW_SOURCES>(head, move, words + 1, at)
                                               : move_polled<GYRE_POLLED_BATCH>(head, move, words + 1, at);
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
        unsigned next = now + 1 + move.is.sources + move.is.targets + move.is.places * COPY_WORDS;
        GYRE_EACH_THREAD (thread) {
            position_t &own = positions[thread];
            unsigned at = own.round * stride + gyre_block_x() * ROW + thread * VECTOR;
            GYRE_NO_UNROLL
            for (; own.word == now && at < move.is.bytes && run_polled_moves(head, word + now, at); at += stride)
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
