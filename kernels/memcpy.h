/* The program's own copies. cudaMemcpy and cudaMemset may return before they have written, and what follows must see
 * their bytes without also waiting for later kernels. Safe on any thread. */
#pragma once

#include "kernels/device.h"

/* From the hooks, in the copy's context. */
void gyre_memcpy_note(bool per_thread);

/* GYRE_PENDING until all that have returned are complete. Without the hooks, that is until the device's legacy default
 * stream is idle. An error for as long as the driver cannot tell. */
gyre_status_t gyre_memcpy_poll(gyre_device_t *device);
