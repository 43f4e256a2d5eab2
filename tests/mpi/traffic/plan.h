/* A round of random messages, as every rank draws it.
 *
 * Its steps are in one order for all ranks, and none blocks unless an earlier step or the next releases it. Receives
 * take wildcards only where MPI's order leaves them one message to match.
 */
#pragma once

#include "tests/mpi/traffic/end.h"

enum { PLAN_MESSAGES = 10 };

typedef enum { MODE_STANDARD, MODE_SYNCHRONOUS, MODE_BUFFERED, MODE_READY, MODES } send_mode_t;
typedef enum { CALL_NONBLOCKING, CALL_PERSISTENT, CALL_FREED, CALL_BLOCKING, CALLS } call_form_t;
typedef enum { PROBE_NONE, PROBE_WAITS, PROBE_POLLS, PROBE_MATCHES, PROBE_POLLS_AND_MATCHES, PROBES } probe_t;
typedef enum { COMM_WORLD, COMM_REVERSED, COMM_INTER, COMM_FREED, COMMS } comm_kind_t;
enum { SEND, RECEIVE };

typedef struct {
    int ranks[2]; /* in MPI_COMM_WORLD */
    int tag, bytes;
    send_mode_t mode;
    probe_t probe;
    bool any_source, any_tag;
    bool cancelled; /* it is never sent */
    end_t ends[2];
    call_form_t forms[2];
    bool drawn[2];
} message_t;

/* Both make a Sendrecv. */
typedef struct {
    message_t *messages[2];
} step_t;

typedef struct {
    comm_kind_t comm;
    int passes, waiting;
    int count, step_count;
    message_t messages[PLAN_MESSAGES];
    step_t steps[2 * PLAN_MESSAGES];
} plan_t;

typedef struct {
    bool native; /* only what can go from buffer to buffer */
    bool ofi;    /* keep clear of the faults that pml/cm over mtl/ofi has on host memory; see docs/testing.md */
} limits_t;

void plan_draw(plan_t *plan, random_t random, limits_t limits);

static inline bool message_is_truncated(const message_t *message)
{
    return !message->cancelled && end_bytes(&message->ends[RECEIVE]) < message->bytes;
}
