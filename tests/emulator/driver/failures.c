/* Make calls fail by the rules in GYRE_EMULATOR_FAIL, each WHAT[:N[+]][@RANK][=CODE], and count gyre's calls. */
#include "tests/emulator/driver/failures.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPONENT "mca_coll_gyre"
#define CORE "libgyre"
#define GYRE_PREFIX "gyre."

enum { MOST_RULES = 16, MOST_FUNCTIONS = 256, NAME_BYTES = 64, EVERY_RANK = -1 };

typedef struct {
    char function[NAME_BYTES]; /* empty for any */
    bool only_gyre;
    long first, last, seen;
    long rank, code;
} rule_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rule_t rules[MOST_RULES];
static int rule_count;
static bool malformed, counting;
static struct {
    char function[NAME_BYTES];
    long calls;
} counts[MOST_FUNCTIONS];

/* cuMemAlloc_v2 is known as cuMemAlloc. */
static void plain_name(char name[NAME_BYTES], const char *symbol)
{
    snprintf(name, NAME_BYTES, "%.*s", (int)strcspn(symbol, "_:@=,"), symbol);
}

/* Reads a marker and its number, if that marker is next. */
static bool read_number(const char **text, char marker, long *number)
{
    if (**text != marker || !isdigit((unsigned char)(*text)[1]))
        return false;
    char *end;
    *number = strtol(*text + 1, &end, 10);
    *text = end;
    return true;
}

static bool is_exported(const char *function)
{
    void *address;
    char second[2 * NAME_BYTES];
    snprintf(second, sizeof second, "%s_v2", function);
    return gyre_emu_find_symbol(function, &address) || gyre_emu_find_symbol(second, &address);
}

static bool read_rule(const char **text, rule_t *rule)
{
    *rule = (rule_t){.first = 1, .last = LONG_MAX, .rank = EVERY_RANK};
    rule->only_gyre = strncmp(*text, GYRE_PREFIX, strlen(GYRE_PREFIX)) == 0;
    plain_name(rule->function, *text + (rule->only_gyre ? strlen(GYRE_PREFIX) : 0));
    if (strcmp(rule->function, "gyre") == 0) {
        rule->only_gyre = true;
        rule->function[0] = '\0';
    } else if (!is_exported(rule->function)) {
        return false;
    }
    *text += strcspn(*text, ":@=,");
    if (read_number(text, ':', &rule->first)) {
        if (**text == '+')
            ++*text;
        else
            rule->last = rule->first;
    }
    read_number(text, '@', &rule->rank);
    read_number(text, '=', &rule->code);
    return rule->first > 0 && (**text == '\0' || *(*text)++ == ',');
}

static void read_settings(void)
{
    const char *count = getenv("GYRE_EMULATOR_COUNT"), *setting = getenv("GYRE_EMULATOR_FAIL");
    counting = count && strcmp(count, "1") == 0;
    for (const char *text = setting; text && *text && !malformed;)
        malformed = rule_count == MOST_RULES || !read_rule(&text, &rules[rule_count++]);
    if (malformed)
        gyre_emu_say("GYRE_EMULATOR_FAIL=%s: expected up to %d rules WHAT[:N[+]][@RANK][=CODE] with commas between, "
                     "where WHAT is a driver function, gyre, or gyre.FUNCTION",
                     setting, MOST_RULES);
}

static bool is_gyre(const void *caller)
{
    Dl_info where;
    if (!dladdr(caller, &where) || !where.dli_fname)
        return false;
    const char *file = basename(where.dli_fname);
    return strstr(file, COMPONENT) || strstr(file, CORE);
}

static void count_call(const char *function)
{
    for (int i = 0; i < MOST_FUNCTIONS; i++) {
        if (counts[i].calls == 0)
            plain_name(counts[i].function, function);
        if (strcmp(counts[i].function, function) == 0) {
            counts[i].calls++;
            return;
        }
    }
}

static CUresult apply(rule_t *rule, const char *function, bool from_gyre)
{
    if ((rule->only_gyre && !from_gyre) || (rule->function[0] && strcmp(rule->function, function) != 0))
        return CUDA_SUCCESS;
    rule->seen++;
    if (rule->seen < rule->first || rule->seen > rule->last)
        return CUDA_SUCCESS;
    if (rule->rank != EVERY_RANK && rule->rank != gyre_emu_rank())
        return CUDA_SUCCESS;
    bool allocates = strstr(function, "Alloc") || strstr(function, "Create");
    CUresult code = rule->code ? (CUresult)rule->code : allocates ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
    if (rule->seen == rule->first)
        gyre_emu_say("failing %s with error %d (call %ld%s)", function, code, rule->seen,
                     rule->last > rule->first ? " and all later ones" : "");
    return code;
}

CUresult gyre_emu_failure_due(const char *symbol, const void *caller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    if (malformed)
        return CUDA_ERROR_INVALID_VALUE;
    if (rule_count == 0 && !counting)
        return CUDA_SUCCESS;

    char function[NAME_BYTES];
    plain_name(function, symbol);
    bool from_gyre = is_gyre(caller);
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    if (from_gyre)
        count_call(function);
    for (int i = 0; i < rule_count; i++) {
        CUresult due = apply(&rules[i], function, from_gyre);
        result = result ? result : due;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static size_t largest_grid;

void gyre_emu_count_grid(size_t blocks)
{
    if (!counting)
        return;
    pthread_mutex_lock(&lock);
    largest_grid = blocks > largest_grid ? blocks : largest_grid;
    pthread_mutex_unlock(&lock);
}

void gyre_emu_failures_report(void)
{
    if (!counting)
        return;
    long total = 0;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST_FUNCTIONS && counts[i].calls; i++) {
        gyre_emu_say("count " GYRE_PREFIX "%s %ld", counts[i].function, counts[i].calls);
        total += counts[i].calls;
    }
    gyre_emu_say("largest grid %zu", largest_grid);
    pthread_mutex_unlock(&lock);
    gyre_emu_say("count gyre %ld", total);
}
