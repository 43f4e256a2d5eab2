/* What the kernels of enqueued messages are launched with, and the memory that they use. Shared by host and device. */
#pragma once

#include "kernels/parameters.h"

enum {
    GYRE_EAGER_RANKS = 64, /* of a node */
    GYRE_EAGER_SLOTS = 64, /* for each of them: the bits of a word */
    GYRE_NOTICES = 256,
    GYRE_POSTS = 16,
    GYRE_PACKS = 8, /* the bytes of a word */
    GYRE_WAITS = 32,
    GYRE_DELIVERIES = 8,
    GYRE_NO_SLOT = GYRE_EAGER_SLOTS + 1, /* slots are counted from 1 */
};

#define GYRE_SLOT_BITS(first, count) (UINT64_MAX >> (GYRE_EAGER_SLOTS - (count)) << ((first)-1))

/* Where a receive's packed bytes are, and the slots that its sender may fill again once they have been read. */
typedef struct {
    uint64_t source, bytes;
    uint64_t slots, sender;
} gyre_arrival_t;

/* Pinned host memory, one for each job. */
typedef struct {
    uint64_t done;          /* the proxy writes 1, and the stream 0 again */
    uint64_t slot;          /* the first that a send has filled; with GYRE_NO_SLOT, its bytes are in host memory */
    gyre_arrival_t arrival; /* from the proxy, before it is done */
} gyre_ticket_t;

/* Pinned host memory: the jobs that a stream has posted, in order. The proxy zeroes an entry, and then counts it. */
typedef struct {
    uint64_t job[GYRE_NOTICES];
    uint64_t taken;
} gyre_notices_t;

/* The start of a rank's eager buffer. A slot is free where its bits in `filled` and `credits` differ, so each word has
 * one writer, and at first none is free. */
typedef struct {
    uint64_t posted, taken;              /* notices; the second as last seen */
    uint64_t blocks;                     /* of a kernel, that have ended */
    uint64_t choice;                     /* of slots, that its blocks agree on: a byte for each send */
    gyre_arrival_t arrivals[GYRE_WAITS]; /* of the last wait */

    /* By receiver. It writes the second. */
    uint64_t filled[GYRE_EAGER_RANKS], credits[GYRE_EAGER_RANKS];

    /* By sender: its credits, their address, and a word that it writes once. */
    uint64_t granted[GYRE_EAGER_RANKS], granted_at[GYRE_EAGER_RANKS], proofs[GYRE_EAGER_RANKS];
} gyre_eager_head_t;

/* A send that the kernel packs, in one row of its grid. */
typedef struct {
    uint64_t ticket;
    uint64_t slots; /* this rank's at the receiver */
    uint32_t slot_bytes;
    uint16_t slot_count; /* that it takes; 0 if it goes through host memory in any case */
    uint16_t receiver;
    uint64_t elements, packed, bytes;
    gyre_convertor_t convertor;
} gyre_packed_send_t;

/* The starts of some messages. Here and below, no wait goes on once the word of host memory at `give_up` is set. */
typedef struct {
    gyre_finish_t finish; /* unused */
    uint64_t head, give_up, notices;
    uint16_t count, packs;
    uint16_t has_slots; /* any of the sends may take some */
    uint16_t publishes; /* the proxy will read what the stream has written */
    uint64_t jobs[GYRE_POSTS];
} gyre_posts_t;

typedef struct {
    gyre_posts_t posts;
    gyre_packed_send_t send[1];
} gyre_short_posts_t;

typedef struct {
    gyre_posts_t posts;
    gyre_packed_send_t send[GYRE_PACKS];
} gyre_long_posts_t;

/* The kernel writes `serial` to `passed` in the end, unless it is 0. */
typedef struct {
    gyre_finish_t finish; /* unused */
    uint64_t head, give_up, passed, serial;
    uint32_t count;
    uint32_t receives; /* a bit for each whose arrival is wanted */
    uint64_t tickets[GYRE_WAITS];
} gyre_waits_t;

typedef struct {
    uint64_t arrival, elements;
    gyre_convertor_t convertor;
} gyre_delivery_t;

typedef struct {
    gyre_finish_t finish; /* unused */
    uint64_t head;
    gyre_delivery_t delivery[GYRE_DELIVERIES]; /* one for each row of the grid */
} gyre_deliveries_t;
