/* Emulated IPC between two processes: an owner, and a peer that it forks before either starts the driver. */
#include "tests/unit/emulator/support.h"

#include <sys/mman.h>

static struct {
    sem_t turn[2];
    CUipcMemHandle handle;
} * shared;
static int self;

/* Lets the other process run until it does the same. */
static void take_turns(void)
{
    sem_post(&shared->turn[!self]);
    sem_wait(&shared->turn[self]);
}

static pid_t start_peer(void (*peer)(void))
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(&shared->turn[0], 1, 0);
    sem_init(&shared->turn[1], 1, 0);
    self = 1;
    pid_t child = spawn(peer);
    self = 0;
    return child;
}

static void finish_peer(pid_t peer)
{
    sem_post(&shared->turn[1]);
    finish(peer);
}

static CUdeviceptr offer(uint32_t value)
{
    CUdeviceptr address = allocate(GYRE_MIB);
    OK(cuMemsetD32Async(address, value, 1, NULL));
    OK(cuCtxSynchronize());
    OK(cuIpcGetMemHandle(&shared->handle, address + 100));
    return address;
}

static CUresult open_offer(CUdeviceptr *address)
{
    return cuIpcOpenMemHandle(address, shared->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static void join(CUdevice device)
{
    sem_wait(&shared->turn[self]);
    start(device);
}

static void copy_in_mapping(void)
{
    CUdeviceptr mapped, again;
    join(1);
    OK(open_offer(&mapped));
    OK(open_offer(&again));
    assert_int_equal(again, mapped);
    assert_false(host_can_read(mapped));
    OK(cuIpcCloseMemHandle(mapped));
    OK(launch("test_copy", 1, NULL, (test_launch_t){mapped + 4, mapped, 1}));
    expect_wait_for_kernel(cuIpcCloseMemHandle, mapped);
    FAILS(cuIpcCloseMemHandle(mapped), INVALID_VALUE);
    shared->handle.reserved[9] ^= 1;
    FAILS(open_offer(&mapped), INVALID_VALUE);
}

static void a_peer_writes_the_owners_memory(void)
{
    CUdeviceptr mapped;
    pid_t peer = start_peer(copy_in_mapping);
    start(0);
    CUdeviceptr address = offer(77);
    FAILS(open_offer(&mapped), INVALID_CONTEXT);
    finish_peer(peer);
    assert_int_equal(word_at(address + 4), 77);
}

static void hold_mapping(void)
{
    CUdeviceptr mapped;
    join(0);
    assert_true(bytes_in_use() >= GYRE_MIB);
    OK(open_offer(&mapped));
    take_turns();
    assert_int_equal(word_at(mapped), 1);
    OK(cuIpcCloseMemHandle(mapped));
    FAILS(open_offer(&mapped), INVALID_HANDLE);
    take_turns();
}

static void freed_memory_lives_until_the_peer_closes(void)
{
    pid_t peer = start_peer(hold_mapping);
    start(0);
    CUdeviceptr address = offer(1);
    size_t one = bytes_in_use();
    take_turns();
    OK(cuMemFree(address));
    assert_int_equal(allocate(GYRE_MIB), address);
    OK(cuMemsetD32Async(address, 2, 1, NULL));
    OK(cuCtxSynchronize());
    assert_int_equal(bytes_in_use(), 2 * one);
    take_turns();
    assert_int_equal(bytes_in_use(), one);
    finish_peer(peer);
}

static void be_refused(void)
{
    CUdeviceptr mapped;
    join(1);
    FAILS(open_offer(&mapped), PEER_ACCESS_UNSUPPORTED);
    start(0);
    OK(open_offer(&mapped));
}

static void the_machine_refuses_peer_access(void)
{
    int can;
    use_machine("nopeer4.xml");
    pid_t peer = start_peer(be_refused);
    start(0);
    OK(cuDeviceCanAccessPeer(&can, 1, 0));
    assert_false(can);
    CUdeviceptr address = offer(1);
    finish_peer(peer);
    OK(cuMemFree(address));
    assert_int_equal(bytes_in_use(), 0);
}

int run_ipc_tests(void)
{
    const struct CMUnitTest ipc[] = {
        ISOLATED(a_peer_writes_the_owners_memory),
        ISOLATED(freed_memory_lives_until_the_peer_closes),
        ISOLATED(the_machine_refuses_peer_access),
    };
    return cmocka_run_group_tests(ipc, NULL, NULL);
}
