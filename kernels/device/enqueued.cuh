/* A whole enqueued call in one launch that needs nothing from the host, so that a graph can replay it.
 *
 * Block b of a rank works with block b of the others, in steps that it counts in device memory. In each step it writes
 * a piece, which may be empty, and a header into every peer's area, and then waits for all of theirs. A header holds
 * the step, a check of the call's arguments, and whether its sender has more.
 *
 * Steps use two sets of slots in turn. A block sends nothing of step k + 1 before it has heard from all peers in step
 * k, and they had emptied their slots of step k - 1 by then.
 *
 * In the simple protocol the header is released after the data. In LL the data has the step beside every 4 bytes.
 */
#pragma once

#include "kernels/device/polled.cuh"
#include "kernels/enqueued.h"

#include <stddef.h>

namespace gyre
{

/* A step's number comes round again, so the LL slots are wiped long before an old flag could pass for a new one. */
constexpr unsigned STEPS_PER_WIPE = 1024;

struct step_t {
    const gyre_enqueued_t &call;
    uint32_t number;
    uint64_t at; /* where this round's piece starts in each input and output */

    GYRE_METHOD uint32_t flag() const
    {
        return number | 1U << 31;
    }

    GYRE_METHOD step_t next() const
    {
        return {call, number + 1, at};
    }

    GYRE_METHOD unsigned set() const
    {
        return gyre_block_x() * 2 + number % 2;
    }

    GYRE_METHOD uint64_t header(uint64_t area, unsigned sender) const
    {
        return area + offsetof(gyre_area_head_t, headers) + (set() * GYRE_ENQUEUED_RANKS + sender) * sizeof(uint64_t);
    }

    GYRE_METHOD uint64_t slot(uint64_t area, unsigned sender) const
    {
        return area + (call.slots + (set() * call.ranks + sender) * call.slot_bytes);
    }

    /* Of a block of so many bytes, in this round. */
    GYRE_METHOD unsigned length(uint64_t bytes) const
    {
        return bytes <= at ? 0 : bytes - at < call.piece ? unsigned(bytes - at) : call.piece;
    }
};

GYRE_DEVICE bool has_given_up(uint64_t own_area)
{
    return gyre_load_flag(own_area + offsetof(gyre_area_head_t, given_up));
}

/* The host gives the order only when it is about to end the job, and no peer's kernel should be running then either. */
GYRE_DEVICE bool is_told_to_give_up(const gyre_enqueued_t &call)
{
    if (gyre_load_flag(call.notes + offsetof(gyre_notes_t, give_up)))
        for (unsigned rank = 0; rank < call.ranks; rank++)
            gyre_store_flag(call.areas[rank] + offsetof(gyre_area_head_t, given_up), 1);
    return has_given_up(call.area);
}

GYRE_DEVICE void store_signature(uint64_t address, const gyre_enqueued_t &call)
{
    gyre_store_flag(address, call.signature[0]);
    gyre_store_flag(address + sizeof(uint64_t), call.signature[1]);
}

/* Block 0 is in every call, so it alone takes notes. */
GYRE_OUTLINED uint64_t await_late_header(const gyre_enqueued_t &call, uint64_t address, uint32_t flag, unsigned peer)
{
    uint64_t note = call.notes + offsetof(gyre_notes_t, awaited) + peer * sizeof(uint64_t), header = 0;
    if (gyre_block_x() == 0) {
        store_signature(call.notes + offsetof(gyre_notes_t, signature), call);
        gyre_release_flag(note, flag);
    }
    for (unsigned polls = 0; (header = gyre_acquire_flag(address)) >> 32 != flag;)
        if (gives_up(polls) && (polls = 0, is_told_to_give_up(call)))
            break;
    if (gyre_block_x() == 0)
        gyre_store_flag(note, 0);
    return header >> 32 == flag ? header : 0;
}

/* The stream stays here until the host has said what is wrong. */
GYRE_OUTLINED void report_mismatch(const gyre_enqueued_t &call, unsigned peer)
{
    constexpr uint64_t FLAG = sizeof(uint64_t), SIGNATURES = offsetof(gyre_area_head_t, signatures);
    bool reports = gyre_block_x() == 0;
    for (unsigned rank = 0; reports && rank < call.ranks; rank++)
        store_signature(call.areas[rank] + SIGNATURES + 2 * FLAG * call.self, call);
    do {
        gyre_pause();
        if (!reports)
            continue;
        for (uint64_t at = 2 * FLAG * peer; at < 2 * FLAG * (peer + 1); at += FLAG)
            gyre_store_flag(call.notes + offsetof(gyre_notes_t, theirs) + at,
                            gyre_load_flag(call.area + SIGNATURES + at));
        store_signature(call.notes + offsetof(gyre_notes_t, signature), call);
        gyre_release_flag(call.notes + offsetof(gyre_notes_t, differs) + peer * FLAG, 1);
    } while (!is_told_to_give_up(call));
}

GYRE_DEVICE uint32_t check_of(const gyre_enqueued_t &call, uint64_t bytes)
{
    return (call.check + uint32_t(bytes) + uint32_t(bytes >> 31) * 0x9e3779b1U) << 1;
}

/* The last threads see to the headers, since the first have the most data. */
GYRE_DEVICE bool has_peer(const gyre_enqueued_t &call, unsigned thread, unsigned &peer)
{
    peer = GYRE_THREADS - 1 - thread;
    return peer < call.ranks && peer != call.self;
}

/* Of a step in which this rank sends or gets so many bytes of a copy, and which is the last. */
GYRE_DEVICE uint64_t header_for(const step_t &step, uint64_t bytes)
{
    return uint64_t{step.flag()} << 32 | check_of(step.call, step.call.mode == GYRE_ENQUEUED_COPY ? bytes : 0);
}

template <bool LL> GYRE_DEVICE void send_headers(const step_t &step, bool more)
{
    GYRE_EACH_THREAD (thread) {
        unsigned peer = 0;
        if (!has_peer(step.call, thread, peer))
            continue;
        uint64_t header = header_for(step, step.call.partner[peer].input_bytes) | more;
        if (LL)
            gyre_store_flag(step.header(step.call.areas[peer], step.call.self), header);
        else
            gyre_release_flag(step.header(step.call.areas[peer], step.call.self), header);
    }
}

/* Returns whether the peer has more. */
template <bool LL> GYRE_DEVICE bool await_header(const step_t &step, unsigned peer)
{
    uint64_t address = step.header(step.call.area, peer), header = 0;
    unsigned polls = 0;
    do
        header = LL ? gyre_load_flag(address) : gyre_acquire_flag(address);
    while (header >> 32 != step.flag() && !gives_up(polls));
    if (header >> 32 != step.flag())
        header = await_late_header(step.call, address, step.flag(), peer);
    if (header && (header & ~uint64_t{1}) != header_for(step, step.call.partner[peer].output_bytes))
        report_mismatch(step.call, peer);
    return header & 1;
}

/* Sets `more` in the threads whose peer has more. */
template <bool LL> GYRE_DEVICE void await_headers(const step_t &step, bool &more)
{
    GYRE_EACH_THREAD (thread) {
        unsigned peer = 0;
        if (has_peer(step.call, thread, peer))
            more |= await_header<LL>(step, peer);
    }
}

template <bool LL> GYRE_DEVICE void put(uint64_t slot, unsigned at, uint32_t flag, gyre_vector_t vector)
{
    if (LL)
        store_flagged(slot + flagged(at), flag, vector);
    else
        gyre_store_vector(slot + at, vector);
}

/* The first `count` of BATCH vectors, at `at` and then `step` further each, in slots that are `apart` from each other.
 * Their loads are in flight together. The one numbered `skipped` is left out. */
template <bool LL, unsigned BATCH>
GYRE_DEVICE void get(const step_t &turn, uint64_t slot, unsigned apart, unsigned at, unsigned step, unsigned count,
                     gyre_vector_t *vectors, unsigned skipped = BATCH)
{
    GYRE_UNROLL
    for (unsigned i = 0; !LL && i < BATCH; i++)
        if (i < count && i != skipped)
            vectors[i] = gyre_load_vector(slot + (i * apart + at + i * step));
    for (unsigned polls = 0; LL;) {
        uint32_t flag = turn.flag(), stale = 0;
        gyre_vector_t low[BATCH] = {}, high[BATCH] = {};
        GYRE_UNROLL
        for (unsigned i = 0; i < BATCH; i++) {
            uint64_t address = slot + (i * apart + uint32_t(flagged(at + i * step)));
            low[i] = high[i] = {{0, flag, 0, flag}};
            if (i < count && i != skipped) {
                low[i] = gyre_load_flags(address);
                high[i] = gyre_load_flags(address + GYRE_WARP_BYTES);
            }
        }
        GYRE_UNROLL
        for (unsigned i = 0; i < BATCH; i++) {
            stale |= is_stale(low[i], high[i], flag);
            vectors[i] = unflagged(low[i], high[i]);
        }
        if (!stale || (gives_up(polls) && (polls = 0, has_given_up(turn.call.area))))
            return;
    }
}

constexpr unsigned BATCH = 8;

/* For copies, each rank has its own share of a block's threads, so that no thread works out more than one address. */
struct share_t {
    unsigned rank, first, stride;

    GYRE_METHOD share_t(const gyre_enqueued_t &call, unsigned thread)
        : rank(thread >> call.thread_bits), first((thread - (rank << call.thread_bits)) * VECTOR),
          stride(VECTOR << call.thread_bits)
    {
        rank += rank >= call.unshared;
    }

    /* Of this thread's vectors from `at` to `end`. */
    GYRE_METHOD unsigned count(const gyre_enqueued_t &call, unsigned at, unsigned end) const
    {
        return (end - at + stride - 1) / VECTOR >> call.thread_bits;
    }
};

/* The bytes at the start of the program's memory that can be moved as whole vectors. */
GYRE_DEVICE unsigned whole_vectors(uint64_t address, unsigned length)
{
    return address % VECTOR ? 0 : length / VECTOR * VECTOR;
}

/* In a copy, a rank's own piece takes the same way as the others, unless it is in place. */
GYRE_DEVICE bool stays(const gyre_enqueued_t &call, unsigned rank)
{
    const gyre_partner_t &partner = call.partner[rank];
    return rank == call.self && call.mode == GYRE_ENQUEUED_COPY &&
           (partner.output == partner.input || partner.output_bytes == 0);
}

template <bool LL> GYRE_DEVICE void send_pieces(const step_t &step)
{
    const gyre_enqueued_t &call = step.call;
    GYRE_EACH_THREAD (thread) {
        share_t share(call, thread);
        if (share.rank >= call.ranks || stays(call, share.rank))
            continue;
        uint64_t input = call.partner[share.rank].input + step.at, slot = step.slot(call.areas[share.rank], call.self);
        unsigned length = step.length(call.partner[share.rank].input_bytes), whole = whole_vectors(input, length);
        GYRE_NO_UNROLL
        for (unsigned at = share.first; at < whole; at += BATCH * share.stride) {
            gyre_vector_t vectors[BATCH] = {};
            unsigned count = share.count(call, at, whole);
            GYRE_UNROLL
            for (unsigned i = 0; i < BATCH && i < count; i++)
                vectors[i] = gyre_load_vector(input + (at + i * share.stride));
            GYRE_UNROLL
            for (unsigned i = 0; i < BATCH && i < count; i++)
                put<LL>(slot, at + i * share.stride, step.flag(), vectors[i]);
        }
        GYRE_NO_UNROLL
        for (unsigned at = whole + share.first; at < length; at += share.stride)
            put<LL>(slot, at, step.flag(), load_part(input + at, int(length - at)));
    }
}

template <bool LL> GYRE_DEVICE void copy_pieces(const step_t &step)
{
    const gyre_enqueued_t &call = step.call;
    GYRE_EACH_THREAD (thread) {
        share_t share(call, thread);
        if (share.rank >= call.ranks || stays(call, share.rank))
            continue;
        uint64_t output = call.partner[share.rank].output + step.at, slot = step.slot(call.area, share.rank);
        unsigned length = step.length(call.partner[share.rank].output_bytes), whole = whole_vectors(output, length);
        gyre_vector_t vectors[BATCH] = {};
        GYRE_NO_UNROLL
        for (unsigned at = share.first; at < whole; at += BATCH * share.stride) {
            unsigned count = share.count(call, at, whole);
            get<LL, BATCH>(step, slot, 0, at, share.stride, count, vectors);
            GYRE_UNROLL
            for (unsigned i = 0; i < BATCH && i < count; i++)
                gyre_store_vector(output + (at + i * share.stride), vectors[i]);
        }
        GYRE_NO_UNROLL
        for (unsigned at = whole + share.first; at < length; at += share.stride) {
            get<LL, 1>(step, slot, 0, at, 0, 1, vectors);
            store_part(output + at, int(length - at), vectors[0]);
        }
    }
}

/* The sums that programs mostly ask for get a total with no branch for each source. */
template <typename Use> GYRE_DEVICE gyre_vector_t with_total(const gyre_enqueued_t &call, Use use)
{
    unsigned code = call.reduction.code;
    if (code == GYRE_REDUCTION(GYRE_TYPE_FLOAT, GYRE_REDOP_SUM))
        return use(plain_total<add_as<float>>{code});
    if (code == GYRE_REDUCTION(GYRE_TYPE_DOUBLE, GYRE_REDOP_SUM))
        return use(plain_total<add_as<double>>{code});
    return use(any_total(code, call.ranks));
}

/* In the order of the ranks, so that all get the same bits. */
template <bool LL, unsigned MOST>
GYRE_DEVICE gyre_vector_t reduce_vector(const step_t &step, unsigned at, gyre_vector_t own)
{
    const gyre_enqueued_t &call = step.call;
    gyre_vector_t vectors[MOST] = {};
    any_total total(call.reduction.code, call.ranks);
    GYRE_NO_UNROLL
    for (unsigned first = 0; first < call.ranks; first += MOST) {
        get<LL, MOST>(step, step.slot(call.area, first), LL ? unsigned{GYRE_ENQUEUED_LL_SLOT} : call.slot_bytes, at, 0,
                      call.ranks - first, vectors, call.self - first);
        GYRE_UNROLL
        for (unsigned i = 0; i < MOST && first + i < call.ranks; i++)
            total.take(first + i, first + i == call.self ? own : vectors[i]);
    }
    return total.result();
}

template <bool LL> GYRE_DEVICE void spread_vector(const step_t &step, unsigned at, gyre_vector_t sum)
{
    const gyre_enqueued_t &call = step.call;
    uint64_t slot = step.next().slot(0, call.self);
    GYRE_NO_UNROLL
    for (unsigned rank = 0; call.mode == GYRE_ENQUEUED_SPREAD && rank < call.ranks; rank++)
        if (rank != call.self)
            put<LL>(call.areas[rank] + slot, at, step.next().flag(), sum);
}

/* Whole vectors of the simple protocol, on at most MOST ranks. A thread has the loads of ROWS rows in flight. */
template <unsigned MOST, unsigned ROWS> GYRE_DEVICE void reduce_rows(const step_t &step, unsigned thread, unsigned end)
{
    const gyre_enqueued_t &call = step.call;
    uint64_t input = call.partner[call.self].input + step.at, output = call.partner[call.self].output + step.at;
    GYRE_NO_UNROLL
    for (unsigned at = thread * VECTOR; at < end; at += ROWS * ROW) {
        gyre_vector_t vectors[ROWS][MOST] = {};
        GYRE_UNROLL
        for (unsigned rank = 0; rank < MOST; rank++) {
            uint64_t source = (rank == call.self ? input : step.slot(call.area, rank)) + at;
            GYRE_UNROLL
            for (unsigned row = 0; row < ROWS; row++)
                if (rank < call.ranks && at + row * ROW < end)
                    vectors[row][rank] = gyre_load_vector(source + uint64_t{row} * ROW);
        }
        GYRE_UNROLL
        for (unsigned row = 0; row < ROWS && at + row * ROW < end; row++) {
            gyre_vector_t sum = with_total(call, [&](auto total) {
                total.start(vectors[row][0]);
                GYRE_UNROLL
                for (unsigned rank = 1; rank < MOST; rank++)
                    if (rank < call.ranks)
                        total.add(vectors[row][rank]);
                return total.result();
            });
            spread_vector<false>(step, at + row * ROW, sum);
            gyre_store_vector(output + (at + row * ROW), sum);
        }
    }
}

/* A rank's own piece goes through no slot. */
template <bool LL> GYRE_DEVICE void reduce_pieces(const step_t &step)
{
    const gyre_enqueued_t &call = step.call;
    uint64_t input = call.partner[call.self].input + step.at, output = call.partner[call.self].output + step.at;
    unsigned length = step.length(call.partner[call.self].input_bytes);
    unsigned whole = LL || call.ranks > BATCH ? 0 : whole_vectors(input | output, length);
    GYRE_EACH_THREAD (thread) {
        if (!LL && call.ranks <= BATCH / 2)
            reduce_rows<BATCH / 2, 4>(step, thread, whole);
        else if (!LL)
            reduce_rows<BATCH, 2>(step, thread, whole);
        GYRE_NO_UNROLL
        for (unsigned at = whole + thread * VECTOR; at < length; at += ROW) {
            gyre_vector_t own = load_some(input + at, int(length - at));
            gyre_vector_t sum = LL && call.ranks <= BATCH / 2 ? reduce_vector<LL, BATCH / 2>(step, at, own)
                                                              : reduce_vector<LL, BATCH>(step, at, own);
            spread_vector<LL>(step, at, sum);
            store_some(output + at, int(length - at), sum);
        }
    }
}

GYRE_OUTLINED void wipe_slots(uint64_t start, unsigned bytes)
{
    GYRE_EACH_THREAD (thread) {
        for (unsigned at = thread * VECTOR; at < bytes; at += ROW)
            gyre_store_vector(start + at, {});
        gyre_fence();
    }
}

/* Returns whether any rank has more. */
GYRE_DEVICE bool end_step(const step_t &step, bool more)
{
    more = gyre_block_any(more);
    if (step.number % STEPS_PER_WIPE >= STEPS_PER_WIPE - 2) {
        unsigned bytes = step.call.ranks * GYRE_ENQUEUED_LL_SLOT;
        wipe_slots(step.call.area + sizeof(gyre_area_head_t) + uint64_t{step.set()} * bytes, bytes);
        gyre_block_barrier();
    }
    return more;
}

template <bool LL> GYRE_DEVICE void run_enqueued(const gyre_enqueued_t &call)
{
    uint64_t counter = call.area + offsetof(gyre_area_head_t, steps) + gyre_block_x() * LINE;
    uint64_t stride = uint64_t{gyre_grid_x()} * call.piece;
    step_t step = {call, gyre_load<uint32_t>(counter), uint64_t{gyre_block_x()} * call.piece};
    bool spreads = false; /* the step is the second of its round */
    GYRE_NO_UNROLL
    for (bool more = true; more || spreads; step.number++) {
        more = step.at + stride < call.longest;
        if (LL)
            send_headers<LL>(step, more);
        if (!spreads)
            send_pieces<LL>(step);
        gyre_block_barrier(); /* also since the output may be the input */
        if (!LL)
            send_headers<LL>(step, more);
        await_headers<LL>(step, more);
        if (!LL)
            gyre_block_barrier();
        if (spreads || call.mode == GYRE_ENQUEUED_COPY)
            copy_pieces<LL>(step);
        else
            reduce_pieces<LL>(step);
        more = end_step(step, more);
        spreads = !spreads && call.mode == GYRE_ENQUEUED_SPREAD;
        step.at += spreads ? 0 : stride;
    }
    GYRE_EACH_THREAD (thread) {
        if (thread == 0)
            gyre_store(counter, step.number);
    }
}

} // namespace gyre
