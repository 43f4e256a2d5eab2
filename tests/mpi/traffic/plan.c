/* Draw the messages of a round, and then the order and the form of their calls. */
#include "tests/mpi/traffic/plan.h"

enum { TAGS = 3, TOKEN_BYTES = 61, SELF_EAGER_BYTES = 900, CHUNK_BYTES = 512 << 10, ROUND_BYTES = 3 << 20 };

static int draw_length(random_t *random)
{
    int dice = random_below(random, 100);
    if (dice < 20)
        return TOKEN_BYTES;
    if (dice < 35)
        return dice % 2 ? random_below(random, TOKEN_BYTES) : TOKEN_BYTES - 1 + dice % 4;
    if (dice < 38)
        return 0;
    if (dice < 98)
        return (1 + random_below(random, dice < 92 ? 300 : 6000)) << random_below(random, 5);
    return CHUNK_BYTES * (1 + random_below(random, 5)) + (random_below(random, 3) - 1) * 64;
}

/* If it is truncated: btl/self copies a long message whole. */
static bool overruns_in_open_mpi(const message_t *message)
{
    return message->ranks[SEND] == message->ranks[RECEIVE] && message->bytes > SELF_EAGER_BYTES &&
           message->ends[RECEIVE].kind < MEMORY_PLAIN;
}

static void draw_message(random_t *random, const plan_t *plan, message_t *message, int most, limits_t limits)
{
    int *ranks = message->ranks;
    do {
        ranks[SEND] = random_below(random, test_size);
        ranks[RECEIVE] = random_below(random, test_size);
    } while (plan->comm == COMM_INTER && ranks[SEND] % 2 == ranks[RECEIVE] % 2);
    if (message > plan->messages && random_one_in(random, 2))
        memcpy(ranks, message[-1].ranks, sizeof message->ranks);
    message->cancelled = message->drawn[SEND] = random_one_in(random, 20);
    message->tag = message->cancelled ? TAGS : random_below(random, TAGS);
    do
        message->bytes = draw_length(random);
    while (message->bytes > most || (limits.native && message->bytes < TOKEN_BYTES));
    message->ends[SEND] = end_draw(random, message->bytes, true, limits.native);

    /* Open MPI looks for a communicator's error handler after it has let go of the request. */
    bool may_fail = !limits.native && !limits.ofi && plan->comm != COMM_FREED;
    bool truncates = may_fail && message->bytes && random_one_in(random, 10);
    do {
        int spare = random_one_in(random, 2) ? 0 : random_below(random, random_one_in(random, 60) ? 600000 : 500);
        int below = message->bytes > TOKEN_BYTES && random_one_in(random, 2) ? TOKEN_BYTES : message->bytes;
        message->ends[RECEIVE] =
            end_draw(random, truncates ? random_below(random, below) : message->bytes + spare, false, limits.native);
    } while (truncates ? overruns_in_open_mpi(message) : message_is_truncated(message));
}

/* Would a receive with these wildcards match this message and no other? */
static bool is_next(const plan_t *plan, const message_t *message, bool any_source, bool any_tag)
{
    for (const message_t *other = plan->messages; other < plan->messages + plan->count; other++) {
        bool same_source = other->ranks[SEND] == message->ranks[SEND];
        if (!other->drawn[RECEIVE] && !other->cancelled && other->ranks[RECEIVE] == message->ranks[RECEIVE] &&
            (any_tag || other->tag == message->tag) && (same_source ? other < message : any_source))
            return false;
    }
    return !message->drawn[RECEIVE];
}

static void draw_receive(random_t *random, plan_t *plan, message_t *message, bool in_sendrecv)
{
    bool is_sent = message->drawn[SEND] && !message->cancelled;
    call_form_t *form = &message->forms[RECEIVE];
    message->any_tag = !message->cancelled && random_one_in(random, 2) && is_next(plan, message, false, true);
    message->any_source = random_one_in(random, 2) && is_next(plan, message, true, message->any_tag);
    message->drawn[RECEIVE] = true;
    *form = in_sendrecv ? CALL_BLOCKING : (call_form_t)random_below(random, is_sent ? CALLS : CALL_BLOCKING);
    if (*form == CALL_FREED && (message->cancelled || !message->bytes || message_is_truncated(message)))
        *form = CALL_NONBLOCKING;
    if (is_sent && !in_sendrecv)
        message->probe = (probe_t)random_below(random, *form == CALL_PERSISTENT ? PROBE_MATCHES : PROBES);
    bool is_pmls = message->ends[RECEIVE].kind < MEMORY_PLAIN || message->ends[RECEIVE].count == 0;
    if (message->probe >= PROBE_MATCHES && message_is_truncated(message) && is_pmls)
        *form = CALL_BLOCKING; /* pml/ucx gives the error of an MPI_Imrecv to another communicator's handler */
    plan->step_count += !in_sendrecv;
    plan->steps[plan->step_count - 1].messages[RECEIVE] = message;
}

static void draw_send(random_t *random, plan_t *plan, message_t *message, limits_t limits)
{
    bool is_posted = message->drawn[RECEIVE], to_self = message->ranks[SEND] == message->ranks[RECEIVE];
    message->drawn[SEND] = true;
    message->mode = (send_mode_t)random_below(random, is_posted ? MODES : MODE_READY);
    if (random_one_in(random, 4) || (limits.native && message->mode == MODE_BUFFERED))
        message->mode = MODE_STANDARD;
    bool is_token = message->bytes >= TOKEN_BYTES && message->ends[SEND].kind >= MEMORY_PLAIN;
    if (message->mode == MODE_SYNCHRONOUS && limits.ofi && !is_token && OMPI_MAJOR_VERSION < 5)
        message->mode = MODE_STANDARD;
    bool is_free = is_posted || message->mode == MODE_BUFFERED, is_standard = message->mode == MODE_STANDARD;
    bool may_block = is_free || (is_next(plan, message, false, false) && (!to_self || is_standard));
    message->forms[SEND] = (call_form_t)random_below(random, may_block ? CALLS : CALL_BLOCKING);
    plan->steps[plan->step_count++].messages[SEND] = message;
    if (message->forms[SEND] != CALL_BLOCKING)
        return;
    for (message_t *other = plan->messages; other < message && is_standard && !to_self; other++) {
        if (other->ranks[RECEIVE] == message->ranks[SEND] && !other->cancelled && is_next(plan, other, false, false)) {
            draw_receive(random, plan, other, true);
            break;
        }
    }
    if (!is_free)
        draw_receive(random, plan, message, to_self);
}

void plan_draw(plan_t *plan, random_t random, limits_t limits)
{
    *plan = (plan_t){.comm = (comm_kind_t)random_below(&random, COMMS)};
    plan->comm = plan->comm == COMM_INTER && test_size == 1 ? COMM_WORLD : plan->comm;
    plan->passes = 1 + random_one_in(&random, 3);
    plan->waiting = random_below(&random, 6);
    plan->count = 1 + random_below(&random, PLAN_MESSAGES);
    for (int i = 0, left = ROUND_BYTES; i < plan->count; left -= plan->messages[i++].bytes)
        draw_message(&random, plan, &plan->messages[i], left < 4096 ? 4096 : left, limits);
    for (;;) {
        message_t *unsent = NULL, *any = &plan->messages[random_below(&random, plan->count)];
        bool unreceived = false;
        for (message_t *message = plan->messages; message < plan->messages + plan->count; message++) {
            unsent = unsent || message->drawn[SEND] ? unsent : message;
            unreceived |= !message->drawn[RECEIVE];
            message->any_source &= !limits.ofi || message->probe != PROBE_NONE;
        }
        if (!unsent && !unreceived)
            return;
        if (unsent && random_one_in(&random, 2))
            draw_send(&random, plan, unsent, limits);
        else if (is_next(plan, any, false, false))
            draw_receive(&random, plan, any, false);
    }
}
