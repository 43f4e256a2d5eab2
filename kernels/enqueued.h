/* What the kernels of enqueued calls are launched with, and the memory that they use. Shared by host and device. */
#pragma once

#include "kernels/parameters.h"

enum {
    GYRE_ENQUEUED_RANKS = 16,
    GYRE_ENQUEUED_BLOCKS = 64,
    GYRE_ENQUEUED_ROW = GYRE_THREADS * GYRE_VECTOR_BYTES,
    GYRE_ENQUEUED_LL_PIECE = 2 * GYRE_ENQUEUED_ROW,
    GYRE_ENQUEUED_LL_SLOT = 2 * GYRE_ENQUEUED_LL_PIECE,
};

/* The start of a rank's area, which its peers map and only ever write. The slots of the LL protocol follow, and then
 * those of the simple one, each by block, parity of the step, and sender. */
typedef struct {
    uint64_t given_up[16];
    uint64_t proofs[GYRE_ENQUEUED_RANKS];
    uint64_t signatures[GYRE_ENQUEUED_RANKS][2]; /* of ranks that have seen a mismatch */
    uint64_t steps[GYRE_ENQUEUED_BLOCKS][16];    /* that each block has taken, in a line of its own */
    uint64_t headers[GYRE_ENQUEUED_BLOCKS][2][GYRE_ENQUEUED_RANKS];
} gyre_area_head_t;

/* Pinned host memory, which only kernels that have waited long touch. */
typedef struct {
    uint64_t give_up;                        /* the host's order */
    uint64_t awaited[GYRE_ENQUEUED_RANKS];   /* the step that a rank is late for, or 0 */
    uint64_t differs[GYRE_ENQUEUED_RANKS];   /* that rank makes another call, */
    uint64_t theirs[GYRE_ENQUEUED_RANKS][2]; /* which is this one, if it has said so */
    uint64_t signature[2];
} gyre_notes_t;

/* What a rank sends to one rank, and gets from it. */
typedef struct {
    uint64_t input, input_bytes;
    uint64_t output, output_bytes;
} gyre_partner_t;

enum {
    GYRE_ENQUEUED_COPY,   /* what a rank sends goes to its output */
    GYRE_ENQUEUED_REDUCE, /* what all send is combined into the rank's own output */
    GYRE_ENQUEUED_SPREAD, /* and the result is then copied to all */
};

typedef struct {
    gyre_finish_t finish; /* unused */
    uint64_t area;        /* this rank's */
    uint64_t longest;     /* of the inputs and outputs */
    uint32_t check;       /* the same for the same signature */
    uint32_t piece;       /* of each input, that a block takes in a round */
    uint32_t slots;       /* where this protocol's start in an area */
    uint32_t slot_bytes;  /* of this protocol */
    gyre_reduction_t reduction;
    uint8_t ranks, self, mode;
    uint8_t thread_bits; /* each rank has 2 to this power of a block's threads, */
    uint8_t unshared;    /* but for this one, if it is a rank */
    uint64_t areas[GYRE_ENQUEUED_RANKS];
    gyre_partner_t partner[GYRE_ENQUEUED_RANKS];
    uint64_t notes;
    uint64_t signature[2];
} gyre_enqueued_t;
