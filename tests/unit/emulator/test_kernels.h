/* The parameter of the kernels in test_kernels.cpp. */
#pragma once

#include <stdint.h>

enum { TEST_THREADS = 32 };

typedef struct {
    uint64_t to, from, count;
} test_launch_t;
