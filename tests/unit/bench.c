/* The parts of gyre-bench that need no MPI: its data, and the rules that --tune prints. */
#include "base/numbers.h"
#include "contrib/bench/pattern.h"
#include "contrib/bench/rules.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define COUNT 1000

static void a_sum_is_that_of_the_senders_values(void **state)
{
    (void)state;
    gyre_bench_pattern_t sum = {.width = sizeof(float), .seed = 3, .first = 1ULL << 33, .ranks = 9};
    for (uint64_t i = 0; i < COUNT; i++) {
        uint32_t total = 0;
        gyre_bench_pattern_t one = sum;
        one.ranks = 1;
        for (one.first_rank = 0; one.first_rank < sum.ranks; one.first_rank++) {
            assert_in_range(gyre_bench_value(&one, i), 1, GYRE_BENCH_WIDE_RANGE);
            total += gyre_bench_value(&one, i);
        }
        assert_int_equal(gyre_bench_value(&sum, i), total);
    }
}

static int count_wrong(gyre_bench_pattern_t pattern, const void *block)
{
    int wrong = 0;
    for (uint64_t i = 0; i < COUNT; i++)
        wrong += gyre_bench_differs(&pattern, block, i);
    return wrong;
}

static void poison_and_other_data_and_spoilt_gaps_are_wrong(void **state)
{
    (void)state;
    static double block[2 * COUNT];
    const uint32_t widths[] = {1, sizeof(float), sizeof(double)};
    for (size_t k = 0; k < GYRE_LENGTH(widths); k++) {
        gyre_bench_pattern_t pattern = {.width = widths[k], .stride = 2, .ranks = 1};
        memset(block, GYRE_BENCH_POISON, sizeof block);
        assert_int_equal(count_wrong(pattern, block), COUNT);
        for (uint64_t i = 0; i < COUNT; i++)
            gyre_bench_write(&pattern, block, i);
        assert_int_equal(count_wrong(pattern, block), 0);

        gyre_bench_pattern_t others[] = {pattern, pattern, pattern};
        others[0].seed++;
        others[1].first++;
        others[2].first_rank++;
        for (size_t i = 0; i < GYRE_LENGTH(others); i++)
            assert_true(count_wrong(others[i], block) > COUNT * 3 / 4);
        ((char *)block)[widths[k]] = 0;
        assert_int_equal(count_wrong(pattern, block), 1);
    }
}

static void expect_rules(const gyre_bench_trial_t *trials, size_t count, const char *expected)
{
    char text[256] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    gyre_bench_rules_write(file, "bcast", trials, count);
    fclose(file);
    assert_string_equal(text, expected);
}

static void rules_follow_the_fastest_algorithm(void **state)
{
    (void)state;
    const gyre_bench_trial_t trials[] = {{1000, {10, 30, 20, 0}},
                                         {1500, {40, 30, 20, 0}},
                                         {64 * GYRE_KIB, {40, 30, 20, 0}},
                                         {GYRE_GIB, {90, 30, 50, 0}}};
    expect_rules(trials, GYRE_LENGTH(trials), "bcast:0-1500:direct,bcast:1500-1G:tree,bcast:1G-:ring");
    expect_rules(trials + 1, 1, "bcast:0-:tree");
}

static void noise_makes_no_rule(void **state)
{
    (void)state;
    const gyre_bench_trial_t trials[] = {{1024, {100, 98, 0, 0}}, {2048, {100, 103, 0, 0}}, {4096, {100, 97, 0, 0}}};
    expect_rules(trials, GYRE_LENGTH(trials), "bcast:0-:direct");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sum_is_that_of_the_senders_values),
        cmocka_unit_test(poison_and_other_data_and_spoilt_gaps_are_wrong),
        cmocka_unit_test(rules_follow_the_fastest_algorithm),
        cmocka_unit_test(noise_makes_no_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
