/* A kernel of the program's that runs until it is told to stop, on a real GPU or the emulator. Whatever waits for it
 * hangs the test, so no test of "does not wait" needs a clock. */
#pragma once

#include "tests/mpi/support/buffer.h"

typedef struct {
    CUmodule module;
    CUfunction function;
    CUstream stream; /* non-blocking */
    buffer_t flag;
} spinner_t;

spinner_t spinner_create(void);
void spinner_destroy(spinner_t *spinner);

/* Returns once the kernel runs. */
void spinner_start(const spinner_t *spinner);

/* The first is safe on any thread, and calls no CUDA function. The second also waits for the kernel. */
void spinner_release(const spinner_t *spinner);
void spinner_stop(const spinner_t *spinner);
