/* Who kept the others waiting. Safe on any thread.
 *
 * Of the ranks that make the same calls, the one that waited least came last. Waits on different communicators cannot
 * be compared, so each set of ranks has an account of its own, which all communicators with those ranks share.
 */
#pragma once

#include "component/insight/event.h"

enum { GYRE_JOB_ACCOUNTS = 2048 };

typedef struct {
    uint64_t key;      /* a hash of the ranks */
    double total_ns;   /* that they waited */
    uint64_t least_ns; /* that one of them waited */
    int32_t last;      /* that one, as a world rank */
    int32_t counted;   /* ranks */
} gyre_account_t;

typedef struct {
    size_t count;
    gyre_account_t accounts[GYRE_JOB_ACCOUNTS];
} gyre_waits_t;

typedef struct {
    int rank;
    double seconds; /* that each of its partners waited longer than it, on average; 0 if nobody waited */
} gyre_straggler_t;

void gyre_waits_count(const gyre_event_t *event);

void gyre_waits_copy(gyre_waits_t *copy, int world_rank);

/* If there are too many accounts, those with the least waiting go. Not on two threads at once. */
void gyre_waits_merge(gyre_waits_t *waits, const gyre_waits_t *other);

gyre_straggler_t gyre_waits_straggler(const gyre_waits_t *waits);
