/* A buffer of any kind beside one in host memory. A test makes each call on both, and compares them. */
#pragma once

#include "tests/mpi/scenario/scenario.h"

enum { TWIN_BYTES = 96 << 10, TWIN_TYPES = 7 };

typedef struct {
    buffer_t side[2]; /* the first is host memory */
} twins_t;

twins_t twins_create(memory_t kind);
void twins_destroy(twins_t *twins);
void twins_fill(const twins_t *twins, int salt);
void twins_compare(const twins_t *twins);

typedef struct {
    void *at;
    int count;
    MPI_Datatype type;
} data_t;

/* One of TWIN_TYPES ways to lay data out in such a buffer. The caller frees the type. */
data_t twin_data(const buffer_t *buffer, int shape);
