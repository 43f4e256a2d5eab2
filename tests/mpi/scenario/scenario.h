/* A scenario is a short MPI program that checks itself. Most are built from the sums of floats below. */
#pragma once

#include "tests/mpi/support/buffer.h"
#include "tests/mpi/support/call.h"
#include "tests/mpi/support/harness.h"

typedef struct scenario {
    const char *name;
    void (*run)(void);
    enum { NEEDS_GPU, NEEDS_THREADS, NEEDS_NO_GPU } needs;
    struct scenario *next;
} scenario_t;

void scenario_register(scenario_t *scenario);

/* Starts a definition. This rank's GPU is current in the body, unless it says NEEDS_NO_GPU. */
#define SCENARIO(name, needs)                                                                                          \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void register_##name(void)                                                     \
    {                                                                                                                  \
        static scenario_t scenario = {#name, name, needs, NULL};                                                       \
        scenario_register(&scenario);                                                                                  \
    }                                                                                                                  \
    static void name(void)

/* The size that a user reported if GYRE_TEST_FULL is set, and otherwise one that keeps the suite quick. */
size_t scenario_size(size_t quick, size_t full);

/* A barrier of MPI_COMM_WORLD from point-to-point messages, which gyre does not see. */
void scenario_meet(void);

/* A duplicate of MPI_COMM_WORLD that has seen device memory. */
MPI_Comm scenario_warm_world(void);

/* Float i of the pattern (factor, salt) is factor * (1 + (i + salt) mod 251). */
void floats_write(const buffer_t *buffer, int factor, size_t salt);
void floats_expect(const buffer_t *buffer, int factor, size_t salt);

static inline int floats_in(const buffer_t *buffer)
{
    return (int)(buffer->bytes / sizeof(float));
}

/* A sum to which each rank brings the pattern with factor rank + 1: on four ranks the result has factor 10. */
typedef struct {
    MPI_Comm comm;
    buffer_t input, output; /* the same buffer for a sum in place */
    size_t salt;
} sum_t;

sum_t sum_create(MPI_Comm comm, memory_t kind, size_t floats);
void sum_destroy(sum_t *sum);

/* Writes the next input. */
void sum_fill(sum_t *sum);
call_t sum_call(const sum_t *sum, form_t form);
void sum_verify(const sum_t *sum);

/* Fills, calls MPI_Allreduce in the given form, and verifies. */
void sum_run(sum_t *sum, form_t form);

/* A whole sum on new buffers, run twice because peers map a buffer from its second use on. */
void sum_twice(MPI_Comm comm, memory_t kind, size_t floats, form_t form);
