/* A copy of the program's counts as complete only once the driver has said so, or its context is gone. */
#include "kernels/memcpy.h"

#include "base/settings.h"
#include "tests/emulator/cuda_extra.h"
#include "tests/unit/engine/gpu.h"

enum { MESSAGES = 3 };

static void note_a_copy(void)
{
    gyre_settings.stream_order = true;
    gyre_memcpy_note(false);
    assert_int_equal(gyre_cuda.cuStreamSynchronize(CU_STREAM_LEGACY), CUDA_SUCCESS);
    assert_int_not_equal(device->copying, 0);
    gyre_settings.stream_order = false; /* the hooks are not placed, so every poll would also ask the stream */
}

static void fails_every_message_until(gyre_driver_t working)
{
    for (int i = 0; i < MESSAGES; i++)
        assert_int_equal(gyre_memcpy_poll(device), GYRE_ERR_CUDA);
    gyre_cuda = working;
    assert_int_equal(gyre_memcpy_poll(device), GYRE_OK);
    assert_int_equal(device->copying, 0);
}

static CUresult has_faulted(CUevent event)
{
    (void)event;
    return CUDA_ERROR_LAUNCH_FAILED;
}

static void a_fault_fails_all_that_wait(void **state)
{
    (void)state;
    gyre_driver_t driver = gyre_cuda;
    note_a_copy();
    gyre_cuda.cuEventQuery = has_faulted;
    fails_every_message_until(driver);
}

static void a_failed_query_is_no_reset(void **state)
{
    (void)state;
    gyre_driver_t driver = gyre_cuda;
    note_a_copy();
    gyre_cuda.cuPointerGetAttributes = gpu_will_not_say;
    fails_every_message_until(driver);
}

/* The device is of no use afterwards, so this comes last. */
static void a_reset_ends_the_wait(void **state)
{
    (void)state;
    note_a_copy();
    assert_int_equal(cuDevicePrimaryCtxReset_v2(0), CUDA_SUCCESS);
    assert_int_equal(gyre_memcpy_poll(device), GYRE_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GPU_TEST(a_fault_fails_all_that_wait),
        GPU_TEST(a_failed_query_is_no_reset),
        GPU_TEST(a_reset_ends_the_wait),
    };
    return cmocka_run_group_tests(tests, gpu_start, NULL);
}
