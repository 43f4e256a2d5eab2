/* The stream's part in enqueued messages. The proxy matches them, so only the kernel in the middle waits for a peer.
 *
 *     post      packs sends into free slots of their receivers' eager buffers, or else for the host; tells the proxy
 *     wait      until the proxy is done with some messages; notes where the received bytes are
 *     deliver   unpacks those, and gives the senders their slots back
 */
#pragma once

#include "kernels/device/pack.cuh"
#include "kernels/messages.h"

#include <stddef.h>

#define GYRE_IN_HEAD(launch, member, index)                                                                            \
    ((launch).head + offsetof(gyre_eager_head_t, member) + (index) * sizeof(uint64_t))

namespace gyre
{

/* False if the host, which is about to end the job, has said to give up. Each poll of its memory takes a microsecond.
 */
template <typename Poll> GYRE_DEVICE bool await_host(uint64_t give_up, Poll poll)
{
    constexpr unsigned POLLS_PER_LOOK = 64;
    for (unsigned polls = 1; !poll(); polls++, gyre_pause())
        if (polls % POLLS_PER_LOOK == 0 && gyre_load_flag(give_up))
            return false;
    return true;
}

/* A message may end within a grain. */
GYRE_DEVICE void convert(const gyre_convertor_t &convertor, uint64_t elements, uint64_t packed, uint64_t bytes)
{
    unsigned grain = convertor.grain;
    GYRE_NO_UNROLL
    for (uint64_t first = 0, end = bytes & ~uint64_t{grain - 1}; first < bytes; first = end, end = bytes, grain = 1)
        pack_piece(convertor, {elements, packed + first, first, end - first}, grain);
}

/* The first of so many free slots in a row. */
GYRE_DEVICE unsigned find_slots(uint64_t free, unsigned count)
{
    for (unsigned known = 1, more = 0; known < count; known += more)
        free &= free >> (more = known < count - known ? known : count - known);
    return free ? gyre_lowest_bit(free) : unsigned{GYRE_NO_SLOT};
}

/* What a block has read of the head before it packs, by send. */
struct ledger_t {
    uint64_t filled[GYRE_PACKS], free[GYRE_PACKS];
    uint64_t choice, posted, taken;
};

GYRE_DEVICE unsigned slot_in(uint64_t choice, unsigned send)
{
    return uint8_t(choice >> send * 8);
}

/* That the first `count` sends take at a receiver. */
GYRE_DEVICE uint64_t slots_taken(const gyre_packed_send_t *sends, unsigned count, uint64_t choice, unsigned receiver)
{
    uint64_t slots = 0;
    GYRE_NO_UNROLL
    for (unsigned i = 0; i < count; i++)
        if (sends[i].receiver == receiver && slot_in(choice, i) != GYRE_NO_SLOT)
            slots |= GYRE_SLOT_BITS(slot_in(choice, i), sends[i].slot_count);
    return slots;
}

/* Credits may come in meanwhile, so the first block to have looked chooses for all. */
GYRE_DEVICE void choose_slots(const gyre_posts_t &posts, const gyre_packed_send_t *sends, ledger_t &ledger)
{
    GYRE_EACH_THREAD (thread) {
        if (thread < posts.packs && sends[thread].slot_count) {
            ledger.filled[thread] = gyre_load<uint64_t>(GYRE_IN_HEAD(posts, filled, sends[thread].receiver));
            ledger.free[thread] =
                ledger.filled[thread] ^ gyre_acquire_flag(GYRE_IN_HEAD(posts, credits, sends[thread].receiver));
        } else if (thread == GYRE_THREADS - 1) {
            ledger.posted = gyre_load<uint64_t>(GYRE_IN_HEAD(posts, posted, 0));
            ledger.taken = gyre_load<uint64_t>(GYRE_IN_HEAD(posts, taken, 0));
        }
    }
    gyre_block_barrier();
    GYRE_EACH_THREAD (thread) {
        if (thread != 0)
            continue;
        uint64_t choice = 0;
        GYRE_NO_UNROLL
        for (unsigned i = 0; i < posts.packs; i++) {
            uint64_t free =
                sends[i].slot_count ? ledger.free[i] & ~slots_taken(sends, i, choice, sends[i].receiver) : 0;
            choice |= uint64_t{find_slots(free, sends[i].slot_count)} << i * 8;
        }
        bool shared = posts.has_slots && parts() * gyre_grid_y() > 1;
        ledger.choice = shared ? gyre_propose(GYRE_IN_HEAD(posts, choice, 0), choice) : choice;
    }
    gyre_block_barrier();
}

/* After a barrier. With `fences`, the last comes after what all blocks have written. */
GYRE_DEVICE bool is_last_block(uint64_t counter, bool fences)
{
    unsigned last = parts() * gyre_grid_y() - 1;
    bool is_last = false;
    GYRE_EACH_THREAD (thread) {
        if (thread == 0 && last > 0 && fences)
            gyre_fence();
        is_last |= thread == 0 && (last == 0 || gyre_count(counter, last) == last);
    }
    return gyre_block_any(is_last);
}

/* The proxy takes notices whatever else happens, and the host's memory is read only when they seem to be used up. */
GYRE_DEVICE void reserve_notices(const gyre_posts_t &posts, const ledger_t &ledger)
{
    uint64_t posted = ledger.posted + posts.count, taken = ledger.taken;
    if (posted - taken > GYRE_NOTICES)
        await_host(posts.give_up, [&] {
            taken = gyre_acquire_flag(posts.notices + offsetof(gyre_notices_t, taken));
            return posted - taken <= GYRE_NOTICES;
        });
    gyre_store(GYRE_IN_HEAD(posts, posted, 0), posted);
    gyre_store(GYRE_IN_HEAD(posts, taken, 0), taken);
    gyre_store(GYRE_IN_HEAD(posts, choice, 0), uint64_t{0});
}

GYRE_DEVICE void give_notices(const gyre_posts_t &posts, const gyre_packed_send_t *sends, const ledger_t &ledger)
{
    GYRE_EACH_THREAD (thread) {
        if (thread == GYRE_THREADS - 1)
            reserve_notices(posts, ledger);
        if (thread >= posts.packs)
            continue;
        const gyre_packed_send_t &send = sends[thread];
        gyre_store_flag(send.ticket + offsetof(gyre_ticket_t, slot), slot_in(ledger.choice, thread));
        if (send.slot_count)
            gyre_store(GYRE_IN_HEAD(posts, filled, send.receiver),
                       ledger.filled[thread] ^ slots_taken(sends, posts.packs, ledger.choice, send.receiver));
    }
    gyre_block_barrier();
    GYRE_EACH_THREAD (thread) {
        if (thread >= posts.count)
            continue;
        if (posts.publishes)
            gyre_fence();
        gyre_store_flag(posts.notices + (ledger.posted + thread) % GYRE_NOTICES * sizeof(uint64_t), posts.jobs[thread]);
    }
}

GYRE_DEVICE void run_posts(const gyre_posts_t &posts, const gyre_packed_send_t *sends)
{
    GYRE_SHARED ledger_t ledger;
    choose_slots(posts, sends, ledger);
    if (posts.packs) {
        const gyre_packed_send_t &send = sends[gyre_block_y()];
        unsigned slot = slot_in(ledger.choice, gyre_block_y());
        convert(send.convertor, send.elements,
                slot == GYRE_NO_SLOT ? send.packed : send.slots + uint64_t{slot - 1} * send.slot_bytes, send.bytes);
        gyre_block_barrier();
    }
    if (is_last_block(GYRE_IN_HEAD(posts, blocks, 0), true))
        give_notices(posts, sends, ledger);
}

GYRE_DEVICE void run_waits(const gyre_waits_t &waits)
{
    GYRE_EACH_THREAD (thread) {
        if (thread >= waits.count)
            continue;
        uint64_t ticket = waits.tickets[thread], from = ticket + offsetof(gyre_ticket_t, arrival);
        uint64_t to = GYRE_IN_HEAD(waits, arrivals, 0) + thread * sizeof(gyre_arrival_t);
        gyre_vector_t arrival[2] = {};
        if (await_host(waits.give_up, [&] { return gyre_acquire_flag(ticket + offsetof(gyre_ticket_t, done)); }) &&
            waits.receives >> thread & 1) {
            arrival[0] = gyre_load_flags(from);
            arrival[1] = gyre_load_flags(from + VECTOR);
        }
        gyre_store_vector(to, arrival[0]);
        gyre_store_vector(to + VECTOR, arrival[1]);
        gyre_store_flag(ticket + offsetof(gyre_ticket_t, done), 0);
    }
    gyre_block_barrier();
    GYRE_EACH_THREAD (thread) {
        if (thread == 0 && waits.serial)
            gyre_store_flag(waits.passed, waits.serial);
    }
}

/* It follows only loads whose values have been stored, and so needs no fence. */
GYRE_DEVICE void grant(const gyre_deliveries_t &deliveries, unsigned sender)
{
    uint64_t slots = 0, granted = gyre_load<uint64_t>(GYRE_IN_HEAD(deliveries, granted, sender));
    auto credits = gyre_load<uint64_t>(GYRE_IN_HEAD(deliveries, granted_at, sender));
    GYRE_UNROLL
    for (unsigned i = 0; i < GYRE_DELIVERIES; i++) {
        uint64_t arrival = deliveries.delivery[i < gyre_grid_y() ? i : 0].arrival;
        auto its_slots = gyre_load<uint64_t>(arrival + offsetof(gyre_arrival_t, slots));
        slots |= gyre_load<uint64_t>(arrival + offsetof(gyre_arrival_t, sender)) == sender ? its_slots : 0;
    }
    if (!slots)
        return;
    gyre_store(GYRE_IN_HEAD(deliveries, granted, sender), granted ^ slots);
    gyre_store_flag(credits, granted ^ slots);
}

GYRE_DEVICE void run_deliveries(const gyre_deliveries_t &deliveries)
{
    const gyre_delivery_t &delivery = deliveries.delivery[gyre_block_y()];
    auto source = gyre_load<uint64_t>(delivery.arrival + offsetof(gyre_arrival_t, source));
    auto bytes = gyre_load<uint64_t>(delivery.arrival + offsetof(gyre_arrival_t, bytes));
    convert(delivery.convertor, delivery.elements, source, source == delivery.elements ? 0 : bytes);
    gyre_block_barrier();
    bool is_last = is_last_block(GYRE_IN_HEAD(deliveries, blocks, 0), false);
    GYRE_EACH_THREAD (thread) {
        if (is_last && thread < GYRE_EAGER_RANKS)
            grant(deliveries, thread);
    }
}

} // namespace gyre
