/* What the planner promises the engine. */
#include "base/numbers.h"
#include "tests/checker/checker.h"
#include "tests/mpi/support/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static bool has_schedule(int collective)
{
    return collective != GYRE_BARRIER && !gyre_traits[collective].neighbours;
}

static gyre_plan_t choose(const cluster_t *cluster, const gyre_question_t *question)
{
    gyre_plan_t plan;
    assert_int_equal(gyre_plan_choose(&cluster->shape, question, &plan), GYRE_OK);
    return plan;
}

static void nodes_are_numbered_by_their_lowest_ranks(void **state)
{
    (void)state;
    const uint64_t keys[] = {UINT64_MAX, 7, UINT64_MAX, 0, 7, 7};
    const int32_t node_of[] = {0, 1, 0, 2, 1, 1}, local_of[] = {0, 0, 1, 0, 1, 2};
    const int32_t first[] = {0, 2, 5, 6}, ranks[] = {0, 2, 1, 4, 5, 3};
    gyre_shape_t shape;
    assert_int_equal(gyre_shape_init(&shape, GYRE_LENGTH(keys), keys), GYRE_OK);
    assert_memory_equal(shape.node_of, node_of, sizeof node_of);
    assert_memory_equal(shape.local_of, local_of, sizeof local_of);
    assert_memory_equal(shape.first, first, sizeof first);
    assert_memory_equal(shape.ranks, ranks, sizeof ranks);
    assert_true(shape.node_count == 3 && shape.fewest == 1 && shape.most == 3 && shape.runs == 5);
    gyre_shape_free(&shape);
}

static void assert_one_launch(const cluster_t *cluster, gyre_collective_t collective, size_t bytes)
{
    gyre_question_t question = cluster_question(collective, bytes);
    question.may_fuse = true;
    gyre_plan_t plan = choose(cluster, &question);
    assert_true(plan.recipe.algorithm == GYRE_ALGORITHM_DIRECT && !plan.fused && plan.chunk >= bytes);
    assert_true(plan.bytes[GYRE_SLOT_SCRATCH] == 0 && plan.bytes[GYRE_SLOT_HOST] == 0);
    assert_true(plan.recipe.pushes || gyre_shape_members(&cluster->shape) > 1);
    world_t world;
    assert_true(world_build(&world, cluster, &plan) && world_link(&world));
    for (const lane_t *lane = world.lanes; lane < world.lanes + world.lane_count; lane++)
        assert_true(lane->steps[0].kind == GYRE_STEP_MOVE && stage_end(lane, 0) == lane->count &&
                    world.schedules[lane->rank].lane_count == 1);
    if (collective == GYRE_ALLREDUCE)
        assert_int_equal(world.step_count, gyre_shape_members(&cluster->shape));
    world_free(&world);
}

static void mapped_buffers_on_one_gpu_take_one_launch(void **state)
{
    (void)state;
    for (int i = 0; i < 2 * 8; i++) {
        cluster_t *cluster = cluster_make((layout_t){.size = 1 + i / 2, .gpus = 1, .share_launch = i % 2});
        for (int collective = 0; collective < GYRE_COLLECTIVES; collective++)
            for (size_t bytes = 1; has_schedule(collective) && bytes <= 8 * GYRE_GIB; bytes *= 64)
                assert_one_launch(cluster, (gyre_collective_t)collective, bytes);
        cluster_free(cluster);
    }
}

static void a_forced_ring_is_fused_and_polls_only_small_messages(void **state)
{
    (void)state;
    cluster_t *cluster = cluster_make((layout_t){.size = 4, .gpus = 1});
    for (size_t bytes = 4; bytes <= GYRE_GIB; bytes *= 4) {
        gyre_question_t question = cluster_question(GYRE_ALLREDUCE, bytes);
        question.algorithm = GYRE_ALGORITHM_RING;
        assert_false(choose(cluster, &question).fused);
        question.may_fuse = true;
        gyre_plan_t plan = choose(cluster, &question);
        assert_true(plan.recipe.algorithm == GYRE_ALGORITHM_RING && plan.fused);
        assert_int_equal(plan.flags_in_data, bytes <= 256 * GYRE_KIB);
        assert_true(plan.chunk >= bytes || bytes > GYRE_MIB);
    }
    cluster_free(cluster);
}

static void impossible_calls_are_refused(void **state)
{
    (void)state;
    cluster_t *cluster = cluster_make((layout_t){.size = 4, .reach = REACH_NONE});
    gyre_question_t questions[] = {cluster_question(GYRE_BARRIER, 1), cluster_question(GYRE_NEIGHBOR_ALLTOALL, 1),
                                   cluster_question(GYRE_BCAST, 1), cluster_question(GYRE_ALLREDUCE, 1)};
    questions[2].root = 4;
    questions[3].host_budget = 1;
    gyre_plan_t plan;
    for (size_t i = 0; i < GYRE_LENGTH(questions); i++)
        assert_int_equal(gyre_plan_choose(&cluster->shape, &questions[i], &plan), GYRE_ERR_UNSUPPORTED);
    gyre_schedule_t schedule;
    gyre_recipe_t recipe = {.collective = GYRE_ALLTOALL, .algorithm = GYRE_ALGORITHM_TREE};
    assert_int_equal(gyre_plan_build(&cluster->shape, &recipe, 0, &schedule), GYRE_ERR_INVALID);
    cluster_free(cluster);
}

static gyre_question_t draw_question(random_t *random, int size)
{
    int collective;
    do
        collective = random_below(random, GYRE_COLLECTIVES);
    while (!has_schedule(collective));
    gyre_question_t question = {.collective = (gyre_collective_t)collective};
    question.root = random_below(random, size);
    question.block_bytes = 1 + (random_next(random) >> 30 >> random_below(random, 34));
    for (int slot = GYRE_SLOT_INPUT; slot <= GYRE_SLOT_OUTPUT; slot++) {
        question.packed[slot] = random_one_in(random, 6);
        question.hidden[slot] = random_one_in(random, 3);
    }
    question.may_fuse = random_one_in(random, 2);
    question.in_order = random_one_in(random, 4);
    question.algorithm = (gyre_algorithm_t)random_below(random, GYRE_ALGORITHMS);
    question.device_budget = DEVICE_BUDGET >> random_below(random, 9);
    question.host_budget = HOST_BUDGET >> random_below(random, 9);
    return question;
}

static void assert_fits(const gyre_shape_t *shape, const gyre_question_t *question, const gyre_plan_t *plan)
{
    const gyre_traits_t *traits = &gyre_traits[question->collective];
    bool guests = shape->seats > 1 && question->collective != GYRE_REDUCE_LOCAL;
    size_t shadows = 0;
    for (int slot = GYRE_SLOT_INPUT; slot <= GYRE_SLOT_OUTPUT; slot++)
        if (question->packed[slot] || (question->hidden[slot] && (!plan->recipe.pushes || guests)))
            shadows += (slot == GYRE_SLOT_INPUT ? traits->many_inputs : traits->many_outputs) ? (size_t)shape->size : 1;
    size_t scratch = plan->bytes[GYRE_SLOT_SCRATCH] * (plan->flags_in_data ? 2 : 1), net = plan->bytes[GYRE_SLOT_NET];
    assert_true((size_t)plan->depth * (shadows * plan->chunk + scratch + net) <= question->device_budget);
    assert_true((size_t)plan->depth * (plan->bytes[GYRE_SLOT_HOST] + net) <= question->host_budget);
    assert_true((size_t)plan->depth <= gyre_divide_up(question->block_bytes, plan->chunk));
    assert_true(!plan->fused || (question->may_fuse && shadows == 0));
    assert_int_equal(plan->recipe.in_order, question->in_order && traits->reduces);
}

/* As another node sees it, with every figure that is marked "this node" changed. */
static void assert_all_agree(const cluster_t *cluster, const gyre_question_t *question, const gyre_plan_t *plan)
{
    gyre_shape_t shape = cluster->shape;
    shape.fabric = NULL;
    shape.member_rank = shape.member_of = NULL;
    shape.crowd = shape.seats = shape.crowd + 1;
    shape.pair_rate = shape.host_rate = 1;
    shape.slow_reads = !shape.slow_reads;
    gyre_plan_t other;
    assert_int_equal(gyre_plan_choose(&shape, question, &other), GYRE_OK);
    assert_memory_equal(&other.recipe, &plan->recipe, sizeof other.recipe);
    assert_true(other.chunk == plan->chunk && other.depth == plan->depth);
}

static void any_question_gets_a_right_plan_within_the_budgets(void **state)
{
    (void)state;
    enum { CLUSTERS = 200, QUESTIONS = 40, MOST = 16 };
    random_t random = {1};
    for (int round = 0; round < CLUSTERS; round++) {
        uint64_t keys[MOST];
        layout_t layout = {.size = 1 + random_below(&random, MOST), .node_keys = keys, .share_launch = round % 3};
        layout.gpus = 1 + random_below(&random, layout.size);
        layout.reach = (reach_t)random_below(&random, 4);
        for (int rank = 0; rank < layout.size; rank++)
            keys[rank] = round % 2 ? (uint64_t)random_below(&random, 1 + round % 7) : 0;
        cluster_t *cluster = cluster_make(layout);
        for (int i = 0; i < QUESTIONS; i++) {
            gyre_question_t question = draw_question(&random, layout.size);
            gyre_plan_t plan = choose(cluster, &question);
            assert_fits(&cluster->shape, &question, &plan);
            if (cluster->shape.node_count > 1)
                assert_all_agree(cluster, &question, &plan);
            world_t world;
            if (world_build(&world, cluster, &plan))
                check_world(&world, &(trial_t){.unit = 1, .length = world.units, .seed = (uint64_t)i});
            assert_string_equal(world.fault, "");
            world_free(&world);
        }
        cluster_free(cluster);
    }
}

static void assert_small_state(const cluster_t *cluster, const gyre_plan_t *plan, int rank, int most_peers)
{
    const gyre_shape_t *shape = &cluster->shape;
    gyre_schedule_t schedule;
    assert_int_equal(gyre_plan_build(shape, &plan->recipe, rank, &schedule), GYRE_OK);
    size_t state = (size_t)shape->size * 4 * sizeof(int32_t) + sizeof *shape->fabric + sizeof schedule +
                   (size_t)schedule.place_count * sizeof *schedule.places;
    bool *is_peer = allocate((size_t)shape->size, sizeof *is_peer);
    int peers = 0;
    for (const gyre_lane_t *lane = schedule.lanes; lane < schedule.lanes + schedule.lane_count; lane++) {
        state += (size_t)lane->count * sizeof *lane->steps;
        for (const gyre_step_t *step = lane->steps; step < lane->steps + lane->count; step++) {
            peers += is_message(step) && !is_peer[step->peer];
            is_peer[step->peer] |= is_message(step);
        }
    }
    assert_in_range(peers, 1, most_peers);
    assert_true(state < GYRE_MIB / 4);
    free(is_peer);
    gyre_schedule_free(&schedule);
}

static void an_allreduce_of_8192_ranks_needs_little_state_and_few_peers(void **state)
{
    (void)state;
    enum { LOG_NODES = 10 };
    gyre_machine_t *machine = cluster_read_machine("nvswitch8");
    cluster_t *cluster = cluster_of_machines(machine, 1 << LOG_NODES);
    for (size_t bytes = 4; bytes <= GYRE_GIB; bytes *= 16) {
        gyre_question_t question = cluster_question(GYRE_ALLREDUCE, bytes);
        gyre_plan_t plan = choose(cluster, &question);
        for (int rank = 0; rank < cluster->shape.size; rank += 89)
            assert_small_state(cluster, &plan, rank, 2 * LOG_NODES);
    }
    cluster_free(cluster);
    gyre_machine_free(machine);
}

static void an_alltoall_of_many_nodes_has_bounded_waves_and_merges_small_blocks(void **state)
{
    (void)state;
    enum { NODES = 512, WAVE = 64 };
    gyre_machine_t *machine = cluster_read_machine("nvswitch8");
    cluster_t *cluster = cluster_of_machines(machine, NODES);
    for (int large = 0; large <= 1; large++) {
        gyre_question_t question = cluster_question(GYRE_ALLTOALL, large ? 4 * GYRE_MIB : 64);
        gyre_plan_t plan = choose(cluster, &question);
        gyre_schedule_t schedule;
        assert_int_equal(gyre_plan_build(&cluster->shape, &plan.recipe, 1, &schedule), GYRE_OK);
        int sends = 0, in_stage = 0;
        const gyre_lane_t *lane = &schedule.lanes[1];
        for (const gyre_step_t *step = lane->steps; step < lane->steps + lane->count; step++) {
            sends += step->kind == GYRE_STEP_SEND;
            in_stage = (step->opens_stage ? 0 : in_stage) + is_message(step);
            assert_true(in_stage <= WAVE);
        }
        assert_int_equal(sends, (NODES - 1) * (large ? cluster->shape.most : 1));
        gyre_schedule_free(&schedule);
    }
    cluster_free(cluster);
    gyre_machine_free(machine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_are_numbered_by_their_lowest_ranks),
        cmocka_unit_test(mapped_buffers_on_one_gpu_take_one_launch),
        cmocka_unit_test(a_forced_ring_is_fused_and_polls_only_small_messages),
        cmocka_unit_test(impossible_calls_are_refused),
        cmocka_unit_test(any_question_gets_a_right_plan_within_the_budgets),
        cmocka_unit_test(an_allreduce_of_8192_ranks_needs_little_state_and_few_peers),
        cmocka_unit_test(an_alltoall_of_many_nodes_has_bounded_waves_and_merges_small_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
