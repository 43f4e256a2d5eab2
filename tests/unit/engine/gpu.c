/* Start the emulated driver, and set the core up as the component would. */
#include "tests/unit/engine/gpu.h"

#include "base/settings.h"
#include "btl/imports.h"
#include "btl/scratch.h"
#include "kernels/memory.h"
#include "tests/emulator/cuda_extra.h"

gyre_device_t *device;

static gyre_driver_t driver; /* tests may replace functions in gyre_cuda */

int gpu_start(void **state)
{
    CUcontext context = NULL;
    /* Calling it directly keeps the emulator among this program's libraries. */
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
    assert_true(gyre_driver_open());
    driver = gyre_cuda;
    assert_int_equal(gyre_cuda.cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    assert_int_equal(gyre_cuda.cuCtxSetCurrent(context), CUDA_SUCCESS);
    device = gyre_device_find(context, NULL);
    assert_non_null(device);
    return gpu_reset_core(state);
}

int gpu_reset_core(void **state)
{
    (void)state;
    gyre_cuda = driver;
    gyre_imports_finalize();
    gyre_scratch_finalize();
    gyre_exports_finalize();
    gyre_peers_finalize();
    gyre_settings.mapping_budget = GYRE_NO_BUDGET;
    gyre_settings.scratch_size = SCRATCH_BYTES;
    gyre_settings.host_scratch_size = HOST_SCRATCH_BYTES;
    return gyre_peer_self() ? 0 : -1;
}

gyre_memory_t gpu_allocate(size_t bytes)
{
    gyre_memory_t memory;
    assert_int_equal(gyre_memory_allocate(device, bytes, &memory), GYRE_OK);
    return memory;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the driver's prototype
CUresult gpu_will_not_say(unsigned count, int *attributes, void **values, CUdeviceptr address)
{
    (void)count, (void)attributes, (void)values, (void)address;
    return CUDA_ERROR_LAUNCH_FAILED;
}
