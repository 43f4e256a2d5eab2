/* The order of work on emulated streams, events, and stream capture. */
#include "tests/unit/emulator/support.h"

CUresult cuStreamQuery_ptsz(CUstream stream);

/* Reads beside the legacy stream, without waiting for it. */
static uint32_t peek(CUdeviceptr address)
{
    uint32_t word;
    OK(cuMemcpyAsync((uintptr_t)&word, address, sizeof word, new_stream(CU_STREAM_NON_BLOCKING)));
    return word;
}

static CUdeviceptr zeroed_word(void)
{
    CUdeviceptr address = allocate(4);
    OK(cuMemsetD32Async(address, 0, 1, NULL));
    OK(cuCtxSynchronize());
    return address;
}

static void work_runs_later(void)
{
    sem_t gate;
    uint32_t pageable = 7;
    start(0);
    CUdeviceptr address = zeroed_word();
    block_stream(NULL, &gate);
    OK(cuMemcpyAsync(address, (uintptr_t)&pageable, sizeof pageable, NULL));
    pageable = 8;
    FAILS(cuStreamQuery(NULL), NOT_READY);
    OK(cuStreamQuery_ptsz(NULL));
    assert_int_equal(peek(address), 0);
    sem_post(&gate);
    assert_int_equal(word_at(address), 7);
}

static void pinned_memory_is_read_late(void)
{
    sem_t gate;
    uint32_t *pinned;
    start(0);
    CUdeviceptr address = allocate(4);
    OK(cuMemAllocHost((void **)&pinned, sizeof *pinned));
    block_stream(NULL, &gate);
    *pinned = 7;
    OK(cuMemcpyAsync(address, (uintptr_t)pinned, sizeof *pinned, NULL));
    *pinned = 8;
    sem_post(&gate);
    assert_int_equal(word_at(address), 8);
}

static void expect_order(CUstream first, CUstream second)
{
    sem_t gate;
    CUdeviceptr address = zeroed_word();
    block_stream(first, &gate);
    OK(cuMemsetD32Async(address, 1, 1, first));
    FAILS(cuStreamQuery(CU_STREAM_LEGACY), NOT_READY);
    OK(cuMemsetD32Async(address, 2, 1, second));
    assert_int_equal(peek(address), 0);
    sem_post(&gate);
    OK(cuStreamSynchronize(second));
    assert_int_equal(peek(address), 2);
}

static void the_legacy_stream_orders_blocking_streams(void)
{
    sem_t gate;
    start(0);
    expect_order(new_stream(0), NULL);
    expect_order(NULL, new_stream(0));
    expect_order(CU_STREAM_PER_THREAD, CU_STREAM_LEGACY);
    block_stream(new_stream(CU_STREAM_NON_BLOCKING), &gate);
    OK(cuStreamSynchronize(NULL));
    sem_post(&gate);
    OK(cuCtxSynchronize());
}

static void events_order_streams(void)
{
    sem_t gate;
    CUevent before, after;
    float milliseconds;
    start(0);
    CUdeviceptr address = zeroed_word();
    CUstream first = new_stream(CU_STREAM_NON_BLOCKING), second = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuEventCreate(&before, 0));
    OK(cuEventCreate(&after, 0));
    OK(cuEventQuery(after));
    OK(cuEventRecord(before, first));
    block_stream(first, &gate);
    OK(cuMemsetD32Async(address, 1, 1, first));
    OK(cuEventRecord(after, first));
    OK(cuStreamDestroy(first));
    OK(cuStreamWaitEvent(second, after, 0));
    OK(cuMemsetD32Async(address, 2, 1, second));
    FAILS(cuEventQuery(after), NOT_READY);
    FAILS(cuEventElapsedTime(&milliseconds, before, after), NOT_READY);
    sem_post(&gate);
    OK(cuStreamSynchronize(second));
    assert_int_equal(peek(address), 2);
    OK(cuEventElapsedTime(&milliseconds, before, after));
    assert_true(milliseconds > 0);
    start(1);
    FAILS(cuEventRecord(after, NULL), INVALID_HANDLE);
}

static void call_cuda(void *result)
{
    *(CUresult *)result = cuCtxSynchronize();
}

static void host_functions_may_not_call_cuda(void)
{
    CUresult result;
    start(0);
    OK(cuLaunchHostFunc(NULL, call_cuda, &result));
    OK(cuCtxSynchronize());
    FAILS(result, NOT_PERMITTED);
}

static void captured_work_runs_with_its_graph(void)
{
    CUgraph graph;
    CUgraphExec executable;
    int status;
    start(0);
    CUdeviceptr address = zeroed_word();
    CUstream stream = new_stream(0);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemsetD32Async(address, 5, 1, stream));
    FAILS(cuStreamIsCapturing(NULL, &status), STREAM_CAPTURE_IMPLICIT);
    OK(cuStreamEndCapture(stream, &graph));
    assert_int_equal(word_at(address), 0);
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(executable, stream));
    assert_int_equal(word_at(address), 5);
}

static void wrong_calls_spoil_a_capture(void)
{
    CUgraph graph;
    CUdeviceptr address;
    start(0);
    CUstream stream = new_stream(0);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(cuStreamQuery(NULL), STREAM_CAPTURE_IMPLICIT);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(cuMemAlloc(&address, 1), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}

static void a_relaxed_thread_works_beside_a_capture(void)
{
    CUgraph graph;
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    start(0);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    allocate(1);
    OK(cuStreamQuery(NULL));
    OK(cuStreamEndCapture(stream, &graph));
}

int run_stream_tests(void)
{
    const struct CMUnitTest streams[] = {
        ISOLATED(work_runs_later),
        ISOLATED(pinned_memory_is_read_late),
        ISOLATED(the_legacy_stream_orders_blocking_streams),
        ISOLATED(events_order_streams),
        ISOLATED(host_functions_may_not_call_cuda),
        ISOLATED(captured_work_runs_with_its_graph),
        ISOLATED(wrong_calls_spoil_a_capture),
        ISOLATED(a_relaxed_thread_works_beside_a_capture),
    };
    return cmocka_run_group_tests(streams, NULL, NULL);
}
