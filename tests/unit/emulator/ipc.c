/* Emulated IPC between two processes: an owner, and a peer that it forks before either starts the driver. */
#include "tests/unit/emulator/support.h"

#include <sys/mman.h>

static struct {
    sem_t turn[2];
    CUipcMemHandle handle;
    uint32_t read;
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

/* On GPU 1: tries to write words 1 to 3 of the offer, and reads word 0 with a kernel and with a copy. */
static void use_broken_peer(void)
{
    CUdeviceptr mapped;
    join(1);
    OK(open_offer(&mapped));
    CUdeviceptr own = allocate(3 * sizeof(uint32_t));
    OK(cuMemsetD32Async(own, 5, 3, NULL));
    OK(launch("test_copy", 1, NULL, (test_launch_t){mapped + 4, own, 1}));
    OK(cuMemcpyAsync(mapped + 8, own, 4, NULL));
    OK(cuMemsetD32Async(mapped + 12, 5, 1, NULL));
    OK(launch("test_copy", 1, NULL, (test_launch_t){own + 4, mapped, 1}));
    OK(cuMemcpyAsync(own + 8, mapped, 4, NULL));
    OK(cuCtxSynchronize());
    shared->read = word_at(own + 4);
    assert_int_equal(word_at(own + 8), shared->read);
    assert_int_equal(word_at(mapped), 77);
}

static void expect_between_peers(const char *broken, uint32_t written, uint32_t read)
{
    setenv("GYRE_EMULATOR_BROKEN_PEERS", broken, 1);
    pid_t peer = start_peer(use_broken_peer);
    start(0);
    CUdeviceptr address = offer(77);
    OK(cuMemsetD32Async(address + 4, 0, 3, NULL));
    OK(cuCtxSynchronize());
    finish_peer(peer);
    for (size_t word = 1; word <= 3; word++)
        assert_int_equal(word_at(address + 4 * word), written);
    assert_int_equal(shared->read, read);
}

static void a_broken_peer_loses_writes(void)
{
    expect_between_peers("2>3,1>0", 0, 77);
}

static void a_broken_peer_reads_as_ones(void)
{
    expect_between_peers("1<0", 5, UINT32_MAX);
}

static void all_peers_may_be_broken(void)
{
    expect_between_peers("all", 0, 77);
}

static void a_pair_breaks_in_one_direction(void)
{
    expect_between_peers("0>1,0<1", 5, 77);
}

static void broken_peers_are_named_before_cuda_visible_devices(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "4,6", 1);
    expect_between_peers("6>4,1<0", 0, 77);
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
        ISOLATED(a_broken_peer_loses_writes),
        ISOLATED(a_broken_peer_reads_as_ones),
        ISOLATED(all_peers_may_be_broken),
        ISOLATED(a_pair_breaks_in_one_direction),
        ISOLATED(broken_peers_are_named_before_cuda_visible_devices),
        ISOLATED(freed_memory_lives_until_the_peer_closes),
        ISOLATED(the_machine_refuses_peer_access),
    };
    return cmocka_run_group_tests(ipc, NULL, NULL);
}
