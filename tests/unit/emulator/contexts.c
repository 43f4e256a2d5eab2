/* The life of the emulated driver and of its contexts. */
#include "tests/unit/emulator/support.h"

#include <pthread.h>

static void expect_no_driver(void)
{
    CUcontext context;
    int type, attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    FAILS(cuCtxGetCurrent(&context), NOT_INITIALIZED);
    FAILS(cuPointerGetAttributes(1, &attribute, (void *[]){&type}, (uintptr_t)&type), NOT_INITIALIZED);
}

static void needs_init(void)
{
    int version;
    const char *name;
    expect_no_driver();
    OK(cuDriverGetVersion(&version));
    OK(cuGetErrorName(CUDA_ERROR_NOT_READY, &name));
    assert_string_equal(name, "CUDA_ERROR_NOT_READY");
}

static void is_lost_in_a_fork(void)
{
    start(0);
    finish(spawn(expect_no_driver));
}

static void *expect_no_context(void *unused)
{
    CUdeviceptr address;
    CUcontext context;
    OK(cuCtxGetCurrent(&context));
    assert_null(context);
    FAILS(cuMemAlloc(&address, 1), INVALID_CONTEXT);
    FAILS(cuStreamQuery(NULL), INVALID_CONTEXT);
    FAILS(cuCtxPopCurrent(&context), INVALID_CONTEXT);
    return unused;
}

static void each_thread_needs_a_context(void)
{
    pthread_t thread;
    OK(cuInit(0));
    expect_no_context(NULL);
    start(0);
    assert_int_equal(pthread_create(&thread, NULL, expect_no_context, NULL), 0);
    pthread_join(thread, NULL);
}

static void contexts_stack(void)
{
    CUcontext primary = start(1), own, popped;
    CUdevice device;
    OK(cuCtxCreate(&own, 0, 3));
    OK(cuCtxPushCurrent(primary));
    OK(cuCtxPopCurrent(&popped));
    assert_ptr_equal(popped, primary);
    OK(cuCtxGetDevice(&device));
    assert_int_equal(device, 3);
    OK(cuCtxDestroy(own));
    OK(cuCtxGetDevice(&device));
    assert_int_equal(device, 1);
    FAILS(cuCtxPushCurrent(own), CONTEXT_IS_DESTROYED);
    FAILS(cuCtxPushCurrent((CUcontext)&device), INVALID_CONTEXT);
}

static void reset_destroys_everything_but_the_pointer(void)
{
    static char host[64];
    CUcontext before = start(0);
    CUdeviceptr address = allocate(GYRE_MIB);
    CUstream stream = new_stream(0);
    CUfunction function = kernel_named("test_copy");
    CUevent event;
    int blocks;
    OK(cuEventCreate(&event, 0));
    OK(cuMemHostRegister(host, sizeof host, 0));
    OK(cuMemsetD8Async(address, 1, GYRE_MIB, stream));

    OK(cuDevicePrimaryCtxReset(0));
    FAILS(cuCtxSynchronize(), CONTEXT_IS_DESTROYED);
    assert_ptr_equal(start(0), before);
    new_stream(0);
    assert_int_equal(bytes_in_use(), 0);
    FAILS(cuMemFree(address), INVALID_VALUE);
    FAILS(cuStreamQuery(stream), INVALID_HANDLE);
    FAILS(cuEventQuery(event), INVALID_HANDLE);
    FAILS(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, 1, 0), INVALID_HANDLE);
    FAILS(cuMemHostUnregister(host), HOST_MEMORY_NOT_REGISTERED);
}

static void the_last_release_destroys(void)
{
    unsigned flags;
    int active;
    start(0);
    start(0);
    for (int left = 1; left >= 0; left--) {
        OK(cuDevicePrimaryCtxRelease(0));
        OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
        assert_int_equal(active, left);
    }
    FAILS(cuDevicePrimaryCtxRelease(0), INVALID_CONTEXT);
}

int run_context_tests(void)
{
    const struct CMUnitTest contexts[] = {
        ISOLATED(needs_init),
        ISOLATED(is_lost_in_a_fork),
        ISOLATED(each_thread_needs_a_context),
        ISOLATED(contexts_stack),
        ISOLATED(reset_destroys_everything_but_the_pointer),
        ISOLATED(the_last_release_destroys),
    };
    return cmocka_run_group_tests(contexts, NULL, NULL);
}
