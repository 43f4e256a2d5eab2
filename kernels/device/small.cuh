/* An enqueued call that is one step of the LL protocol, with at most one vector of whole words for each thread. Its
 * peers may run the general kernel.
 *
 * What such a call costs is the instructions from one access to the next. So a thread has one rank, for which it works
 * out all addresses beforehand (0.1 us less than on the way, on an H200), and it polls that rank's header together with
 * its data.
 */
#pragma once

#include "kernels/device/enqueued.cuh"

namespace gyre
{

/* A thread's part in the call. Its addresses in areas are for the first set of slots. */
struct duty_t {
    uint64_t input, output, sent_at, arrives_at, header_sent_at, header_arrives_at;
    int sent, wanted; /* bytes, from this thread's vector on */
    uint32_t own_check, its_check;
    bool leads; /* it sends the header */
};

GYRE_DEVICE duty_t find_duty(const gyre_enqueued_t &call, unsigned thread)
{
    share_t share(call, thread);
    if (share.rank >= call.ranks)
        return {};
    const gyre_partner_t &partner = call.partner[share.rank];
    step_t first = {call, 0, 0};
    bool moves = !stays(call, share.rank);
    uint64_t wanted = call.mode == GYRE_ENQUEUED_COPY ? partner.output_bytes : call.partner[call.self].input_bytes;
    auto at = uint32_t(flagged(share.first));
    return {partner.input + share.first,
            partner.output + share.first,
            first.slot(call.areas[share.rank], call.self) + at,
            first.slot(call.area, share.rank) + at,
            first.header(call.areas[share.rank], call.self),
            first.header(call.area, share.rank),
            moves ? int(partner.input_bytes - share.first) : 0,
            moves ? int(wanted - share.first) : 0,
            uint32_t(header_for(first, partner.input_bytes)),
            uint32_t(header_for(first, partner.output_bytes)),
            share.first == 0 && share.rank != call.self};
}

/* The peer is late, or makes another call. */
GYRE_OUTLINED gyre_vector_t await_late_vector(const gyre_enqueued_t &call, uint32_t number, unsigned thread, bool leads,
                                              bool wants)
{
    step_t step = {call, number, 0};
    share_t share(call, thread);
    gyre_vector_t vector = {};
    if (leads)
        await_header<true>(step, share.rank);
    get<true, 1>(step, step.slot(call.area, share.rank), 0, share.first, 0, wants, &vector);
    return vector;
}

GYRE_DEVICE gyre_vector_t await_vector(const step_t &step, unsigned thread, const duty_t &duty, unsigned slots,
                                       unsigned headers)
{
    uint32_t flag = step.flag();
    uint64_t expected = uint64_t{flag} << 32 | duty.its_check, header = expected;
    gyre_vector_t low = {{0, flag, 0, flag}}, high = low;
    for (unsigned polls = 0;;) {
        if (duty.wanted > 0) {
            low = gyre_load_flags(duty.arrives_at + slots);
            high = gyre_load_flags(duty.arrives_at + slots + GYRE_WARP_BYTES);
        }
        if (duty.leads)
            header = gyre_load_flag(duty.header_arrives_at + headers);
        if (header == expected && !is_stale(low, high, flag))
            return unflagged(low, high);
        if (gives_up(polls))
            return await_late_vector(step.call, step.number, thread, duty.leads, duty.wanted > 0);
    }
}

GYRE_DEVICE gyre_vector_t reduce_arrived(const gyre_enqueued_t &call, const gyre_vector_t *vectors)
{
    return with_total(call, [&](auto total) {
        total.start(*vectors);
        GYRE_NO_UNROLL
        for (unsigned rank = 1; rank < call.ranks; rank++)
            total.add(vectors[rank << call.thread_bits]);
        return total.result();
    });
}

GYRE_DEVICE void run_small(const gyre_enqueued_t &call)
{
    constexpr access<uint32_t> WORDS = {0, VECTOR};
    GYRE_SHARED gyre_vector_t arrived[GYRE_THREADS];
    gyre_per_thread_t<duty_t> duties;
    GYRE_EACH_THREAD (thread) {
        duties[thread] = find_duty(call, thread);
    }
    uint64_t counter = call.area + offsetof(gyre_area_head_t, steps), result = call.partner[call.self].output;
    bool copies = call.mode == GYRE_ENQUEUED_COPY;

    step_t step = {call, gyre_load<uint32_t>(counter), 0};
    unsigned slots = step.number % 2 * call.ranks * GYRE_ENQUEUED_LL_SLOT;
    unsigned headers = step.number % 2 * GYRE_ENQUEUED_RANKS * sizeof(uint64_t);
    GYRE_EACH_THREAD (thread) {
        const duty_t &duty = duties[thread];
        gyre_vector_t vector = WORDS.load(duty.input, duty.sent);
        if (duty.sent > 0)
            store_flagged(duty.sent_at + slots, step.flag(), vector);
        if (duty.leads)
            gyre_store_flag(duty.header_sent_at + headers, uint64_t{step.flag()} << 32 | duty.own_check);
    }
    GYRE_EACH_THREAD (thread) {
        arrived[thread] = await_vector(step, thread, duties[thread], slots, headers);
    }
    end_step(step, false);
    GYRE_EACH_THREAD (thread) {
        const duty_t &duty = duties[thread];
        if (copies)
            WORDS.store(duty.output, duty.wanted, arrived[thread]);
        else if (thread >> call.thread_bits == 0 && duty.wanted > 0)
            WORDS.store(result + uint64_t{thread} * VECTOR, duty.wanted, reduce_arrived(call, arrived + thread));
        if (thread == GYRE_THREADS - 1)
            gyre_store(counter, step.number + 1);
    }
}

} // namespace gyre
