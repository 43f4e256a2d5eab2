/* What ranks tell each other: the tally that a vote reduces over all of them, and the board in shared memory through
 * which the ranks of a node see the details. */
#ifndef GYRE_COLL_BALLOT_H
#define GYRE_COLL_BALLOT_H

#include "btl/exports.h"
#include "coll/call.h"
#include "topo/machine.h"

#include <string.h>

enum { GYRE_NODE_RANKS = 64 };

/* Each is true of the tally if it is true of any rank. */
enum {
    GYRE_SAYS_DISAGREE = 1 << 0,
    GYRE_SAYS_DRIVER = 1 << 1,
    GYRE_SAYS_DEVICE = 1 << 2, /* device memory, in this call or an earlier one */
    GYRE_SAYS_MOVED = 1 << 3,  /* to another context since the line's last call */
    GYRE_SAYS_FRESH = 1 << 4,  /* memory that peers have yet to map */
    GYRE_SAYS_PACKED = 1 << 5, /* the input; the next bit for the output */
    GYRE_SAYS_HIDDEN = 1 << 7, /* likewise */
    GYRE_SAYS_UNREACHABLE = 1 << 9,
    GYRE_SAYS_UNSWITCHED = 1 << 10,
    GYRE_SAYS_CONTESTED = 1 << 11,
    GYRE_SAYS_UNFUSED = 1 << 12,
};

/* Folding is idempotent, so a rank may be counted twice. */
typedef struct {
    gyre_ask_t ask;
    uint32_t says;
    uint32_t reason;
    int32_t culprit; /* the lowest rank with that reason */
    float least[2];
    uint64_t most[2];
} gyre_tally_t;

static inline void gyre_tally_fold(gyre_tally_t *tally, const gyre_tally_t *other)
{
    tally->says |= other->says | (memcmp(&tally->ask, &other->ask, sizeof tally->ask) ? GYRE_SAYS_DISAGREE : 0);
    if (other->reason > tally->reason || (other->reason == tally->reason && other->culprit < tally->culprit)) {
        tally->reason = other->reason;
        tally->culprit = other->culprit;
    }
    for (int i = 0; i < 2; i++) {
        tally->least[i] = other->least[i] < tally->least[i] ? other->least[i] : tally->least[i];
        tally->most[i] = other->most[i] > tally->most[i] ? other->most[i] : tally->most[i];
    }
}

typedef enum { GYRE_VIEW_EMPTY, GYRE_VIEW_MAPPED, GYRE_VIEW_HIDDEN, GYRE_VIEW_PACKED } gyre_view_kind_t;

/* A rank's input or output, as its neighbours see it. */
typedef struct {
    gyre_export_t export;
    int64_t offset : 60; /* of block 0 in the export; of the lowest block, if they are listed */
    uint64_t kind : 2;
    uint64_t derived : 1; /* by the board's layout */
    uint64_t listed : 1;  /* in the board's table */
    int64_t stride;
    uint64_t bytes;
} gyre_view_t;

typedef struct {
    int64_t offset;
    uint64_t bytes;
} gyre_listed_block_t;

/* A layout with its runs, whose pointer to them is good only for its owner. */
typedef struct {
    gyre_layout_t layout;
    gyre_run_t runs[GYRE_PACK_RUNS];
} gyre_shared_layout_t;

typedef struct {
    gyre_gpu_id_t gpu;
    gyre_export_t control;
    uint64_t secret;
    uint16_t inbox;
    bool mps;
} gyre_introduction_t;

typedef struct {
    gyre_export_t scratch;
    uint64_t device_offset, host_offset;
} gyre_claimed_t;

typedef struct {
    gyre_tally_t tally;
    union {
        gyre_view_t views[2];
        gyre_introduction_t introduction;
        gyre_claimed_t claimed;
        uint64_t number;
        struct {
            uint64_t mapped, unproven;
        } probe;
    };
} gyre_ballot_t;

_Static_assert(sizeof(gyre_tally_t) == 56 && sizeof(gyre_ballot_t) == 120, "a round's number and tally fill one cache "
                                                                           "line, and the details a second");

/* One rank's part of a line. Only its owner writes it, but for the counters.
 *
 * Two ballots take turns, and change sides after each vote that is counted: a rank overwrites one only after all have
 * posted the next, and so have read it. The table and
 * the layouts are rewritten only after all have finished the call that used it. `ready` and `done` count chunks under
 * the number of the run. No rank starts a run before all have voted on it, and so have seen the end of the one before.
 */
typedef struct {
    gyre_piece_head_t piece;
    _Atomic bool abandoned; /* its owner timed out, and its last ballot no longer holds */
    struct {
        _Alignas(128) _Atomic uint64_t mark; /* its round, and whether it stands */
        gyre_ballot_t ballot;
    } posted[2];
    _Alignas(128) _Atomic uint64_t ready;
    _Atomic uint64_t done;
    _Atomic uint64_t failed;              /* the last run that did */
    _Alignas(128) _Atomic bool launching; /* its kernels may be writing to any rank's memory */
    _Alignas(128) _Atomic uint32_t counters[GYRE_MAX_DEPTH][GYRE_MAX_COUNTERS];
    gyre_shared_layout_t layouts[2];
    gyre_listed_block_t table[]; /* the input's blocks, then the output's */
} gyre_board_t;

#endif
