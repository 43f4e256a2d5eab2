/* The emulator's kinds of memory, and its copies. */
#include "tests/unit/emulator/support.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define GRANULE (2 * GYRE_MIB)

static const CUmemLocation first_device = {.type = CU_MEM_LOCATION_TYPE_DEVICE};

static void only_managed_memory_is_open_to_the_host(void)
{
    CUdeviceptr pool, managed;
    start(0);
    OK(cuMemAllocAsync(&pool, 4, NULL));
    OK(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
    assert_false(host_can_read(allocate(4)));
    assert_false(host_can_read(pool));
    OK(cuMemsetD32Async(managed, 0x01020304, 1, NULL));
    OK(cuCtxSynchronize());
    assert_int_equal(*(uint32_t *)(uintptr_t)managed, 0x01020304);
}

static void allocations_promise_no_more_than_cuda(void)
{
    char host[101];
    start(0);
    CUdeviceptr address = allocate(100);
    assert_int_equal(address % 512, 256);
    assert_int_not_equal(word_at(address), 0);
    OK(cuMemcpyDtoH(host, address, 100));
    FAILS(cuMemcpyDtoH(host, address, 101), INVALID_VALUE);
    FAILS(cuMemcpy((uintptr_t)host, address + 100, 1), INVALID_VALUE);
    FAILS(cuMemcpyHtoD((uintptr_t)host, host, 1), INVALID_VALUE);
    FAILS(cuMemsetD32Async(address + 2, 0, 1, NULL), INVALID_VALUE);
    FAILS(cuMemFree(address + 4), INVALID_VALUE);
}

static void an_address_comes_back_with_another_id(void)
{
    start(0);
    CUdeviceptr address = allocate(1000);
    uint64_t id = attribute_of(address, CU_POINTER_ATTRIBUTE_BUFFER_ID);
    OK(cuMemFree(address));
    assert_int_equal(allocate(1000), address);
    assert_int_not_equal(attribute_of(address, CU_POINTER_ATTRIBUTE_BUFFER_ID), id);
}

static void expect_kind(CUdeviceptr address, int type, CUcontext context, bool shareable)
{
    CUipcMemHandle handle;
    assert_int_equal(attribute_of(address + 1, CU_POINTER_ATTRIBUTE_MEMORY_TYPE), type);
    assert_int_equal(attribute_of(address + 1, CU_POINTER_ATTRIBUTE_CONTEXT), (uintptr_t)context);
    assert_int_equal(attribute_of(address + 1, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), type ? address : 0);
    assert_int_equal(attribute_of(address + 1, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE), shareable);
    assert_int_equal(cuIpcGetMemHandle(&handle, address), shareable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
}

/* Two granules of different allocations, side by side. */
static CUdeviceptr map_virtual(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = first_device};
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, 2 * GRANULE, 0, 0, 0));
    for (size_t at = 0; at < 2 * GRANULE; at += GRANULE) {
        CUmemGenericAllocationHandle handle;
        OK(cuMemCreate(&handle, GRANULE, &properties, 0));
        OK(cuMemMap(address + at, GRANULE, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    OK(cuMemSetAccess(address, 2 * GRANULE, &(CUmemAccessDesc){first_device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    return address;
}

static void pointers_tell_their_kind(void)
{
    CUcontext context = start(0);
    CUdeviceptr pool, managed;
    void *pinned;
    int value;
    OK(cuMemAllocAsync(&pool, 8, NULL));
    OK(cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL));
    OK(cuMemAllocHost(&pinned, 8));
    expect_kind(allocate(8), CU_MEMORYTYPE_DEVICE, context, true);
    expect_kind(pool, CU_MEMORYTYPE_DEVICE, NULL, false);
    expect_kind(map_virtual(), CU_MEMORYTYPE_DEVICE, NULL, false);
    expect_kind(managed, CU_MEMORYTYPE_DEVICE, context, false);
    expect_kind((uintptr_t)pinned, CU_MEMORYTYPE_HOST, context, false);
    expect_kind((uintptr_t)&value, 0, NULL, false);
    assert_true(attribute_of(managed, CU_POINTER_ATTRIBUTE_IS_MANAGED));
    FAILS(cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&value), INVALID_VALUE);
}

static void virtual_mappings_join_up(void)
{
    uint32_t words[2] = {11, 22};
    start(0);
    CUdeviceptr address = map_virtual();
    OK(cuMemcpyHtoD(address + GRANULE - 4, words, sizeof words));
    assert_int_equal(word_at(address + GRANULE), 22);
    assert_int_equal(attribute_of(address + GRANULE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), address);
    assert_int_equal(attribute_of(address, CU_POINTER_ATTRIBUTE_RANGE_SIZE), 2 * GRANULE);
    assert_int_equal(bytes_in_use(), 2 * GRANULE);
    FAILS(cuMemAddressFree(address, 2 * GRANULE), INVALID_VALUE);
    OK(cuMemUnmap(address, 2 * GRANULE));
    OK(cuMemAddressFree(address, 2 * GRANULE));
    assert_int_equal(bytes_in_use(), 0);
}

static void a_pool_frees_in_stream_order(void)
{
    CUdeviceptr address;
    sem_t gate;
    start(0);
    OK(cuMemAllocAsync(&address, GYRE_MIB, NULL));
    block_stream(NULL, &gate);
    OK(cuMemFreeAsync(address, NULL));
    assert_true(bytes_in_use() >= GYRE_MIB);
    sem_post(&gate);
    OK(cuStreamSynchronize(NULL));
    assert_int_equal(bytes_in_use(), 0);
}

static void reaches_beyond_four_gib(void)
{
    const size_t far = 4 * GYRE_GIB;
    start(0);
    CUdeviceptr address = allocate(far + GYRE_MIB);
    OK(cuMemsetD32Async(address, 1, 2, NULL));
    OK(cuMemsetD32Async(address + far, 2, 1, NULL));
    OK(launch("test_copy", 1, NULL, (test_launch_t){address + far + 4, address, 1}));
    assert_int_equal(word_at(address), 1);
    assert_int_equal(word_at(address + far), 2);
    assert_int_equal(word_at(address + far + 4), 1);
}

static void copies_rows(void)
{
    char back[9] = "";
    start(0);
    CUdeviceptr address = allocate(8);
    OK(cuMemsetD8Async(address, '.', 8, NULL));
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = "ab-cd",
                          .srcPitch = 3,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = address,
                          .dstXInBytes = 1,
                          .dstPitch = 4,
                          .WidthInBytes = 2,
                          .Height = 2};
    OK(cuMemcpy2DAsync(&copy, NULL));
    OK(cuMemcpyDtoH(back, address, 8));
    assert_string_equal(back, ".ab..cd.");
}

static char *map_file(int file, size_t bytes)
{
    assert_int_equal(ftruncate(file, (off_t)bytes), 0);
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

static void registers_memory_but_not_files(void)
{
    char name[] = "/tmp/gyre-emulator-XXXXXX";
    CUdeviceptr address;
    start(0);
    char *shared = map_file(memfd_create("test", 0), GYRE_MIB), *file = map_file(mkstemp(name), GYRE_MIB);
    unlink(name);
    FAILS(cuMemHostRegister(file, GYRE_MIB, 0), INVALID_VALUE);
    FAILS(cuMemHostGetDevicePointer(&address, shared, 0), INVALID_VALUE);
    OK(cuMemHostRegister(shared, GYRE_MIB, CU_MEMHOSTREGISTER_DEVICEMAP));
    FAILS(cuMemHostRegister(shared + 8, 8, 0), HOST_MEMORY_ALREADY_REGISTERED);
    OK(cuMemHostGetDevicePointer(&address, shared, 0));
    shared[0] = 'x';
    OK(launch("test_copy", 1, NULL, (test_launch_t){address + 4, address, 1}));
    OK(cuMemHostUnregister(shared));
    assert_int_equal(shared[4], 'x');
}

static CUresult free_host(CUdeviceptr address)
{
    return cuMemFreeHost((void *)(uintptr_t)address);
}

static void freeing_waits_for_kernels(void)
{
    void *pinned;
    start(0);
    OK(cuMemAllocHost(&pinned, 1));
    expect_wait_for_kernel(cuMemFree, allocate(1));
    expect_wait_for_kernel(free_host, (uintptr_t)pinned);
}

int run_memory_tests(void)
{
    const struct CMUnitTest memory[] = {
        ISOLATED(only_managed_memory_is_open_to_the_host),
        ISOLATED(allocations_promise_no_more_than_cuda),
        ISOLATED(an_address_comes_back_with_another_id),
        ISOLATED(pointers_tell_their_kind),
        ISOLATED(virtual_mappings_join_up),
        ISOLATED(a_pool_frees_in_stream_order),
        ISOLATED(reaches_beyond_four_gib),
        ISOLATED(copies_rows),
        ISOLATED(registers_memory_but_not_files),
        ISOLATED(freeing_waits_for_kernels),
    };
    return cmocka_run_group_tests(memory, NULL, NULL);
}
