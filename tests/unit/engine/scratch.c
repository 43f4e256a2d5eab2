/* Reservations in the pools of scratch memory, and the life of a pool. */
#include "btl/scratch.h"
#include "tests/unit/engine/gpu.h"

#include <stdlib.h>

#define HALF (SCRATCH_BYTES / 2)

static void reserve(gyre_scratch_t *scratch, gyre_device_t *where, size_t bytes, size_t offset)
{
    assert_int_equal(gyre_scratch_reserve(scratch, where, bytes), GYRE_SCRATCH_RESERVED);
    assert_int_equal(scratch->offset, offset);
}

/* What a reservation would be told. */
static gyre_scratch_status_t answer(gyre_device_t *where, size_t bytes)
{
    gyre_scratch_t scratch = {0};
    gyre_scratch_status_t status = gyre_scratch_reserve(&scratch, where, bytes);
    gyre_scratch_release(&scratch);
    return status;
}

static bool is_live(const gyre_region_t *region)
{
    bool live = false;
    assert_int_equal(gyre_pointer_query_live((uintptr_t)region->base, region->id, &live), CUDA_SUCCESS);
    return live;
}

static void reservations_never_overlap(void **state)
{
    (void)state;
    enum { HOLDERS = 12, ROUNDS = 5000, ALIGNMENT = 512 };
    gyre_scratch_t held[HOLDERS] = {0};
    unsigned seed = 1, granted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        gyre_scratch_t *one = &held[rand_r(&seed) % HOLDERS];
        gyre_scratch_release(one);
        if (gyre_scratch_reserve(one, device, 1 + rand_r(&seed) % (SCRATCH_BYTES / 5)) != GYRE_SCRATCH_RESERVED)
            continue;
        granted++;
        assert_int_equal(one->offset % ALIGNMENT, 0);
        assert_true(one->offset + one->bytes <= SCRATCH_BYTES);
        for (const gyre_scratch_t *other = held; other < held + HOLDERS; other++)
            assert_true(other == one || other->offset + other->bytes <= one->offset ||
                        one->offset + one->bytes <= other->offset);
    }
    assert_in_range(granted, ROUNDS / 2, ROUNDS - 1);
    for (int i = 0; i < HOLDERS; i++)
        gyre_scratch_release(&held[i]);
    assert_int_equal(answer(device, SCRATCH_BYTES), GYRE_SCRATCH_RESERVED);
}

static void only_running_calls_may_be_waited_for(void **state)
{
    (void)state;
    gyre_scratch_t low = {0}, high = {0};
    reserve(&low, device, HALF, 0);
    reserve(&high, device, HALF, HALF);
    assert_int_equal(answer(device, 1), GYRE_SCRATCH_CONTESTED);
    high.running = true;
    assert_int_equal(answer(device, 1), GYRE_SCRATCH_LATER);
    assert_int_equal(answer(device, SCRATCH_BYTES + 1), GYRE_SCRATCH_TOO_LARGE);
    assert_int_equal(answer(NULL, HOST_SCRATCH_BYTES), GYRE_SCRATCH_RESERVED);
    assert_int_equal(answer(NULL, HOST_SCRATCH_BYTES + 1), GYRE_SCRATCH_TOO_LARGE);
    gyre_scratch_release(&low);
    reserve(&low, device, HALF, 0);
}

static void quarantine_is_for_ever(void **state)
{
    (void)state;
    gyre_scratch_t scratch = {0};
    reserve(&scratch, device, HALF, 0);
    gyre_scratch_quarantine(&scratch);
    gyre_scratch_release(&scratch);
    assert_false(gyre_scratch_trim());
    assert_int_equal(answer(device, HALF + 1), GYRE_SCRATCH_TOO_LARGE);
    reserve(&scratch, device, HALF, HALF);
}

static void trimming_frees_and_withdraws_an_idle_pool(void **state)
{
    (void)state;
    gyre_scratch_t scratch = {0};
    reserve(&scratch, device, 1, 0);
    gyre_region_t region = *scratch.region;
    gyre_export_t export = gyre_scratch_export(&scratch);
    assert_int_not_equal(entry_at(gyre_peer_self(), export)->serial, 0);
    assert_false(gyre_scratch_trim());
    gyre_scratch_release(&scratch);
    assert_true(is_live(&region));
    assert_true(gyre_scratch_trim());
    assert_false(is_live(&region));
    assert_int_equal(entry_at(gyre_peer_self(), export)->serial, 0);
    reserve(&scratch, device, 1, 0);
    assert_true(gyre_scratch_export(&scratch).serial > export.serial);
}

/* Does what other threads might meanwhile. With the lock held, that would never return. */
static CUresult fail_to_allocate(CUdeviceptr *address, size_t bytes)
{
    assert_int_equal(bytes, SCRATCH_BYTES);
    assert_int_equal(answer(device, 1), GYRE_SCRATCH_LATER);
    assert_int_equal(answer(NULL, 1), GYRE_SCRATCH_RESERVED);
    assert_false(gyre_scratch_trim());
    *address = 0;
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void an_allocation_blocks_nobody_and_may_fail(void **state)
{
    (void)state;
    gyre_driver_t driver = gyre_cuda;
    gyre_cuda.cuMemAlloc = fail_to_allocate;
    assert_int_equal(answer(device, 1), GYRE_SCRATCH_NO_MEMORY);
    gyre_cuda = driver;
    assert_int_equal(answer(device, 1), GYRE_SCRATCH_RESERVED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GPU_TEST(reservations_never_overlap),
        GPU_TEST(only_running_calls_may_be_waited_for),
        GPU_TEST(quarantine_is_for_ever),
        GPU_TEST(trimming_frees_and_withdraws_an_idle_pool),
        GPU_TEST(an_allocation_blocks_nobody_and_may_fail),
    };
    return cmocka_run_group_tests(tests, gpu_start, NULL);
}
