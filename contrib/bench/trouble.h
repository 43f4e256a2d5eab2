/* Why the present measurement cannot go on. The first reason stays until it is cleared, so code may carry on to the
 * next point where the ranks compare notes, and none of them is left waiting. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum { GYRE_BENCH_FINE, GYRE_BENCH_UNAVAILABLE, GYRE_BENCH_FAILED } gyre_bench_state_t;

typedef struct {
    gyre_bench_state_t state;
    char reason[400];
} gyre_bench_trouble_t;

extern gyre_bench_trouble_t gyre_bench_trouble;

void gyre_bench_note(gyre_bench_state_t state, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Both are false, for the caller to return. */
#define gyre_bench_skip(...) (gyre_bench_note(GYRE_BENCH_UNAVAILABLE, __VA_ARGS__), false)
#define gyre_bench_fail(...) (gyre_bench_note(GYRE_BENCH_FAILED, __VA_ARGS__), false)

/* Returns the trouble so far and forgets it. */
gyre_bench_trouble_t gyre_bench_clear(void);

/* Collective. Are all ranks fine? If not, all get the gravest reason. */
bool gyre_bench_agree(MPI_Comm comm);

/* Is this the result of an MPI call that succeeded? */
bool gyre_bench_mpi_ok(int result, const char *what);

/* Ends the process with a message that names `what` unless it is called again within `seconds`. 0 turns it off. */
void gyre_bench_watch(unsigned seconds, const char *what);

/* Zeroed host memory for small things. Ends the process if there is none. */
void *gyre_bench_calloc(size_t count, size_t each);
