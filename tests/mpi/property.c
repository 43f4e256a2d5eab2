/* The property test: any legal collective call on any memory leaves the bytes that Open MPI leaves on host memory.
 *
 * A case is one to four calls that are outstanding together, run for one to three rounds on the same buffers. It
 * depends only on the seed, its number, the filters and the number of ranks.
 */
#include "tests/mpi/trial/trial.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_CALLS = 4, MAX_ROUNDS = 3, ARENA_MESSAGES = 8, EXIT_USAGE = 2 };

static const char usage[] = "usage: mpirun property [OPTION...]\n"
                            "  --seed N            (default 1)\n"
                            "  --cases N           how many cases to run (default 200)\n"
                            "  --first N           the number of the first case (default 0)\n"
                            "  --min-bytes SIZE    roughly the smallest buffer, with K or M (default 0)\n"
                            "  --max-bytes SIZE    roughly the largest (default 256K)\n"
                            "  --native            only calls that gyre promises to run itself\n"
                            "  --every-reduction   one case for each pair of a type and an operation\n"
                            "  --single            one call at a time\n"
                            "  --verbose           print each case before it runs\n"
                            "Filters, each a list with commas:\n"
                            "  --collective allreduce,...   --form blocking,nonblocking,persistent\n"
                            "  --type float,...             --op sum,...,commutative,ordered\n"
                            "  --shape plain,derived        --memory host,pinned,plain,pool,vmm,managed\n"
                            "  --allocation reused,fresh    --comm world,self,alternate,uneven,new,inter,grid,graph\n";

static struct {
    size_t seed, cases, first;
    int every_reduction, single, verbose, native;
    filter_t filter;
    char command[1024];
} options = {.seed = 1, .cases = 200, .filter.max_bytes = 256 * TEST_KIB};

static group_t groups[GROUP_KINDS];

typedef struct {
    int count, rounds;
    trial_t trials[MAX_CALLS];
    MPI_Request requests[MAX_CALLS];
    random_t own; /* differs between ranks */
} batch_t;

static _Noreturn void refuse(const char *word)
{
    fprintf(stderr, "property: cannot understand '%s'\n%s", word, usage);
    exit(EXIT_USAGE);
}

static size_t parse_number(const char *text)
{
    char *end;
    size_t number = strtoull(text, &end, 10), unit = *end == 'K' ? TEST_KIB : *end == 'M' ? TEST_MIB : 1;
    if (end == text || *text == '-' || end[unit > 1])
        refuse(text);
    return number * unit;
}

static void parse_options(int argc, char **argv)
{
    filter_t *filter = &options.filter;
    size_t *numbers[] = {&options.seed, &options.cases, &options.first, &filter->min_bytes, &filter->max_bytes};
    const char **lists[] = {&filter->collectives, &filter->forms,    &filter->types,       &filter->operations,
                            &filter->shapes,      &filter->memories, &filter->allocations, &filter->groups};
    const struct option known[] = {
        {"seed", required_argument, NULL, 'n'},
        {"cases", required_argument, NULL, 'n'},
        {"first", required_argument, NULL, 'n'},
        {"min-bytes", required_argument, NULL, 'n'},
        {"max-bytes", required_argument, NULL, 'n'},
        {"collective", required_argument, NULL, 'l'},
        {"form", required_argument, NULL, 'l'},
        {"type", required_argument, NULL, 'l'},
        {"op", required_argument, NULL, 'l'},
        {"shape", required_argument, NULL, 'l'},
        {"memory", required_argument, NULL, 'l'},
        {"allocation", required_argument, NULL, 'l'},
        {"comm", required_argument, NULL, 'l'},
        {"native", no_argument, &options.native, true},
        {"every-reduction", no_argument, &options.every_reduction, true},
        {"single", no_argument, &options.single, true},
        {"verbose", no_argument, &options.verbose, true},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int i = 0; i < argc; i++) {
        size_t used = strlen(options.command);
        snprintf(options.command + used, sizeof options.command - used, "%s ", argv[i]);
    }
    for (int index, kind; (kind = getopt_long(argc, argv, "", known, &index)) != -1;) {
        if (kind == 'n')
            *numbers[index] = parse_number(optarg);
        else if (kind == 'l')
            *lists[index - TEST_LENGTH(numbers)] = optarg;
        else if (kind == 'h')
            exit(fputs(usage, stdout) < 0);
        else if (kind)
            refuse(argv[optind - 1]);
    }
    if (optind < argc)
        refuse(argv[optind]);
    filter->native = options.native;
}

/* gyre takes a communicator over once a call on it has shown device memory. */
static void warm(MPI_Comm comm)
{
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, sizeof(int));
    buffer_write(&buffer, &(int){0});
    MPI_Allreduce(MPI_IN_PLACE, buffer.at, 1, MPI_INT, MPI_SUM, comm);
    buffer_free(&buffer);
}

static bool only_host(const char *memories)
{
    return memories && strcmp(memories, "host") == 0;
}

static const group_t *find_group(group_kind_t kind)
{
    if (!groups[kind].size) {
        groups[kind] = group_create(kind);
        if (kind < GROUP_NEW && !only_host(options.filter.memories))
            warm(groups[kind].comm);
    }
    return &groups[kind];
}

static void announce(const batch_t *batch, size_t number)
{
    char text[2048] = "";
    for (int i = 0; i < batch->count; i++) {
        size_t used = strlen(text);
        used += snprintf(text + used, sizeof text - used, "\n    call %d: ", i);
        trial_describe(&batch->trials[i], text + used, sizeof text - used);
    }
    if (options.verbose && test_rank == 0)
        fprintf(stderr, "case %zu, %d rounds%s\n", number, batch->rounds, text);
    test_doing("case %zu, %d rounds%s\n  repeat on %d ranks: %s--first %zu --cases 1", number, batch->rounds, text,
               test_size, options.command, number);
}

/* Calls are made in the same order everywhere. Persistent ones are then started in each rank's own order. */
static void start_round(batch_t *batch, int round)
{
    for (int i = 0; i < batch->count; i++)
        if (round == 0 || batch->trials[i].draw.form != PERSISTENT)
            batch->requests[i] = call_issue(&batch->trials[i].tested.call);
    int order[MAX_CALLS] = {0};
    random_order(&batch->own, order, batch->count);
    for (int i = 0; i < batch->count; i++)
        if (batch->trials[order[i]].draw.form == PERSISTENT)
            MPI_Start(&batch->requests[order[i]]);
}

/* Each call is checked as soon as it ends, while the others may still run. */
static void finish_round(batch_t *batch)
{
    int order[MAX_CALLS] = {0};
    random_order(&batch->own, order, batch->count);
    bool polls = random_one_in(&batch->own, 3);
    for (int i = 0; i < batch->count; i++) {
        MPI_Request *request = &batch->requests[order[i]];
        for (int done = !polls; !done;)
            MPI_Test(request, &done, MPI_STATUS_IGNORE);
        MPI_Wait(request, MPI_STATUS_IGNORE);
        trial_verify(&batch->trials[order[i]], order[i]);
    }
}

static int run_case(size_t number, const reduction_t *reduction)
{
    static batch_t batch;
    random_t shared = random_from(options.seed, (long)number);
    batch.own = random_from(random_next(&shared), test_rank);
    batch.count = options.single || reduction || random_one_in(&shared, 2) ? 1 : 1 + random_below(&shared, MAX_CALLS);
    batch.rounds = reduction ? 1 : 1 + random_below(&shared, MAX_ROUNDS);
    test_doing("drawing case %zu", number);
    for (int i = 0; i < batch.count; i++) {
        draw_t draw = draw_call(&options.filter, reduction, &shared);
        trial_create(&batch.trials[i], &draw, find_group(draw.group), &batch.own);
    }
    announce(&batch, number);
    for (int round = 0; round < batch.rounds; round++) {
        for (int i = 0; i < batch.count; i++)
            trial_prepare(&batch.trials[i], &batch.own);
        start_round(&batch, round);
        finish_round(&batch);
    }
    for (int i = 0; i < batch.count; i++) {
        if (batch.requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&batch.requests[i]);
        trial_destroy(&batch.trials[i]);
    }
    if (groups[GROUP_NEW].size)
        group_destroy(&groups[GROUP_NEW]);
    return batch.count * batch.rounds;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv);
    test_start(MPI_THREAD_SINGLE);
    if (!only_host(options.filter.memories))
        test_use_gpu();
    elements_create();
    filter_check(&options.filter);
    sides_reserve(ARENA_MESSAGES * options.filter.max_bytes + 64 * TEST_KIB);

    size_t end = options.first + options.cases, cases = 0, calls = 0;
    if (options.every_reduction && !options.first)
        end = reduction_count;
    for (size_t number = options.first; number < end; number++) {
        const reduction_t *reduction = options.every_reduction ? &reductions[number % reduction_count] : NULL;
        if (!reduction || filter_has_reduction(&options.filter, reduction)) {
            calls += run_case(number, reduction);
            cases++;
        }
    }
    if (test_rank == 0)
        printf("ok property: %zu cases, %zu calls, seed %zu\n", cases, calls, options.seed);

    sides_reserve(0);
    for (int kind = 0; kind < GROUP_KINDS; kind++)
        if (groups[kind].size)
            group_destroy(&groups[kind]);
    elements_destroy();
    test_finish();
    return EXIT_SUCCESS;
}
