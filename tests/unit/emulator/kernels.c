/* Kernels on the emulator: their launch, their faults, and the CPU platform. */
#include "tests/unit/emulator/support.h"

#include <math.h>

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags);

enum { WORDS = 1000 };

static void every_thread_of_every_block_runs(void)
{
    uint32_t sent[WORDS], received[WORDS];
    for (uint32_t i = 0; i < WORDS; i++)
        sent[i] = i * i;
    start(0);
    CUdeviceptr from = allocate(sizeof sent), to = allocate(sizeof sent);
    OK(cuMemcpyHtoD(from, sent, sizeof sent));
    OK(launch("test_copy", 3, NULL, (test_launch_t){to, from, WORDS}));
    OK(cuMemcpyDtoH(received, to, sizeof received));
    assert_memory_equal(received, sent, sizeof sent);
}

static void launches_are_checked(void)
{
    CUmodule module;
    CUfunction function;
    void *parameters[] = {&(test_launch_t){0}};
    start(0);
    OK(cuModuleLoadData(&module, ""));
    OK(cuModuleGetFunction(&function, module, "gyre_move_short"));
    FAILS(cuModuleGetFunction(&function, module, "missing"), NOT_FOUND);
    OK(cuModuleGetFunction(&function, module, "test_copy"));
    FAILS(cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, NULL, parameters, NULL), INVALID_VALUE);
    FAILS(cuLaunchKernel(function, 1, 1, 1, TEST_THREADS + 1, 1, 1, 0, NULL, parameters, NULL), INVALID_VALUE);
    start(1);
    FAILS(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL), INVALID_HANDLE);
    start(0);
    OK(cuModuleUnload(module));
    FAILS(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL), INVALID_HANDLE);
}

/* Copies a word from that address, and expects an error that sticks until device 0 is reset. */
static void expect_fault(CUdeviceptr from, CUresult error)
{
    CUdeviceptr address;
    OK(launch("test_copy", 1, NULL, (test_launch_t){allocate(4), from, 1}));
    assert_int_equal(cuStreamSynchronize(NULL), error);
    assert_int_equal(cuStreamQuery(NULL), error);
    assert_int_equal(cuMemAlloc(&address, 1), error);
    OK(cuDevicePrimaryCtxReset(0));
    start(0);
    OK(cuCtxSynchronize());
}

static void bad_accesses_stick(void)
{
    uint32_t pageable = 0;
    start(0);
    expect_fault(allocate(7) + 4, CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_fault(allocate(8) - 4, CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_fault(allocate(8) + 2, CUDA_ERROR_MISALIGNED_ADDRESS);
    expect_fault((uintptr_t)&pageable, CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void another_gpu_needs_peer_access(void)
{
    CUcontext other = start(1);
    CUdeviceptr theirs = allocate(4);
    start(0);
    expect_fault(theirs, CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuCtxEnablePeerAccess(other, 0));
    OK(launch("test_copy", 1, NULL, (test_launch_t){allocate(4), theirs, 1}));
    OK(cuCtxSynchronize());
}

static void the_blocks_of_a_waiting_kernel_meet(void)
{
    const unsigned blocks = 4, last = 2;
    start(0);
    CUdeviceptr flags = allocate(blocks * sizeof(uint64_t)), counter = allocate(4);
    OK(cuMemsetD8Async(flags, 0, blocks * sizeof(uint64_t), NULL));
    OK(cuMemsetD32Async(counter, 0, 1, NULL));
    OK(launch("test_meet", blocks, NULL, (test_launch_t){flags, counter, last}));
    assert_int_equal(word_at(counter), blocks % (last + 1));
}

static void a_fault_ends_the_blocks_that_wait(void)
{
    start(0);
    CUdeviceptr flags = allocate(sizeof(uint64_t));
    OK(launch("test_meet", 2, NULL, (test_launch_t){flags, allocate(4), 1}));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

static CUresult load_module(CUdeviceptr unused)
{
    CUmodule module;
    return cuModuleLoadData(&module, &unused);
}

static void loading_waits_for_kernels(void)
{
    start(0);
    expect_wait_for_kernel(load_module, 0);
}

static void halves_round_to_nearest_even(void)
{
    static const float pairs[][2] = {
        {-0.0F, -0.0F},        {1.0F, 1.0F},         {2049.0F, 2048.0F},     {2051.0F, 2052.0F},
        {-2047.75F, -2048.0F}, {65519.0F, 65504.0F}, {65520.0F, INFINITY},   {-INFINITY, -INFINITY},
        {0x1p-24F, 0x1p-24F},  {0x1p-25F, 0.0F},     {0x1.8p-24F, 0x1p-23F}, {0x1.ffep-15F, 0x1p-14F},
        {0.1F, 0x1.998p-4F},   {NAN, NAN},
    };
    float *values;
    start(0);
    OK(cuMemAllocHost((void **)&values, sizeof pairs));
    for (size_t i = 0; i < GYRE_LENGTH(pairs); i++)
        values[i] = pairs[i][0];
    OK(launch("test_round_to_half", 1, NULL,
              (test_launch_t){(uintptr_t)values, (uintptr_t)values, GYRE_LENGTH(pairs)}));
    OK(cuCtxSynchronize());
    for (size_t i = 0; i < GYRE_LENGTH(pairs); i++)
        assert_memory_equal(&values[i], &pairs[i][1], sizeof(float));
}

int run_kernel_tests(void)
{
    const struct CMUnitTest kernels[] = {
        ISOLATED(every_thread_of_every_block_runs),
        ISOLATED(launches_are_checked),
        ISOLATED(bad_accesses_stick),
        ISOLATED(another_gpu_needs_peer_access),
        ISOLATED(the_blocks_of_a_waiting_kernel_meet),
        ISOLATED(a_fault_ends_the_blocks_that_wait),
        ISOLATED(loading_waits_for_kernels),
        ISOLATED(halves_round_to_nearest_even),
    };
    return cmocka_run_group_tests(kernels, NULL, NULL);
}
