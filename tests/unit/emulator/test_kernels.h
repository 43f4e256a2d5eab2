/* The parameter of the kernels in test_kernels.cpp. */
#ifndef GYRE_TESTS_UNIT_EMULATOR_TEST_KERNELS_H
#define GYRE_TESTS_UNIT_EMULATOR_TEST_KERNELS_H

#include <stdint.h>

enum { TEST_THREADS = 32 };

typedef struct {
    uint64_t to, from, count;
} test_launch_t;

#endif
