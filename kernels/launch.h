/* Launch a kernel, and learn when it is complete.
 *
 * A device's kernels run in the order of their tickets. Nothing here waits for one, except after a failure. The caller
 * holds the engine's lock.
 */
#ifndef GYRE_KERNELS_LAUNCH_H
#define GYRE_KERNELS_LAUNCH_H

#include "kernels/device.h"
#include "kernels/parameters.h"

typedef struct {
    unsigned x, y, z;
} gyre_grid_t;

typedef struct {
    int kernel;
    gyre_grid_t grid;
    gyre_finish_t *parameter; /* every kernel's starts with one, which is filled in here */
    size_t bytes;             /* of the parameter that the kernel looks at */
} gyre_launch_t;

static inline gyre_launch_t gyre_trailer(gyre_finish_t *finish)
{
    return (gyre_launch_t){GYRE_KERNEL_TRAILER, {1, 1, 1}, finish, sizeof *finish};
}

static inline gyre_finish_t gyre_device_finish(const gyre_device_t *device, uint64_t ticket)
{
    return (gyre_finish_t){device->control.base, device->flags_address + offsetof(gyre_device_flags_t, finished),
                           ticket};
}

/* After a success, its ticket is the device's `tickets`. After a failure, all that has no ticket has ended. */
gyre_status_t gyre_launch(gyre_device_t *device, const gyre_launch_t *launch);

/* Give a copy to the copy engines. It has no ticket until a kernel follows. Failures are as above. */
gyre_status_t gyre_launch_copy(gyre_device_t *device, uint64_t to, uint64_t from, size_t bytes);

/* What a graph writes in place of its ticket, so that its parameters can stay the same. */
#define GYRE_LAST_GRAPH UINT64_MAX

static inline bool gyre_ticket_is_done(const gyre_device_t *device, uint64_t ticket)
{
    uint64_t finished = atomic_load_explicit(&device->flags->finished, memory_order_acquire);
    return (finished == GYRE_LAST_GRAPH ? device->graph_ticket : finished) >= ticket;
}

/* Has the stream failed, so that tickets will never be done? Costs a microsecond. */
gyre_status_t gyre_ticket_check(gyre_device_t *device);

#endif
