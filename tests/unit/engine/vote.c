/* Votes among ranks in one process, which take turns in a seeded order and talk over a fake OOB. */
#include "coll/agree/vote.h"
#include "base/settings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST_RANKS = 9, MOST_MESSAGES = 512, MOST_TURNS = 100000, ROUNDS = 12, COLD = 0 };

/* A send or a receive. A send's data is read only when it is matched. */
struct gyre_oob_request {
    int from, to;
    const void *source;
    void *target;
    size_t bytes;
    bool matched;
};

typedef struct {
    gyre_oob_t oob;
    gyre_team_t team;
    gyre_vote_t vote;
} rank_t;

static gyre_oob_request_t requests[2 * MOST_MESSAGES];
static int request_count;
static rank_t ranks[MOST_RANKS];
static gyre_sync_t *syncs[MOST_RANKS];
static const int32_t numbers[MOST_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
static unsigned seed = 1;

static gyre_status_t post(gyre_oob_request_t new, gyre_oob_request_t **request)
{
    assert_in_range(request_count, 0, GYRE_LENGTH(requests) - 1);
    for (gyre_oob_request_t *old = requests; old < requests + request_count && !new.matched; old++)
        if (!old->matched && old->from == new.from && old->to == new.to && !old->source != !new.source) {
            assert_int_equal(old->bytes, new.bytes);
            const gyre_oob_request_t *sent = new.source ? &new : old, *received = new.source ? old : &new;
            memcpy(received->target, sent->source, new.bytes);
            old->matched = new.matched = true;
        }
    *request = &requests[request_count++];
    **request = new;
    return GYRE_OK;
}

static gyre_status_t send_to(gyre_oob_t *oob, int peer, int tag, const void *data, size_t bytes,
                             gyre_oob_request_t **request)
{
    (void)tag;
    return post((gyre_oob_request_t){.from = oob->rank, .to = peer, .source = data, .bytes = bytes}, request);
}

static gyre_status_t receive_from(gyre_oob_t *oob, int peer, int tag, void *data, size_t bytes,
                                  gyre_oob_request_t **request)
{
    (void)tag;
    return post((gyre_oob_request_t){.from = peer, .to = oob->rank, .target = data, .bytes = bytes}, request);
}

static gyre_status_t test_request(gyre_oob_request_t **request)
{
    if (*request && !(*request)->matched)
        return GYRE_PENDING;
    *request = NULL;
    return GYRE_OK;
}

static const char *name_of(gyre_oob_t *oob)
{
    (void)oob;
    return "the test's communicator";
}

static void make_team(int size, int per_node)
{
    request_count = 0;
    gyre_settings.eager_wait = 0;
    for (int i = 0; i < size; i++) {
        rank_t *rank = &ranks[i];
        int first = per_node ? i / per_node * per_node : i;
        free(syncs[i]);
        syncs[i] = aligned_alloc(_Alignof(gyre_sync_t), sizeof(gyre_sync_t));
        memset(syncs[i], 0, sizeof(gyre_sync_t));
        rank->oob = (gyre_oob_t){
            .rank = i, .size = size, .send = send_to, .receive = receive_from, .test = test_request, .name = name_of};
        rank->team = (gyre_team_t){.oob = &rank->oob,
                                   .warm = per_node != COLD,
                                   .spans_nodes = per_node < size,
                                   .local = i - first,
                                   .local_size = (int)gyre_min(per_node, size - first),
                                   .local_ranks = numbers + first};
        rank->vote = (gyre_vote_t){.team = &rank->team, .syncs = syncs + first, .exchange.oob = &rank->oob};
    }
}

static gyre_status_t look(int rank)
{
    return gyre_vote_test(&ranks[rank].vote, true);
}

/* In each round another rank has the extremes. Every third has a dissenter, and every other has reasons. */
static void open_firmly(int rank, int size, int round)
{
    gyre_vote_t *vote = &ranks[rank].vote;
    int place = (rank + round) % size;
    vote->sig.bytes = round % 3 == 0 && place == 1;
    gyre_reason_t reason = rank >= size / 2 ? GYRE_REASON_NO_MEMORY : GYRE_REASON_HOST_MEMORY;
    gyre_result_t *own = &gyre_vote_prepare(vote, round % 2 ? reason : GYRE_REASON_NONE)->result;
    own->block_bytes = own->epoch = own->table_bytes = own->fused_blocks = 100 * round + place;
    own->port_rate = own->net_rate = (float)own->fused_blocks;
    own->says = place == 0 && round % 4 == 0 ? GYRE_SAYS_FRESH : 0;
    gyre_vote_open(vote);
}

static void expect_result(const gyre_vote_t *vote, int size, int round)
{
    const gyre_result_t *result = &vote->result;
    uint64_t least = 100 * (uint64_t)round, most = least + size - 1;
    assert_int_equal(result->says,
                     (round % 3 == 0 && size > 1 ? GYRE_SAYS_DISAGREE : 0) | (round % 4 == 0 ? GYRE_SAYS_FRESH : 0));
    assert_int_equal(result->reason, round % 2 ? GYRE_REASON_NO_MEMORY : GYRE_REASON_NONE);
    assert_int_equal(result->culprit, round % 2 ? size / 2 : 0);
    assert_true(result->block_bytes == most && result->epoch == most && result->table_bytes == most);
    assert_true(result->fused_blocks == least && result->port_rate == (float)least && result->net_rate == (float)least);
}

/* A rank goes on to the next vote as soon as it can, while others still count. */
static void vote_firmly(int size, int per_node)
{
    int rounds[MOST_RANKS] = {0};
    make_team(size, per_node);
    for (int left = size * ROUNDS, turn = 0; left > 0; turn++) {
        assert_in_range(turn, 0, MOST_TURNS);
        int rank = rand_r(&seed) % size;
        if (rounds[rank] == ROUNDS)
            continue;
        if (!gyre_vote_is_open(&ranks[rank].vote))
            open_firmly(rank, size, rounds[rank]);
        if (look(rank) == GYRE_OK) {
            expect_result(&ranks[rank].vote, size, rounds[rank]++);
            left--;
        }
    }
    assert_int_equal(request_count > 0, size > 1 && per_node < size);
    for (int i = 0; i < request_count; i++)
        assert_true(requests[i].matched);
}

static void firm_votes_give_all_ranks_one_result(void **state)
{
    (void)state;
    for (int size = 1; size <= MOST_RANKS; size++)
        for (int per_node = COLD; per_node <= size; per_node++)
            vote_firmly(size, per_node);
}

static void open_revocably(int rank, bool leaves)
{
    gyre_vote_prepare(&ranks[rank].vote, GYRE_REASON_NONE);
    gyre_vote_open_revocable(&ranks[rank].vote, leaves);
}

static void expect_left(int rank, gyre_reason_t reason, int culprit)
{
    assert_int_equal(look(rank), GYRE_FALLBACK);
    assert_int_equal(ranks[rank].vote.result.reason, reason);
    assert_int_equal(ranks[rank].vote.result.culprit, culprit);
}

static void only_an_impatient_rank_inside_mpi_leaves(void **state)
{
    (void)state;
    make_team(3, 3);
    open_revocably(0, false);
    open_revocably(1, true);
    assert_int_equal(look(0), GYRE_PENDING);
    assert_int_equal(gyre_vote_test(&ranks[1].vote, false), GYRE_PENDING);
    expect_left(1, GYRE_REASON_LATE, 2);
    open_revocably(2, false);
    expect_left(2, GYRE_REASON_LATE, 1);
    expect_left(0, GYRE_REASON_LATE, 1);
}

static void a_rank_that_declines_says_why(void **state)
{
    (void)state;
    make_team(2, 2);
    open_revocably(0, false);
    assert_int_equal(gyre_vote_decline(&ranks[1].vote, GYRE_REASON_HOST_MEMORY), GYRE_FALLBACK);
    expect_left(0, GYRE_REASON_HOST_MEMORY, 1);
}

/* Ranks that leave may get many rounds ahead. */
static void revocable_votes_stand_for_all_or_none(void **state)
{
    (void)state;
    enum { SIZE = 3, MANY = 3000 };
    int rounds[SIZE] = {0}, stood[MANY] = {0}, total = 0;
    make_team(SIZE, SIZE);
    for (int left = SIZE * MANY, turn = 0; left > 0; turn++) {
        assert_in_range(turn, 0, MOST_TURNS);
        int rank = rand_r(&seed) % SIZE, round = rounds[rank];
        gyre_vote_t *vote = &ranks[rank].vote;
        if (round == MANY)
            continue;
        if (!gyre_vote_is_open(vote)) {
            gyre_vote_prepare(vote, GYRE_REASON_NONE)->result.epoch = round * SIZE + rank;
            gyre_vote_open_revocable(vote, rank == 0 && round % 8 < 5);
        } else if (look(rank) != GYRE_PENDING) {
            stood[round] += !vote->result.reason;
            assert_true(vote->result.reason || vote->result.epoch == (uint64_t)round * SIZE + SIZE - 1);
            rounds[rank]++;
            left--;
        }
    }
    for (int round = 0; round < MANY; round++) {
        assert_true(stood[round] == SIZE || (stood[round] == 0 && round % 8 < 5));
        total += stood[round] == SIZE;
    }
    assert_in_range(total, MANY / 2, MANY - 1);
}

static void an_abandoned_contribution_fails_the_vote(void **state)
{
    (void)state;
    make_team(2, 2);
    open_firmly(0, 2, 0);
    open_firmly(1, 2, 0);
    syncs[1]->abandoned = true;
    assert_int_equal(look(0), GYRE_ERR_PEER);
}

static void gathering_and_transposing_reach_every_rank(void **state)
{
    (void)state;
    for (int size = 1; size <= MOST_RANKS; size++) {
        uint64_t items[MOST_RANKS][MOST_RANKS] = {0}, from[MOST_RANKS][MOST_RANKS] = {0};
        int done[MOST_RANKS] = {0};
        make_team(size, COLD);
        for (int turn = 0; turn < MOST_TURNS / 10; turn++) {
            int rank = rand_r(&seed) % size;
            gyre_exchange_t *exchange = &ranks[rank].vote.exchange;
            items[rank][0] = 100 + rank;
            if (done[rank] == 0)
                done[rank] += gyre_exchange_gather(exchange, items[rank], sizeof **items) == GYRE_OK;
            else if (done[rank] == 1)
                done[rank] += gyre_exchange_transpose(exchange, items[rank], from[rank]) == GYRE_OK;
        }
        for (int rank = 0; rank < size; rank++)
            for (int peer = 0; peer < size; peer++) {
                assert_int_equal(items[rank][gyre_exchange_index(&ranks[rank].oob, peer)], 100 + peer);
                assert_int_equal(from[rank][peer], items[peer][rank]);
            }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(firm_votes_give_all_ranks_one_result),
        cmocka_unit_test(only_an_impatient_rank_inside_mpi_leaves),
        cmocka_unit_test(a_rank_that_declines_says_why),
        cmocka_unit_test(revocable_votes_stand_for_all_or_none),
        cmocka_unit_test(an_abandoned_contribution_fails_the_vote),
        cmocka_unit_test(gathering_and_transposing_reach_every_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
