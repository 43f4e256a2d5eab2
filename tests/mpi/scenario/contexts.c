/* Programs that choose their GPU late, use several contexts, or destroy them. */
#include "tests/mpi/scenario/scenario.h"

enum { FLOATS = 50000 };

SCENARIO(no_context_on_other_gpus, NEEDS_GPU)
{
    for (form_t form = BLOCKING; form < FORMS; form++)
        sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS, form);
    int count, active;
    CUDA(cuDeviceGetCount(&count));
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        unsigned flags;
        CUDA(cuDeviceGet(&device, ordinal));
        CUDA(cuDevicePrimaryCtxGetState(device, &flags, &active));
        CHECK(!active == (device != test_device), "the context on GPU %d is %s", ordinal, active ? "active" : "gone");
    }
}

/* Every choice of a context for the input, for the output, and for the calling thread. */
static void mix_with(CUcontext other)
{
    CUcontext contexts[] = {test_context, other}, current;
    sum_t owned[2];
    for (int i = 0; i < 2; i++) {
        CUDA(cuCtxSetCurrent(contexts[i]));
        owned[i] = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
    }
    for (int round = 0; round < 16; round++) {
        int choice = round < 8 ? round : round + test_rank, in = choice & 1, out = choice >> 1 & 1,
            caller = choice >> 2 & 1;
        sum_t sum = {MPI_COMM_WORLD, owned[in].input, owned[out].output, round};
        call_t call = sum_call(&sum, (form_t)(round % FORMS));
        CUDA(cuCtxSetCurrent(contexts[in]));
        sum_fill(&sum);
        CUDA(cuCtxSetCurrent(contexts[caller]));
        call_complete(&call);
        CUDA(cuCtxGetCurrent(&current));
        CHECK(current == contexts[caller], "the call changed the current context");
        CUDA(cuCtxSetCurrent(contexts[out]));
        sum_verify(&sum);
    }
    for (int i = 1; i >= 0; i--) {
        CUDA(cuCtxSetCurrent(contexts[i]));
        sum_destroy(&owned[i]);
    }
}

SCENARIO(second_context, NEEDS_GPU)
{
    CUcontext other;
    CUDA(cuCtxCreate(&other, 0, test_device));
    CUDA(cuCtxPopCurrent(&other));
    mix_with(other);
    CUDA(cuCtxDestroy(other));
    sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS, BLOCKING);
}

SCENARIO(second_gpu, NEEDS_GPU)
{
    int count;
    CUdevice device;
    CUcontext other;
    CUDA(cuDeviceGetCount(&count));
    CHECK(count > 1, "this scenario needs two GPUs");
    CUDA(cuDeviceGet(&device, (test_device + 1) % count));
    CUDA(cuDevicePrimaryCtxRetain(&other, device));
    mix_with(other);
    CUDA(cuDevicePrimaryCtxRelease(device));
    sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS, BLOCKING);
}

static void reset(void)
{
    CUDA(cuDevicePrimaryCtxReset(test_device));
    test_context = NULL;
}

static void use_every_path(void)
{
    test_use_gpu();
    sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS, BLOCKING);
    sum_twice(MPI_COMM_WORLD, MEMORY_MANAGED, FLOATS, NONBLOCKING);
    sum_twice(MPI_COMM_WORLD, test_rank ? MEMORY_PLAIN : MEMORY_HOST, FLOATS, BLOCKING);
}

SCENARIO(reset_between_calls, NEEDS_GPU)
{
    use_every_path();
    reset();
    use_every_path();
    if (test_rank == 0)
        reset();
    use_every_path();
}

/* Many programs free their buffers and reset the device, just when gyre's thread closes its mappings of the others'. It
 * looks four times a second, so the delays spread over that. */
SCENARIO(reset_while_mappings_close, NEEDS_GPU)
{
    enum { BUFFERS = 24, PERIOD_MS = 250 };
    int rounds = (int)scenario_size(2, 20);
    for (int round = 0; round < rounds; round++) {
        test_doing("round %d", round);
        sum_t sums[BUFFERS];
        for (int i = 0; i < BUFFERS; i++) {
            sums[i] = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
            sum_run(&sums[i], BLOCKING);
            sum_run(&sums[i], BLOCKING);
        }
        for (int i = 0; i < BUFFERS; i++)
            sum_destroy(&sums[i]);
        test_sleep(2 * PERIOD_MS * round / rounds);
        reset();
        test_use_gpu();
    }
}

/* Must come last. */
SCENARIO(reset_before_finalize, NEEDS_GPU)
{
    use_every_path();
    reset();
    MPI_Barrier(MPI_COMM_WORLD);
}
