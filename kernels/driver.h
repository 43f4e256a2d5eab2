/* The CUDA driver, opened at run time: whichever libcuda.so.1 the loader finds. */
#pragma once

#include "kernels/cuda_api.h"

#include <stdbool.h>

typedef struct {
#define GYRE_MEMBER(name, suffix, parameters) CUresult(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    GYRE_CUDA_FUNCTIONS(GYRE_MEMBER)
#undef GYRE_MEMBER
} gyre_driver_t;

/* Filled by gyre_driver_open. A function that the driver lacks answers CUDA_ERROR_NOT_SUPPORTED. */
extern gyre_driver_t gyre_cuda;

/* Is there a driver? Opens it the first time, silently, and does not initialise it. Safe on any thread. */
bool gyre_driver_open(void);

/* Of an open driver; NULL if it has none by this name. */
void *gyre_driver_symbol(const char *symbol);

const char *gyre_driver_error(CUresult result);
