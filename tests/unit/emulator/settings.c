/* The emulator's settings, and its symbols. */
#include "tests/unit/emulator/support.h"

#include <dlfcn.h>

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status);

static int device_count(void)
{
    int count;
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    return count;
}

static int device_attribute(int attribute, CUdevice device)
{
    int value;
    OK(cuDeviceGetAttribute(&value, attribute, device));
    return value;
}

static void has_eight_distinct_gpus(void)
{
    CUuuid first, second;
    assert_int_equal(device_count(), 8);
    OK(cuDeviceGetUuid(&first, 0));
    OK(cuDeviceGetUuid(&second, 7));
    assert_memory_not_equal(&first, &second, sizeof first);
    FAILS(cuDeviceGetUuid(&first, 8), INVALID_DEVICE);
    assert_int_equal(device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0), 2);
    assert_false(device_attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0));
    assert_false(device_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 0));
}

static void may_have_no_gpu(void)
{
    int count;
    setenv("GYRE_EMULATOR_GPUS", "0", 1);
    FAILS(cuInit(0), NO_DEVICE);
    FAILS(cuDeviceGetCount(&count), NOT_INITIALIZED);
}

static void refuses_a_bad_number(void)
{
    setenv("GYRE_EMULATOR_GPUS", "many", 1);
    FAILS(cuInit(0), INVALID_VALUE);
}

static void refuses_a_gpu_without_sms(void)
{
    setenv("GYRE_EMULATOR_SMS", "0", 1);
    FAILS(cuInit(0), INVALID_VALUE);
}

static void refuses_a_broken_peer_that_is_not_there(void)
{
    setenv("GYRE_EMULATOR_BROKEN_PEERS", "0>1,0>8", 1);
    FAILS(cuInit(0), INVALID_VALUE);
}

static void shows_the_visible_devices(void)
{
    char id[16];
    setenv("CUDA_VISIBLE_DEVICES", "5,2,-1,3", 1);
    assert_int_equal(device_count(), 2);
    OK(cuDeviceGetPCIBusId(id, sizeof id, 0));
    assert_string_equal(id, "0000:06:00.0");
    assert_int_equal(device_attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 1), 3);
}

static void reports_mps(void)
{
    setenv("GYRE_EMULATOR_MPS", "1", 1);
    start(0);
    assert_true(device_attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0));
}

static void peermem_shows_device_memory_to_the_host(void)
{
    setenv("GYRE_EMULATOR_PEERMEM", "1", 1);
    start(0);
    assert_true(device_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 0));
    CUdeviceptr address = allocate(4);
    *(uint32_t *)(uintptr_t)address = 42;
    assert_int_equal(word_at(address), 42);
    OK(cuMemFree(address));
    assert_false(host_can_read(address));
}

static void runs_out_of_memory(void)
{
    CUdeviceptr second;
    setenv("GYRE_EMULATOR_MEMORY", "3M", 1);
    start(0);
    CUdeviceptr first = allocate(2 * GYRE_MIB);
    FAILS(cuMemAlloc(&second, 2 * GYRE_MIB), OUT_OF_MEMORY);
    FAILS(cuMemAlloc(&second, SIZE_MAX), OUT_OF_MEMORY);
    OK(cuMemFree(first));
    OK(cuMemAlloc(&second, 2 * GYRE_MIB));
}

static void fails_the_chosen_calls(void)
{
    CUdeviceptr address;
    CUstream stream;
    setenv("PMIX_RANK", "3", 1);
    setenv("GYRE_EMULATOR_FAIL", "cuMemAlloc:2@3,cuCtxSynchronize:2+=719,cuStreamCreate@2,cuMemFree_v2,gyre", 1);
    start(0);
    OK(cuMemAlloc(&address, 1));
    FAILS(cuMemAlloc(&address, 1), OUT_OF_MEMORY);
    OK(cuMemAlloc(&address, 1));
    OK(cuCtxSynchronize());
    FAILS(cuCtxSynchronize(), LAUNCH_FAILED);
    FAILS(cuCtxSynchronize(), LAUNCH_FAILED);
    OK(cuStreamCreate(&stream, 0));
    FAILS(cuMemFree(address), UNKNOWN);
}

static void refuses_to_fail_an_unknown_function(void)
{
    setenv("GYRE_EMULATOR_FAIL", "cuMemAloc:1", 1);
    FAILS(cuInit(0), INVALID_VALUE);
}

static void becomes_the_machine_of_a_file(void)
{
    int can;
    use_machine("pairs4.xml");
    assert_int_equal(device_count(), 4);
    assert_int_equal(device_attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 2), 0x9b);
    OK(cuDeviceCanAccessPeer(&can, 2, 3));
    assert_true(can);
}

static void refuses_a_missing_file(void)
{
    use_machine("missing.xml");
    FAILS(cuInit(0), INVALID_VALUE);
}

static void expect_function(const char *name, int version, uint64_t flags, const char *symbol)
{
    void *function;
    int status;
    OK(cuGetProcAddress_v2(name, &function, version, flags, &status));
    assert_non_null(function);
    assert_ptr_equal(function, dlsym(RTLD_DEFAULT, symbol));
}

static void exports_every_function(void)
{
#define EXPECT(name, suffix, parameters) expect_function(#name, 11030, 0, #name #suffix);
    GYRE_EMULATED_FUNCTIONS(EXPECT)
#undef EXPECT
    expect_function("cuCtxCreate", 13000, 0, "cuCtxCreate_v4");
    expect_function("cuMemcpyDtoH", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, "cuMemcpyDtoH_v2_ptds");
    void *function;
    int status;
    OK(cuGetProcAddress_v2("cuNothing", &function, 12000, 0, &status));
    assert_int_equal(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

int run_setting_tests(void)
{
    const struct CMUnitTest settings[] = {
        ISOLATED(has_eight_distinct_gpus),
        ISOLATED(may_have_no_gpu),
        ISOLATED(refuses_a_bad_number),
        ISOLATED(refuses_a_gpu_without_sms),
        ISOLATED(refuses_a_broken_peer_that_is_not_there),
        ISOLATED(shows_the_visible_devices),
        ISOLATED(reports_mps),
        ISOLATED(peermem_shows_device_memory_to_the_host),
        ISOLATED(runs_out_of_memory),
        ISOLATED(fails_the_chosen_calls),
        ISOLATED(refuses_to_fail_an_unknown_function),
        ISOLATED(becomes_the_machine_of_a_file),
        ISOLATED(refuses_a_missing_file),
        ISOLATED(exports_every_function),
    };
    return cmocka_run_group_tests(settings, NULL, NULL);
}
