/* Make random calls for a long time while buffers and communicators come and go and ranks drift apart. Every result is
 * checked, and what the process holds must be no more at the end than after the first third. */
#include "tests/mpi/support/drill.h"
#include "tests/mpi/support/levels.h"
#include "tests/mpi/support/random.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, PAIRS = 6, COMMUNICATORS = 4, MOST_AT_ONCE = 3, ROUNDS_PER_LOOK = 16 };

/* One round in so many does this. */
enum { FREE_EVERY = 6, SPLIT_EVERY = 24, DAWDLE_EVERY = 40, HOST_EVERY = 24, ODD_KIND_EVERY = 4, STRIDE_EVERY = 8 };

static struct {
    long seconds, rounds; /* whichever comes first */
    uint64_t seed;
    int most_words;
} options = {.seconds = 60, .rounds = LONG_MAX / 3, .seed = 1, .most_words = 1 << 19};

/* All ranks draw the same from `shared`, and their own from `own`. */
static random_t shared, own;
static buffer_t buffers[PAIRS][2];
static MPI_Comm comms[COMMUNICATORS];
static long rounds, calls;

static void parse(int argc, char **argv)
{
    static const struct option known[] = {{"seconds", required_argument, NULL, 't'},
                                          {"rounds", required_argument, NULL, 'r'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"max-kib", required_argument, NULL, 'k'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1 || optind < argc;) {
        char *end = NULL;
        long value = option == '?' || option == -1 ? 0 : strtol(optarg, &end, 10);
        if (value <= 0 || *end || (option == 'k' && value > 1 << 16)) {
            fprintf(stderr, "usage: mpirun soak [--seconds 60] [--rounds N] [--seed 1] [--max-kib 2048]\n"
                            "--max-kib is the largest block, up to 65536.\n");
            exit(EXIT_USAGE);
        }
        if (option == 't')
            options.seconds = value;
        else if (option == 'r')
            options.rounds = value;
        else if (option == 's')
            options.seed = (uint64_t)value;
        else
            options.most_words = (int)(value * TEST_KIB / sizeof(uint32_t));
    }
}

static void drop_buffer(buffer_t *buffer)
{
    if (buffer->at)
        buffer_free(buffer);
}

static void drop_comm(MPI_Comm *comm)
{
    if (*comm != MPI_COMM_WORLD)
        MPI_Comm_free(comm);
    *comm = MPI_COMM_WORLD;
}

static memory_t draw_kind(bool on_device)
{
    if (!on_device && random_one_in(&own, HOST_EVERY * test_size))
        return (memory_t)random_below(&own, MEMORY_PLAIN);
    if (random_one_in(&own, ODD_KIND_EVERY * test_size))
        return (memory_t)(MEMORY_POOL + random_below(&own, MEMORY_KINDS - MEMORY_POOL));
    return MEMORY_PLAIN;
}

/* Some bytes at a random place in the buffer, which grows if it must. */
static buffer_t borrow(buffer_t *buffer, size_t bytes, bool on_device)
{
    size_t offset = random_one_in(&own, 4) ? (size_t)random_below(&own, 64) * sizeof(uint32_t) : 0;
    if (buffer->bytes < offset + bytes || (on_device && buffer->kind < MEMORY_PLAIN)) {
        drop_buffer(buffer);
        *buffer = buffer_allocate(draw_kind(on_device), (offset + bytes) << random_below(&own, 2));
    }
    return buffer_part(buffer, offset, bytes);
}

static void churn(void)
{
    if (random_one_in(&own, FREE_EVERY))
        drop_buffer(&buffers[random_below(&own, PAIRS)][random_below(&own, 2)]);
    if (!random_one_in(&shared, SPLIT_EVERY))
        return;
    MPI_Comm *comm = &comms[1 + random_below(&shared, COMMUNICATORS - 1)];
    drop_comm(comm);
    if (random_one_in(&shared, 2))
        MPI_Comm_dup(MPI_COMM_WORLD, comm);
    else
        MPI_Comm_split(MPI_COMM_WORLD, random_one_in(&own, 3), random_below(&own, test_size), comm);
}

static void dawdle(void)
{
    if (random_one_in(&own, DAWDLE_EVERY * test_size))
        test_sleep(1 + random_below(&own, 4));
}

/* Each power of two is about as likely as the next. */
static int draw_words(void)
{
    int limit = options.most_words >> random_below(&shared, 32 - __builtin_clz((unsigned)options.most_words));
    return random_one_in(&shared, 2) ? limit : 1 + random_below(&shared, limit);
}

static void draw(drill_t *drill, buffer_t pair[2])
{
    *drill = (drill_t){.comm = comms[random_below(&shared, COMMUNICATORS)]};
    int size;
    MPI_Comm_size(drill->comm, &size);
    drill->collective = drill_collectives[random_below(&shared, DRILL_COLLECTIVES)];
    drill->form = random_one_in(&shared, 2) ? BLOCKING : (form_t)random_below(&shared, FORMS);
    drill->root = random_below(&shared, size);
    drill->words = draw_words();
    drill->salt = (uint32_t)random_next(&shared);
    /* A persistent request on host memory is Open MPI's own, and Open MPI 4 leaks those. */
    drill->input = borrow(&pair[0], drill_bytes(drill->words, size), drill->form == PERSISTENT);
    drill->output = borrow(&pair[1], drill_bytes(drill->words, size), drill->form == PERSISTENT);
    /* Open MPI has faults of its own with derived types in host memory. */
    drill->strided = random_one_in(&own, STRIDE_EVERY * test_size) && drill->output.kind >= MEMORY_PLAIN;
}

static void run_round(void)
{
    drill_t drills[MOST_AT_ONCE];
    MPI_Request requests[MOST_AT_ONCE];
    int count = 1 + random_below(&shared, MOST_AT_ONCE), first = random_below(&shared, PAIRS);
    test_doing("round %ld of --seed %llu", rounds++, (unsigned long long)options.seed);
    churn();
    for (int i = 0; i < count; i++) {
        draw(&drills[i], buffers[(first + i) % PAIRS]);
        drill_prepare(&drills[i]);
    }
    for (int i = 0; i < count; i++) {
        dawdle();
        requests[i] = call_issue(&drills[i].call);
        if (drills[i].form == PERSISTENT)
            MPI_Start(&requests[i]);
    }
    dawdle();
    for (int i = 0; i < count; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        drill_verify(&drills[i]);
        if (drills[i].form == PERSISTENT)
            MPI_Request_free(&requests[i]);
    }
    calls += count;
}

/* Scratch is allocated by the first call that needs it, which must not be left to chance. */
static void use_scratch(void)
{
    drill_t drill = {.collective = ALLTOALL, .comm = MPI_COMM_WORLD, .words = 1 << 14, .strided = true};
    drill.input = buffer_allocate(MEMORY_POOL, drill_bytes(drill.words, test_size));
    drill.output = buffer_allocate(MEMORY_POOL, drill.input.bytes);
    drill_run(&drill);
    buffer_free(&drill.input);
    buffer_free(&drill.output);
}

/* The cache of pinned staging memory grows until it has met the largest calls together, which takes long by chance. A
 * rank with host memory makes the others stage, so two take turns. */
static void stage_the_most(void)
{
    for (int on_host = 0; on_host < 2; on_host++) {
        drill_t drills[MOST_AT_ONCE];
        MPI_Request requests[MOST_AT_ONCE];
        memory_t kind = test_rank == on_host ? MEMORY_HOST : MEMORY_PLAIN;
        for (int i = 0; i < MOST_AT_ONCE; i++) {
            drills[i] = (drill_t){.collective = ALLTOALL, .form = NONBLOCKING, .comm = MPI_COMM_WORLD};
            drills[i].words = 2 * options.most_words + 1; /* as far as a strided block reaches */
            drills[i].input = buffer_allocate(kind, drill_bytes(drills[i].words, test_size));
            drills[i].output = buffer_allocate(kind, drills[i].input.bytes);
            drill_prepare(&drills[i]);
        }
        for (int i = 0; i < MOST_AT_ONCE; i++)
            requests[i] = call_issue(&drills[i].call);
        MPI_Waitall(MOST_AT_ONCE, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < MOST_AT_ONCE; i++) {
            drill_verify(&drills[i]);
            buffer_free(&drills[i].input);
            buffer_free(&drills[i].output);
        }
    }
}

static void run_for(int thirds)
{
    double until = MPI_Wtime() + (double)options.seconds * thirds / 3;
    long last = rounds + options.rounds / 3 * thirds;
    for (int more = 1; more; MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
        for (int i = 0; i < ROUNDS_PER_LOOK; i++)
            run_round();
        more = MPI_Wtime() < until && rounds < last;
    }
}

/* The program holds nothing of its own, and gyre has had the time to notice. */
static levels_t settle(const char *when)
{
    enum { NOTICE_MS = 800 };
    use_scratch();
    for (int i = 0; i < COMMUNICATORS; i++)
        drop_comm(&comms[i]);
    for (int i = 0; i < 2 * PAIRS; i++)
        drop_buffer(&buffers[i / 2][i % 2]);
    CUDA(cuCtxSynchronize());
    MPI_Barrier(MPI_COMM_WORLD);
    test_sleep(NOTICE_MS);
    MPI_Barrier(MPI_COMM_WORLD);
    levels_t levels = {0};
    long reserve = 0; /* it would pass for a leak, or hide one */
    for (int turn = 0; turn < test_size; turn++) {
        if (turn == test_rank) {
            levels = levels_read();
            reserve = levels_managed_reserve();
            levels.device -= reserve;
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    printf("rank %d %s, after %ld calls: device %.1f MiB and %.1f in the driver's reserve, resident %.1f MiB, "
           "heap %.2f MiB, %ld descriptors, %ld mappings\n",
           test_rank, when, calls, (double)levels.device / TEST_MIB, (double)reserve / TEST_MIB,
           (double)levels.resident / TEST_MIB, (double)levels.heap / TEST_MIB, levels.descriptors, levels.mappings);
    fflush(stdout);
    return levels;
}

static void expect_level(long start, long end, size_t slack, const char *what)
{
    CHECK(end - start <= (long)slack, "%s grew from %ld to %ld, which is more than %zu", what, start, end, slack);
}

int main(int argc, char **argv)
{
    parse(argc, argv);
    test_start(MPI_THREAD_SINGLE);
    test_use_gpu();
    shared = random_from(options.seed, -1);
    own = random_from(options.seed, test_rank);
    for (int i = 0; i < COMMUNICATORS; i++)
        comms[i] = MPI_COMM_WORLD;

    stage_the_most();
    run_for(1);
    levels_t start = settle("at the start");
    run_for(2);
    levels_t end = settle("at the end");
    MPI_Barrier(MPI_COMM_WORLD); /* all have printed before any fails */

    /* The slack is for caches with a bound, which may not have been full at the start: Open MPI's free lists, the
     * driver's own, and the pages of gyre's scratch that no call had touched. */
    expect_level(start.device, end.device, 4 * TEST_MIB * test_size, "device memory");
    expect_level(start.resident, end.resident, 64 * TEST_MIB, "resident memory");
    expect_level(start.heap, end.heap, 8 * TEST_MIB, "the heap");
    expect_level(start.descriptors, end.descriptors, 4, "the number of descriptors");
    expect_level(start.mappings, end.mappings, 32, "the number of mappings");
    if (test_rank == 0)
        printf("ok soak: %ld calls on each of %d ranks\n", calls, test_size);
    test_finish();
    return EXIT_SUCCESS;
}
