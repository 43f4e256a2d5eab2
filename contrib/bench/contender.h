/* A contender: a method, and the circumstances that it runs in. On the command line, METHOD:VARIANT:VARIANT. */
#pragma once

#include "coll/algorithms/collective.h"
#include "contrib/bench/memory.h"

enum { GYRE_BENCH_MOST_SETS = 64, GYRE_BENCH_MOST_SETTINGS = 4, GYRE_BENCH_WORD = 64 };

typedef enum {
    GYRE_BENCH_BLOCKING,
    GYRE_BENCH_NONBLOCKING,
    GYRE_BENCH_PERSISTENT,
    GYRE_BENCH_ENQUEUED,
    GYRE_BENCH_GRAPH
} gyre_bench_form_t;
typedef enum {
    GYRE_BENCH_FLOAT,
    GYRE_BENCH_DOUBLE,
    GYRE_BENCH_COMPLEX,
    GYRE_BENCH_INT8,
    GYRE_BENCH_FLOAT16,
    GYRE_BENCH_BFLOAT16
} gyre_bench_type_t;
typedef enum { GYRE_BENCH_ALIGNED, GYRE_BENCH_MISALIGNED, GYRE_BENCH_SKEWED } gyre_bench_alignment_t;

/* A control variable of MPI, and its value for one measurement. */
typedef struct {
    char name[GYRE_BENCH_WORD], value[GYRE_BENCH_WORD];
} gyre_bench_setting_t;

typedef struct {
    char label[4 * GYRE_BENCH_WORD];
    const struct gyre_bench_method *method;
    gyre_collective_t collective; /* in place of the table's; GYRE_CALL_KINDS for none */
    gyre_bench_form_t form;
    gyre_bench_type_t type;
    gyre_bench_kind_t kind;
    gyre_bench_alignment_t alignment;
    int sets;                         /* pairs of buffers, used in turn */
    int overlap;                      /* host work between start and wait, as a multiple of the call's own time */
    bool kernel_before, kernel_after; /* a kernel as long as the call is launched before its start, or after that */
    bool in_place, strided;
    bool fresh;   /* new buffers for each call */
    bool first;   /* a new communicator for each call */
    bool compute; /* a kernel writes the input before each call */
    bool held;    /* also measure the device memory that the calls take */
    int setting_count;
    gyre_bench_setting_t settings[GYRE_BENCH_MOST_SETTINGS];
} gyre_bench_contender_t;

/* `shared` holds variants for every contender, which those in `text` override. Errors go to trouble.h. */
bool gyre_bench_contender_parse(const char *text, const char *shared, gyre_bench_contender_t *contender);

bool gyre_bench_contender_needs_gpu(const gyre_bench_contender_t *contender);

/* GYRE_CALL_KINDS if the benchmark has none of that name. */
gyre_collective_t gyre_bench_collective_named(const char *name);

static inline bool gyre_bench_in_rounds(const gyre_bench_contender_t *contender)
{
    return contender->form >= GYRE_BENCH_ENQUEUED;
}

static inline bool gyre_bench_beside_kernel(const gyre_bench_contender_t *contender)
{
    return contender->kernel_before || contender->kernel_after;
}

/* Bytes of one of the scalars that an element consists of. */
static inline size_t gyre_bench_scalar_size(gyre_bench_type_t type)
{
    if (type == GYRE_BENCH_INT8)
        return 1;
    if (type >= GYRE_BENCH_FLOAT16)
        return 2;
    return type == GYRE_BENCH_DOUBLE ? sizeof(double) : sizeof(float);
}

static inline size_t gyre_bench_element_size(gyre_bench_type_t type)
{
    return gyre_bench_scalar_size(type) * (type == GYRE_BENCH_COMPLEX ? 2 : 1);
}
