/* What the emulator's tests share. The driver starts once in a process, so each test runs in a child of its own. */
#pragma once

#include "base/numbers.h"
#include "tests/emulator/cuda_extra.h"
#include "tests/unit/emulator/test_kernels.h"

#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <cmocka.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE(name, suffix, parameters) CUresult name parameters;
GYRE_EMULATED_FUNCTIONS(DECLARE)
#undef DECLARE

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)
#define FAILS(call, error) assert_int_equal(call, CUDA_ERROR_##error)

/* clang-format off */
#define ISOLATED(test) {.name = #test, .test_func = run_isolated, .initial_state = (void *)(test)}
/* clang-format on */

void run_isolated(void **test);

/* Runs a function in a child. `finish` expects that child to succeed. */
pid_t spawn(void (*function)(void));
void finish(pid_t child);

/* Sets GYRE_EMULATOR_TOPOLOGY to a file of tests/machines. */
void use_machine(const char *name);

/* cuInit, and that device's primary context. */
CUcontext start(CUdevice device);

CUdeviceptr allocate(size_t bytes);
CUstream new_stream(unsigned flags);
uint32_t word_at(CUdeviceptr address);
size_t bytes_in_use(void);
uint64_t attribute_of(CUdeviceptr address, int attribute);
bool host_can_read(CUdeviceptr address);

CUfunction kernel_named(const char *name);
CUresult launch(const char *name, unsigned blocks, CUstream stream, test_launch_t parameter);

/* Holds a stream up until the semaphore is posted. */
void block_stream(CUstream stream, sem_t *gate);

/* Checks that `call` returns only after a kernel that is running on another stream has ended. */
void expect_wait_for_kernel(CUresult (*call)(CUdeviceptr), CUdeviceptr address);

int run_setting_tests(void);
int run_context_tests(void);
int run_memory_tests(void);
int run_stream_tests(void);
int run_ipc_tests(void);
int run_kernel_tests(void);
