/* Run the scenarios that the arguments name, in their order. The files in scenario/ define them. */
#include "tests/mpi/scenario/scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static scenario_t *scenarios;

void scenario_register(scenario_t *scenario)
{
    scenario->next = scenarios;
    scenarios = scenario;
}

static const scenario_t *find(const char *name)
{
    for (const scenario_t *scenario = scenarios; scenario; scenario = scenario->next)
        if (strcmp(name, scenario->name) == 0)
            return scenario;
    fprintf(stderr, "usage: mpirun scenarios NAME...\nThe names are:\n");
    for (const scenario_t *scenario = scenarios; scenario; scenario = scenario->next)
        fprintf(stderr, "  %s\n", scenario->name);
    exit(EXIT_USAGE);
}

int main(int argc, char **argv)
{
    bool threads = find(argc > 1 ? argv[1] : "")->needs == NEEDS_THREADS;
    for (int i = 2; i < argc; i++)
        threads |= find(argv[i])->needs == NEEDS_THREADS;
    test_start(threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for (int i = 1; i < argc; i++) {
        const scenario_t *scenario = find(argv[i]);
        test_doing("%s", scenario->name);
        if (scenario->needs != NEEDS_NO_GPU)
            test_use_gpu();
        scenario->run();
        if (test_rank == 0) {
            printf("ok %s\n", scenario->name);
            fflush(stdout);
        }
    }
    test_finish();
    return EXIT_SUCCESS;
}
