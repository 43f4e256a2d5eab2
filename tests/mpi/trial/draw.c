/* Draw calls, most of them such that gyre can run them itself. */
#include "tests/mpi/trial/draw.h"

#include <stdio.h>
#include <strings.h>

enum {
    MAX_ATTEMPTS = 1000000,
    TINY_BYTES = 32, /* some nonblocking calls up to this size are staged */
    MAX_NAMES = 1024,
};

#define BIT(number) (1U << (number))
#define DEVICE_MEMORIES (BIT(MEMORY_PLAIN) | BIT(MEMORY_POOL) | BIT(MEMORY_VMM) | BIT(MEMORY_MANAGED))

static const char *const shape_names[] = {"plain", "derived"};
static const char *const allocation_names[] = {"reused", "fresh"};

static const char *next_word(const char *word)
{
    const char *comma = strchr(word, ',');
    return comma ? comma + 1 : NULL;
}

/* In any letter case, with or without MPI_ in front. */
static bool word_is(const char *word, const char *name)
{
    size_t length = strcspn(word, ",");
    if (strncmp(name, "MPI_", 4) == 0 && strncasecmp(word, "MPI_", 4) != 0)
        name += 4;
    return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

bool filter_has(const char *list, const char *name)
{
    for (const char *word = list; word; word = next_word(word))
        if (word_is(word, name))
            return true;
    return !list;
}

static void check_list(const char *list, const char *const *names, int count)
{
    for (const char *word = list; word; word = next_word(word)) {
        char valid[900] = "";
        bool known = false;
        for (int i = 0; i < count; i++) {
            known |= word_is(word, names[i]);
            if (!filter_has(valid, names[i]))
                snprintf(valid + strlen(valid), sizeof valid - strlen(valid), "%s%s", i ? "," : "", names[i]);
        }
        CHECK(known, "'%.*s' is none of %s", (int)strcspn(word, ","), word, valid);
    }
}

void filter_check(const filter_t *filter)
{
    check_list(filter->collectives, collective_names, COLLECTIVES);
    check_list(filter->forms, form_names, FORMS);
    check_list(filter->memories, memory_names, MEMORY_KINDS);
    check_list(filter->groups, group_names, GROUP_KINDS);
    check_list(filter->shapes, shape_names, TEST_LENGTH(shape_names));
    check_list(filter->allocations, allocation_names, TEST_LENGTH(allocation_names));
    const char *names[MAX_NAMES];
    for (int i = 0; i < element_count; i++)
        names[i] = elements[i].name;
    check_list(filter->types, names, element_count);
    for (int i = 0; i < reduction_count; i++)
        names[i] = reductions[i].operation->name;
    check_list(filter->operations, names, reduction_count);
    CHECK(filter->min_bytes <= filter->max_bytes, "--min-bytes is above --max-bytes");
}

bool filter_has_reduction(const filter_t *filter, const reduction_t *reduction)
{
    const operation_t *operation = reduction->operation;
    if (!filter_has(filter->types, reduction->element->name))
        return false;
    if (!operation)
        return !filter->operations;
    return filter_has(filter->operations, operation->name) &&
           (!filter->native || (operation->predefined && !element_has_long_double(reduction->element)));
}

static bool reduces(collective_t collective)
{
    return BIT(collective) & (BIT(ALLREDUCE) | BIT(EXSCAN) | BIT(REDUCE) | BIT(REDUCE_SCATTER) |
                              BIT(REDUCE_SCATTER_BLOCK) | BIT(SCAN) | BIT(REDUCE_LOCAL));
}

static bool among_neighbours(collective_t collective)
{
    return collective >= NEIGHBOR_ALLGATHER && collective <= NEIGHBOR_ALLTOALLW;
}

static collective_t draw_collective(random_t *random)
{
    static const collective_t common[] = {ALLREDUCE, ALLREDUCE, REDUCE, BCAST, ALLGATHER, REDUCE_SCATTER_BLOCK,
                                          ALLTOALL};
    return random_one_in(random, 3) ? common[random_below(random, TEST_LENGTH(common))]
                                    : (collective_t)random_below(random, COLLECTIVES);
}

static group_kind_t draw_group(collective_t collective, random_t *random)
{
    if (collective == REDUCE_LOCAL)
        return GROUP_SELF;
    if (among_neighbours(collective))
        return random_one_in(random, 2) ? GROUP_GRID : GROUP_GRAPH;
    return random_one_in(random, 2) ? (group_kind_t)random_below(random, GROUP_GRID) : GROUP_WORLD;
}

static reduction_t draw_reduction(collective_t collective, random_t *random)
{
    if (!reduces(collective))
        return (reduction_t){&elements[random_below(random, element_count)], NULL};
    bool user = random_one_in(random, 10);
    for (;;) {
        reduction_t reduction = reductions[random_below(random, reduction_count)];
        if (reduction.operation->predefined != user)
            return reduction;
    }
}

/* Every power of two is about as likely, but the largest few come more often. */
static size_t draw_bytes(const filter_t *filter, random_t *random)
{
    enum { LARGE_OCTAVES = 4 };
    int octaves = 1;
    while (filter->max_bytes >> octaves > filter->min_bytes)
        octaves++;
    if (octaves > LARGE_OCTAVES && random_one_in(random, 4))
        octaves = LARGE_OCTAVES;
    size_t limit = filter->max_bytes >> random_below(random, octaves);
    return random_one_in(random, 4) ? limit : limit - random_next(random) % (limit / 2 + 1);
}

static void draw_length(draw_t *draw, const filter_t *filter, random_t *random)
{
    static const int grains[] = {1, 2, 3, 4, 6, 12, 35, 64};
    size_t bytes = draw_bytes(filter, random), extent = draw->reduction.element->extent;
    bool one_block = BIT(draw->collective) & (BIT(ALLREDUCE) | BIT(BCAST) | BIT(EXSCAN) | BIT(REDUCE) | BIT(SCAN));
    size_t length = bytes / extent / (one_block ? 1 : test_size) + (bytes < extent * test_size);
    if (!filter->min_bytes && random_one_in(random, 25))
        length = 0;
    draw->grain = draw->derived ? grains[random_below(random, TEST_LENGTH(grains))] : 1;
    draw->length = (int)((length + draw->grain - 1) / draw->grain * draw->grain);
}

/* Calls that Open MPI 4.1 gets wrong on host memory, where gyre has no say. They are drawn on device memory only. */
static bool open_mpi_fails(const draw_t *draw)
{
    enum { PARTIAL_ELEMENT_BYTES = 16, FRAGMENT_BYTES = 1 << 10, LOCAL_COPY_BYTES = 64 << 10 };
    unsigned collective = BIT(draw->collective);
    /* coll/tuned picks its algorithm from the send type's size and the receive counts, so ranks pick differently. */
    if (draw->collective == ALLGATHERV && draw->form == BLOCKING && draw->derived)
        return true;
    /* coll/self takes the displacements to be in elements. */
    bool may_be_alone = test_size == 1 || (draw->group > GROUP_WORLD && draw->group < GROUP_NEW);
    if (draw->collective == ALLTOALLW && draw->form == BLOCKING && may_be_alone)
        return true;
    /* libnbc hangs on an exchange in place when some count is zero. */
    if (draw->in_place && draw->form != BLOCKING && collective & (BIT(ALLTOALLV) | BIT(ALLTOALLW)))
        return true;
    /* A rank's copy to itself between two derived types can lose its last piece. */
    if (draw->derived && draw->collective != BCAST && draw->length > LOCAL_COPY_BYTES / draw->reduction.element->size)
        return true;
    /* Open MPI 5 can spoil an element that a fragment splits. */
    if (OMPI_MAJOR_VERSION >= 5 && draw->derived && draw->length > FRAGMENT_BYTES / draw->reduction.element->size)
        return true;
    /* The convertor overflows its room for an element that a fragment splits. */
    return draw->derived && draw->reduction.element->size > PARTIAL_ELEMENT_BYTES;
}

static unsigned draw_memories(const draw_t *draw, const filter_t *filter, random_t *random)
{
    unsigned allowed = 0;
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        allowed |= filter_has(filter->memories, memory_names[kind]) ? BIT(kind) : 0;
    if (filter->native || open_mpi_fails(draw))
        allowed &= DEVICE_MEMORIES;
    int choice = random_below(random, 10);
    unsigned wanted = choice < 5   ? BIT(MEMORY_PLAIN)
                      : choice < 7 ? DEVICE_MEMORIES
                      : choice < 9 ? BIT(random_below(random, MEMORY_KINDS))
                                   : allowed;
    return wanted & allowed ? wanted & allowed : allowed;
}

static bool is_legal(const draw_t *draw)
{
    collective_t collective = draw->collective;
    /* Open MPI 5 packs a long double by value. That is right, but the test compares its padding too. */
    if (OMPI_MAJOR_VERSION >= 5 && draw->derived && element_has_long_double(draw->reduction.element))
        return false;
    if (draw->group == GROUP_INTER)
        return test_size > 1 && !draw->in_place && collective != SCAN && collective != EXSCAN;
    if (collective == REDUCE_LOCAL && draw->form != BLOCKING)
        return false;
    if (collective == REDUCE_LOCAL || collective == BCAST || collective == BARRIER || among_neighbours(collective))
        return !draw->in_place;
    return true;
}

static bool is_native(const draw_t *draw)
{
    bool tiny = (size_t)draw->length * draw->reduction.element->size <= TINY_BYTES;
    const operation_t *operation = draw->reduction.operation;
    bool like_open_mpis = !operation || ((operation->op == MPI_MIN || operation->op == MPI_MAX) &&
                                         draw->reduction.element->size == sizeof(int));
    return draw->group < GROUP_NEW && !(tiny && like_open_mpis && draw->form != BLOCKING);
}

static bool passes(const draw_t *draw, const filter_t *filter)
{
    return filter_has(filter->collectives, collective_names[draw->collective]) &&
           filter_has(filter->forms, form_names[draw->form]) && filter_has(filter->groups, group_names[draw->group]) &&
           filter_has(filter->shapes, shape_names[draw->derived || !draw->reduction.element->predefined]) &&
           filter_has_reduction(filter, &draw->reduction) && draw->memories && (!filter->native || is_native(draw));
}

draw_t draw_call(const filter_t *filter, const reduction_t *reduction, random_t *random)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        draw_t draw = {.collective = draw_collective(random)};
        if (reduction && !reduces(draw.collective))
            continue;
        draw.form = (form_t)random_below(random, FORMS);
        draw.group = draw_group(draw.collective, random);
        draw.reduction = reduction ? *reduction : draw_reduction(draw.collective, random);
        draw.in_place = random_one_in(random, 3);
        draw.derived = !reduces(draw.collective) && random_one_in(random, 3);
        draw.reused = filter_has(filter->allocations, "reused");
        draw.fresh = filter_has(filter->allocations, "fresh") && (!draw.reused || random_one_in(random, 4));
        draw.key = random_next(random);
        draw_length(&draw, filter, random);
        draw.memories = draw_memories(&draw, filter, random);
        if (is_legal(&draw) && passes(&draw, filter))
            return draw;
    }
    test_fail("no legal call passes all the filters");
}
