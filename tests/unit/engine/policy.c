/* Which calls vote, and that all ranks think so. */
#include "coll/policy.h"
#include "base/settings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

enum { RANKS = 4, SMALL = 100, LARGE = 64 << 10, THRESHOLD = 8 << 10 };

static gyre_oob_t oobs[RANKS];
static gyre_team_t teams[RANKS];
static gyre_policy_t policies[RANKS];
static unsigned seed = 1;

static void start(bool warm, bool spans_nodes)
{
    gyre_settings.check = false;
    gyre_settings.btl = GYRE_BTL_AUTO;
    gyre_settings.network_threshold = THRESHOLD;
    for (int rank = 0; rank < RANKS; rank++) {
        oobs[rank] = (gyre_oob_t){.rank = rank, .size = RANKS};
        teams[rank] = (gyre_team_t){.oob = &oobs[rank], .warm = warm, .spans_nodes = spans_nodes};
        policies[rank] = (gyre_policy_t){0};
    }
}

static gyre_reason_t decide_on(int rank, const gyre_call_t *call)
{
    gyre_reason_t reason = gyre_policy_abstention(call);
    return reason ? reason : gyre_policy_decide(&policies[rank], &teams[rank], call);
}

static gyre_reason_t decide(gyre_collective_t collective, gyre_form_t form, size_t bytes)
{
    gyre_call_t call = {.sig = {.collective = collective, .form = form, .bytes = bytes},
                        .opens = form == GYRE_PERSISTENT};
    return decide_on(0, &call);
}

static gyre_reason_t decide_tiny(gyre_collective_t collective, gyre_type_t type, gyre_redop_t op)
{
    gyre_call_t call = {
        .sig = {.collective = collective, .form = GYRE_NONBLOCKING, .bytes = GYRE_TINY_BYTES, .type = type, .op = op}};
    return decide_on(0, &call);
}

static void cold_calls_vote_ever_more_rarely(void **state)
{
    (void)state;
    const int due[] = {1, 2, 4, 8, 16, 32, 64, 128, 192, 256, 320};
    start(false, false);
    for (int count = 1, next = 0; next < (int)GYRE_LENGTH(due); count++) {
        assert_int_equal(decide(GYRE_ALLREDUCE, GYRE_BLOCKING, SMALL),
                         count == due[next] ? GYRE_REASON_NONE : GYRE_REASON_COLD);
        next += count == due[next];
        /* None of these counts. */
        assert_int_equal(decide(GYRE_ALLREDUCE, GYRE_BLOCKING, LARGE), GYRE_REASON_NONE);
        assert_int_equal(decide(GYRE_ALLREDUCE, GYRE_PERSISTENT, SMALL), GYRE_REASON_NONE);
        assert_int_equal(decide(GYRE_ALLREDUCE, GYRE_BLOCKING, 0), GYRE_REASON_EMPTY);
        assert_int_equal(decide_tiny(GYRE_ALLREDUCE, GYRE_TYPE_INT32, GYRE_REDOP_MAX), GYRE_REASON_TINY);
        assert_int_equal(decide(GYRE_ALLTOALL, GYRE_BLOCKING, LARGE / RANKS), GYRE_REASON_NONE);
        assert_int_equal(decide(GYRE_GATHER, GYRE_BLOCKING, LARGE - 1), GYRE_REASON_COLD);
    }
}

static void warm_calls_vote_unless_small_and_remote(void **state)
{
    (void)state;
    start(true, false);
    assert_int_equal(decide(GYRE_BCAST, GYRE_BLOCKING, 1), GYRE_REASON_NONE);
    assert_int_equal(decide_tiny(GYRE_ALLREDUCE, GYRE_TYPE_DOUBLE, GYRE_REDOP_MAX), GYRE_REASON_NONE);
    assert_int_equal(decide_tiny(GYRE_ALLREDUCE, GYRE_TYPE_INT32, GYRE_REDOP_SUM), GYRE_REASON_NONE);
    assert_int_equal(decide_tiny(GYRE_REDUCE, GYRE_TYPE_INT32, GYRE_REDOP_MIN), GYRE_REASON_TINY);
    assert_int_equal(decide_tiny(GYRE_BCAST, GYRE_TYPE_NONE, GYRE_REDOP_NONE), GYRE_REASON_TINY);
    start(true, true);
    assert_int_equal(decide(GYRE_BCAST, GYRE_BLOCKING, THRESHOLD - 1), GYRE_REASON_SMALL_REMOTE);
    assert_int_equal(decide(GYRE_BCAST, GYRE_BLOCKING, THRESHOLD), GYRE_REASON_NONE);
    assert_int_equal(decide(GYRE_ALLTOALLV, GYRE_BLOCKING, 0), GYRE_REASON_NONE);
    gyre_settings.check = true;
    assert_int_equal(decide(GYRE_BCAST, GYRE_BLOCKING, 1), GYRE_REASON_NONE);
    policies[0].never = GYRE_REASON_STRANGER;
    assert_int_equal(decide(GYRE_BCAST, GYRE_BLOCKING, LARGE), GYRE_REASON_STRANGER);
}

static gyre_manner_t manner(int rank, gyre_collective_t collective, size_t bytes, gyre_reason_t obstacle)
{
    gyre_call_t call = {.sig = {.collective = collective, .bytes = bytes}, .obstacle = obstacle};
    return gyre_policy_manner(&teams[rank], &call);
}

static void the_senders_of_small_rooted_calls_are_impatient(void **state)
{
    (void)state;
    start(true, false);
    assert_int_equal(manner(0, GYRE_BCAST, SMALL, GYRE_REASON_NONE), GYRE_VOTE_IMPATIENTLY);
    assert_int_equal(manner(1, GYRE_BCAST, SMALL, GYRE_REASON_NONE), GYRE_VOTE_REVOCABLY);
    assert_int_equal(manner(0, GYRE_REDUCE, SMALL, GYRE_REASON_NONE), GYRE_VOTE_REVOCABLY);
    assert_int_equal(manner(1, GYRE_REDUCE, SMALL, GYRE_REASON_NONE), GYRE_VOTE_IMPATIENTLY);
    assert_int_equal(manner(1, GYRE_REDUCE, SMALL, GYRE_REASON_RANGE), GYRE_VOTE_REVOCABLY);
    assert_int_equal(manner(0, GYRE_BCAST, LARGE, GYRE_REASON_NONE), GYRE_VOTE_FIRMLY);
    assert_int_equal(manner(0, GYRE_ALLREDUCE, SMALL, GYRE_REASON_NONE), GYRE_VOTE_FIRMLY);
    start(true, true);
    assert_int_equal(manner(0, GYRE_BCAST, SMALL, GYRE_REASON_NONE), GYRE_VOTE_FIRMLY);
    assert_int_equal(manner(1, GYRE_GATHERV, 0, GYRE_REASON_NONE), GYRE_VOTE_IF_ALL_LARGE);
}

static int draw(int below)
{
    return rand_r(&seed) % below;
}

static size_t draw_bytes(void)
{
    return ((size_t)1 << draw(20)) - draw(2);
}

static gyre_signature_t draw_signature(void)
{
    gyre_signature_t sig = {.collective = draw(GYRE_REDUCE_LOCAL), .form = draw(3), .root = draw(RANKS)};
    const gyre_traits_t *traits = &gyre_traits[sig.collective];
    bool unknown = traits->varies && (traits->rooted || traits->many_inputs == traits->many_outputs);
    sig.bytes = unknown || sig.collective == GYRE_BARRIER ? 0 : draw_bytes();
    return sig;
}

/* One rank's verdict, with its own memory, counts and troubles: -1 for no vote, or what kind of vote it is. */
static int verdict(int rank, gyre_signature_t sig)
{
    gyre_call_t call = {.sig = sig, .opens = sig.form == GYRE_PERSISTENT, .in_place = draw(2)};
    call.obstacle = draw(4) ? GYRE_REASON_NONE : (gyre_reason_t)draw(GYRE_REASON_COUNT);
    for (int slot = 0; slot < 2; slot++) {
        size_t bytes = gyre_traits[sig.collective].varies ? draw_bytes() : sig.bytes;
        call.buffer[slot] = (gyre_buffer_t){
            .count = RANKS, .first.bytes = bytes, .bytes = RANKS * bytes, .longest = bytes, .memory.kind = draw(3)};
    }
    /* Host memory may take the shortcut. */
    if (!gyre_call_on_device(&call) && sig.form == GYRE_BLOCKING && !gyre_traits[sig.collective].varies &&
        !gyre_policy_abstention(&call) && gyre_policy_passes(&policies[rank], &teams[rank], sig.collective, sig.bytes))
        return -1;
    if (decide_on(rank, &call))
        return -1;
    gyre_manner_t how = teams[rank].warm ? gyre_policy_manner(&teams[rank], &call) : GYRE_VOTE_FIRMLY;
    return how == GYRE_VOTE_IMPATIENTLY ? GYRE_VOTE_REVOCABLY : (int)how;
}

static void ranks_decide_alike(void **state)
{
    (void)state;
    enum { RUNS = 40, CALLS = 3000 };
    int seen[GYRE_VOTE_IF_ALL_LARGE + 2] = {0};
    for (int run = 0; run < RUNS; run++) {
        start(false, run % 2);
        gyre_settings.check = run % 7 == 0;
        for (int call = 0, warm_from = draw(CALLS); call < CALLS; call++) {
            gyre_signature_t sig = draw_signature();
            for (int rank = 0; rank < RANKS; rank++)
                teams[rank].warm = call >= warm_from;
            int first = verdict(0, sig);
            seen[first + 1]++;
            for (int rank = 1; rank < RANKS; rank++)
                if (verdict(rank, sig) != first)
                    fail_msg("rank %d differs in call %d of run %d, %s of %zu bytes", rank, call, run,
                             gyre_traits[sig.collective].name, (size_t)sig.bytes);
        }
    }
    assert_true(seen[0] && seen[1 + GYRE_VOTE_FIRMLY] && seen[1 + GYRE_VOTE_REVOCABLY] &&
                seen[1 + GYRE_VOTE_IF_ALL_LARGE]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cold_calls_vote_ever_more_rarely),
        cmocka_unit_test(warm_calls_vote_unless_small_and_remote),
        cmocka_unit_test(the_senders_of_small_rooted_calls_are_impatient),
        cmocka_unit_test(ranks_decide_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
