/* One emulated GPU, and a core that starts afresh for each test. */
#pragma once

#include "btl/exports.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define SCRATCH_BYTES GYRE_MIB
#define HOST_SCRATCH_BYTES (64 * GYRE_KIB)

extern gyre_device_t *device;

/* For cmocka: before all tests, and after each. */
int gpu_start(void **state);
int gpu_reset_core(void **state);
#define GPU_TEST(test) cmocka_unit_test_teardown(test, gpu_reset_core)

/* Lasts as long as the process, unless the test frees it. */
gyre_memory_t gpu_allocate(size_t bytes);

/* In place of cuPointerGetAttributes, as after a fault. */
CUresult gpu_will_not_say(unsigned count, int *attributes, void **values, CUdeviceptr address);

static inline gyre_export_entry_t *entry_at(const gyre_peer_t *owner, gyre_export_t export)
{
    return &owner->head->exports[export.index];
}
