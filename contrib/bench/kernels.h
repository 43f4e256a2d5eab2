/* What the host and the benchmark's own kernels agree on. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    GYRE_BENCH_THREADS = 256,
    GYRE_BENCH_BARE_RANKS = 16,
    GYRE_BENCH_VECTOR_FLOATS = 4,
};

typedef struct {
    uint64_t input[GYRE_BENCH_BARE_RANKS];
    uint64_t output[GYRE_BENCH_BARE_RANKS];
    uint64_t begin, end; /* this launch's slice, in vectors */
    uint64_t counter;    /* in device memory, 0 between launches */
    uint64_t flag;       /* in pinned host memory; gets `ticket` when all is written */
    uint32_t ticket;
    uint32_t tail; /* floats after `end` */
    uint32_t ranks;
} gyre_bench_bare_t;

/* kernels.cu as a fatbin. Its size is 0 in a build without nvcc. */
extern const unsigned char gyre_bench_image[];
extern const size_t gyre_bench_image_size;
