/* Time each algorithm in turn by forcing it through coll_gyre_algorithm. */
#include "contrib/bench/tune.h"

#include "contrib/bench/gpu.h"
#include "contrib/bench/rules.h"

#include <stdlib.h>
#include <string.h>

/* A forced algorithm that does not apply leaves the choice to gyre, and would only be timed under a false name. */
static bool worth_trying(const char *algorithm, gyre_collective_t collective, const gyre_bench_group_t *group)
{
    if (strcmp(algorithm, "halving") == 0)
        return !group->one_node;
    if (strcmp(algorithm, "tree") == 0)
        return collective == GYRE_ALLREDUCE || collective == GYRE_BCAST || collective == GYRE_REDUCE;
    return true;
}

static bool time_algorithm(const gyre_bench_table_t *table, const gyre_bench_group_t *group,
                           gyre_collective_t collective, int algorithm, gyre_bench_trial_t *trial)
{
    char text[GYRE_BENCH_WORD];
    gyre_bench_contender_t contender;
    snprintf(text, sizeof text, "mpi:algorithm=%s", gyre_bench_algorithms[algorithm]);
    if (!gyre_bench_contender_parse(text, table->shared_variants, &contender))
        return false;
    size_t size = trial->block_bytes * gyre_bench_blocks(collective, group->size);
    gyre_bench_cell_t cell = gyre_bench_cell(group, &contender, collective, table->root, size);
    gyre_bench_result_t result = gyre_bench_measure(&cell, &table->effort);
    if (result.trouble.state != GYRE_BENCH_FINE || result.wrong)
        return gyre_bench_fail("%s of %zu bytes by %s: %s", gyre_traits[collective].name, size, text,
                               result.wrong ? "wrong results" : result.trouble.reason);
    trial->microseconds[algorithm] = result.median;
    return true;
}

static void show_progress(size_t done, size_t total, gyre_collective_t collective, const gyre_bench_trial_t *trial)
{
    char line[4 * GYRE_BENCH_WORD] = "";
    for (int i = 0; i < GYRE_BENCH_ALGORITHMS; i++)
        if (trial->microseconds[i] > 0)
            snprintf(line + strlen(line), sizeof line - strlen(line), "  %s %.1f us", gyre_bench_algorithms[i],
                     trial->microseconds[i]);
    fprintf(stderr, "[%zu/%zu] %s, %zu B:%s\n", done, total, gyre_traits[collective].name, trial->block_bytes, line);
}

/* Fills `trials`, by collective and then by size. */
static bool run_trials(const gyre_bench_table_t *table, const gyre_bench_group_t *group, gyre_bench_trial_t *trials)
{
    size_t sizes = table->sizes.count, total = table->collectives.count * sizes;
    for (size_t i = 0; i < total; i++) {
        gyre_collective_t collective = table->collectives.items[i / sizes];
        trials[i].block_bytes = table->sizes.items[i % sizes];
        for (int algorithm = 0; algorithm < GYRE_BENCH_ALGORITHMS; algorithm++)
            if (worth_trying(gyre_bench_algorithms[algorithm], collective, group) &&
                !time_algorithm(table, group, collective, algorithm, &trials[i]))
                return false;
        if (group->rank == 0)
            show_progress(i + 1, total, collective, &trials[i]);
    }
    return true;
}

static void print_lines(const gyre_bench_table_t *table, const gyre_bench_group_t *group,
                        const gyre_bench_trial_t *trials)
{
    printf("# Measured by gyre-bench --tune on %d ranks, %s, %s.\n", group->size,
           group->one_node ? "one node" : "several nodes", gyre_bench_gpu.name);
    printf("# For ~/.openmpi/mca-params.conf, or the site's etc/openmpi-mca-params.conf.\n");
    printf("coll_gyre_rules = ");
    for (size_t i = 0; i < table->collectives.count; i++) {
        gyre_bench_rules_write(stdout, gyre_traits[table->collectives.items[i]].name, trials + i * table->sizes.count,
                               table->sizes.count);
        putchar(i + 1 < table->collectives.count ? ',' : '\n');
    }
}

bool gyre_bench_tune(const gyre_bench_table_t *table, const gyre_bench_group_t *group)
{
    for (size_t i = 1; i < table->sizes.count; i++)
        if (table->sizes.items[i] <= table->sizes.items[i - 1])
            return gyre_bench_fail("--tune needs the sizes in ascending order");
    if (gyre_bench_group_max(group, !gyre_bench_job.gyre) > 0)
        return gyre_bench_fail("--tune needs gyre, which Open MPI has not loaded; ompi_info shows whether it finds it");
    gyre_bench_trial_t *trials = gyre_bench_calloc(table->collectives.count * table->sizes.count, sizeof *trials);
    bool done = run_trials(table, group, trials);
    if (done && group->rank == 0)
        print_lines(table, group, trials);
    free(trials);
    return done;
}
