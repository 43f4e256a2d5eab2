/* Read the description of a contender. */
#include "contrib/bench/contender.h"

#include "base/numbers.h"
#include "contrib/bench/exchange.h"
#include "contrib/bench/method.h"
#include "contrib/bench/trouble.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SETS 8
#define MOST_OVERLAP 100

static const gyre_bench_method_t *const methods[] = {&gyre_bench_mpi,   &gyre_bench_nccl,     &gyre_bench_copies,
                                                     &gyre_bench_floor, &gyre_bench_bare_one, &gyre_bench_bare_each,
                                                     &gyre_bench_wire,  &gyre_bench_none};

/* In the order of their enumerations. */
static const char *const forms[] = {"blocking", "nonblocking", "persistent", "enqueued", "graph", NULL};
static const char *const types[] = {"float", "double", "complex", "int8", "float16", "bfloat16", NULL};
static const char *const kinds[] = {"plain", "pool", "vmm", "exportable", "managed", "pinned", "host", NULL};
static const char *const alignments[] = {"aligned", "misaligned", "skewed", NULL};

gyre_collective_t gyre_bench_collective_named(const char *name)
{
    for (gyre_collective_t collective = 0; collective < GYRE_CALL_KINDS; collective++)
        if (((collective <= GYRE_SCATTERV && collective != GYRE_BARRIER) || gyre_bench_messages(collective)) &&
            strcmp(name, gyre_bench_name(collective)) == 0)
            return collective;
    return GYRE_CALL_KINDS;
}

static bool choose(const char *word, const char *const *names, unsigned *choice)
{
    for (unsigned i = 0; names[i]; i++) {
        if (strcmp(word, names[i]) == 0) {
            *choice = i;
            return true;
        }
    }
    return false;
}

static bool turn_on(const char *word, const char *name, bool *flag)
{
    if (strcmp(word, name) != 0)
        return false;
    *flag = true;
    return true;
}

static bool read_count(const char *name, const char *value, int usual, int most, int *count)
{
    char *end = NULL;
    long number = value ? strtol(value, &end, 10) : usual;
    if ((end && *end) || number < 1 || number > most)
        return gyre_bench_fail("%s=%s: give a whole number from 1 to %d", name, value, most);
    *count = (int)number;
    return true;
}

static bool add_setting(gyre_bench_contender_t *contender, const char *name, const char *value)
{
    if (contender->setting_count == GYRE_BENCH_MOST_SETTINGS)
        return gyre_bench_fail("a contender can set at most %d parameters", GYRE_BENCH_MOST_SETTINGS);
    gyre_bench_setting_t *setting = &contender->settings[contender->setting_count++];
    if (snprintf(setting->name, GYRE_BENCH_WORD, "%s", name) >= GYRE_BENCH_WORD ||
        snprintf(setting->value, GYRE_BENCH_WORD, "%s", value) >= GYRE_BENCH_WORD)
        return gyre_bench_fail("%s=%s is too long", name, value);
    return true;
}

static bool read_plain_word(const char *word, gyre_bench_contender_t *contender)
{
    if (gyre_bench_collective_named(word) != GYRE_CALL_KINDS) {
        contender->collective = gyre_bench_collective_named(word);
        return true;
    }
    return choose(word, forms, &contender->form) || choose(word, types, &contender->type) ||
           choose(word, kinds, &contender->kind) || choose(word, alignments, &contender->alignment) ||
           turn_on(word, "in-place", &contender->in_place) || turn_on(word, "strided", &contender->strided) ||
           turn_on(word, "fresh", &contender->fresh) || turn_on(word, "first", &contender->first) ||
           turn_on(word, "compute", &contender->compute) || turn_on(word, "held", &contender->held) ||
           turn_on(word, "kernel-before", &contender->kernel_before) ||
           turn_on(word, "kernel-after", &contender->kernel_after);
}

static bool read_variant(char *text, gyre_bench_contender_t *contender)
{
    char *value = text;
    const char *word = strsep(&value, "=");
    if (strcmp(word, "rotate") == 0)
        return read_count(word, value, DEFAULT_SETS, GYRE_BENCH_MOST_SETS, &contender->sets);
    if (strcmp(word, "overlap") == 0)
        return read_count(word, value, 1, MOST_OVERLAP, &contender->overlap);
    if (value && strcmp(word, "algorithm") == 0)
        return add_setting(contender, "coll_gyre_algorithm", value);
    if (value && strncmp(word, "coll_", strlen("coll_")) == 0)
        return add_setting(contender, word, value);
    return (!value && read_plain_word(word, contender)) ||
           gyre_bench_fail("there is no variant '%s%s'; --help lists them", word, value ? "=" : "");
}

static bool check_rounds(gyre_bench_contender_t *contender)
{
    if (contender->method == &gyre_bench_mpi || contender->method == &gyre_bench_floor)
        contender->method = contender->method == &gyre_bench_mpi ? &gyre_bench_stream : &gyre_bench_stream_floor;
    if (!contender->method->enqueue)
        return gyre_bench_fail("%s: only mpi, nccl and floor can be enqueued, or in a graph", contender->label);
    if (contender->overlap || gyre_bench_beside_kernel(contender) || contender->strided || contender->in_place ||
        contender->first || contender->fresh || contender->sets > 1)
        return gyre_bench_fail("%s: rounds are on one pair of contiguous buffers, with nothing beside",
                               contender->label);
    return true;
}

static bool check_combination(gyre_bench_contender_t *contender)
{
    if (gyre_bench_in_rounds(contender))
        return check_rounds(contender);
    if ((contender->overlap > 0) + contender->kernel_before + contender->kernel_after > 1)
        return gyre_bench_fail("%s: choose one of overlap, kernel-before and kernel-after", contender->label);
    if ((contender->overlap || gyre_bench_beside_kernel(contender)) && contender->form == GYRE_BENCH_BLOCKING)
        contender->form = GYRE_BENCH_NONBLOCKING;
    if (contender->method != &gyre_bench_mpi &&
        (contender->form != GYRE_BENCH_BLOCKING || contender->strided || contender->first))
        return gyre_bench_fail("%s: only mpi can be nonblocking, persistent, overlapped, strided or first",
                               contender->label);
    if (contender->form == GYRE_BENCH_PERSISTENT && (contender->fresh || contender->first))
        return gyre_bench_fail("%s: a persistent call keeps its buffers and its communicator", contender->label);
    if (contender->fresh && contender->sets > 1)
        return gyre_bench_fail("%s: buffers are either fresh or rotated", contender->label);
    return true;
}

bool gyre_bench_contender_parse(const char *text, const char *shared, gyre_bench_contender_t *contender)
{
    *contender = (gyre_bench_contender_t){.collective = GYRE_CALL_KINDS, .sets = 1};
    int name_length = (int)strcspn(text, ":");
    char *label = contender->label;
    if (snprintf(label, sizeof contender->label, "%.*s%s%s", name_length, text, shared, text + name_length) >=
        (int)sizeof contender->label)
        return gyre_bench_fail("the contender '%.40s...' is too long", text);

    char words[sizeof contender->label];
    char *rest = memcpy(words, label, sizeof words);
    const char *name = strsep(&rest, ":");
    for (size_t i = 0; i < GYRE_LENGTH(methods); i++)
        if (strcmp(name, methods[i]->name) == 0)
            contender->method = methods[i];
    if (!contender->method)
        return gyre_bench_fail(
            "there is no contender '%s'; there are mpi, nccl, copies, floor, wire, bare-one, bare-each and none", name);
    while (rest)
        if (!read_variant(strsep(&rest, ":"), contender))
            return false;
    return check_combination(contender);
}

bool gyre_bench_contender_needs_gpu(const gyre_bench_contender_t *contender)
{
    return contender->kind != GYRE_BENCH_HOST || contender->held || gyre_bench_beside_kernel(contender) ||
           (contender->method != &gyre_bench_mpi && contender->method != &gyre_bench_none);
}
