/* More waiting calls than a GPU could hold, if each communicator took what it liked. */
#include "tests/mpi/stream/support.h"

enum { LANES = 8, FLOATS = 300000 };

/* It does nothing, and asks for all of an SM's shared memory. The emulator has no SMs to fill. */
static CUfunction load_whole_sm_kernel(int *shared_bytes)
{
    enum { MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97, MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 };
    static const char text[] = ".version 7.0\n.target sm_70\n.address_size 64\n.entry whole_sm() { ret; }";
    if (gyre_driver_symbol("gyre_emulator_register"))
        return NULL;
    CUresult (*set_attribute)(CUfunction, int, int) = gyre_driver_symbol("cuFuncSetAttribute");
    CUmodule module;
    CUfunction function;
    CUDA(cuModuleLoadData(&module, text));
    CUDA(cuModuleGetFunction(&function, module, "whole_sm"));
    CUDA(cuDeviceGetAttribute(shared_bytes, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, test_device));
    test_check_cuda(set_attribute(function, MAX_DYNAMIC_SHARED_SIZE_BYTES, *shared_bytes), "cuFuncSetAttribute");
    return function;
}

/* The others wait on every communicator before the last rank gets to the kernel that precedes its calls. */
SCENARIO(late_rank_needs_an_sm, NEEDS_GPU)
{
    lane_t lanes[LANES];
    sum_t sums[LANES];
    buffer_t passed[LANES];
    int shared_bytes = 0;
    CUfunction kernel = load_whole_sm_kernel(&shared_bytes);
    for (int i = 0; i < LANES; i++) {
        lanes[i] = lane_open(MPI_COMM_WORLD);
        sums[i] = sum_create(lanes[i].comm, MEMORY_PLAIN, FLOATS);
        passed[i] = buffer_allocate(MEMORY_PLAIN, sums[i].input.bytes);
    }
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < LANES; i++)
            sum_fill(&sums[i]);
        scenario_meet();
        test_sleep(test_rank == test_size - 1 ? 200 : 0);
        for (int i = 0; i < LANES; i++) {
            if (kernel && test_rank == test_size - 1)
                CUDA(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, (unsigned)shared_bytes, lanes[i].stream, NULL, NULL));
            sum_enqueue(&sums[i]);
        }
        for (int i = 0; i < LANES; i++)
            pass_on(&lanes[i], &sums[i].input, &passed[i]);
        for (int i = 0; i < LANES; i++) {
            CUDA(cuStreamSynchronize(lanes[i].stream));
            expect_passed(&lanes[i], &sums[i], &passed[i]);
        }
    }
    for (int i = 0; i < LANES; i++)
        lane_close(&lanes[i]);
}

/* Their room comes back, from the first through a reset. */
SCENARIO(one_communicator_after_another, NEEDS_GPU)
{
    lane_open(MPI_COMM_WORLD);
    CUDA(cuDevicePrimaryCtxReset(test_device));
    test_context = NULL;
    test_use_gpu();
    for (int i = 0; i < LANES; i++) {
        lane_t lane = lane_open(MPI_COMM_WORLD);
        sum_t sum = sum_create(lane.comm, MEMORY_PLAIN, 100);
        sum_fill(&sum);
        sum_enqueue(&sum);
        CUDA(cuStreamSynchronize(lane.stream));
        sum_verify(&sum);
        sum_destroy(&sum);
        lane_close(&lane);
        scenario_meet();
    }
}
