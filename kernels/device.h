/* What gyre keeps in one of the program's contexts: streams, flags, and once it is armed, the kernels.
 *
 * A device is never freed before the end, so pointers to it stay good. When its context is reset or destroyed, all that
 * it held is gone with it; it is marked dead and a new one takes its place. Finding is safe on any thread; arming and
 * launching need the engine's lock.
 */
#ifndef GYRE_KERNELS_DEVICE_H
#define GYRE_KERNELS_DEVICE_H

#include "kernels/context.h"
#include "kernels/pointer.h"

#include <stdatomic.h>

enum {
    GYRE_KERNEL_EVEN_FEW,
    GYRE_KERNEL_EVEN_MANY,
    GYRE_KERNEL_MOVE_FEW,
    GYRE_KERNEL_MOVE_MANY,
    GYRE_KERNEL_PACK,
    GYRE_KERNEL_FUSED_SHORT,
    GYRE_KERNEL_FUSED_LONG,
    GYRE_KERNEL_POLLED_SHORT,
    GYRE_KERNEL_POLLED_LONG,
    GYRE_KERNELS
};

/* The control area is device memory that peers keep mapped. gyre's kernels count their blocks in its first line. */
enum { GYRE_CONTROL_BYTES = 6 << 20, GYRE_CONTROL_RESERVED = 256 };

/* Pinned host memory. */
typedef struct {
    _Alignas(128) _Atomic uint64_t finished; /* the ticket of the last kernel that is complete */
    _Alignas(128) _Atomic uint64_t abort;
} gyre_device_flags_t;

typedef struct gyre_device {
    struct gyre_device *next;
    CUcontext context;
    atomic_bool dead;
    _Atomic uint64_t witness; /* the id of a buffer that was last seen alive in this context */
    CUdevice gpu;
    CUuuid uuid;
    char bus_id[16];
    int multiprocessors;
    bool mps;
    CUstream stream;      /* kernels, in the order of their tickets */
    CUstream copy_stream; /* staging */
    gyre_device_flags_t *flags;
    uint64_t flags_address; /* as kernels see them */
    uint64_t flags_id;

    bool armed;
    bool unarmable;
    CUmodule module;
    CUfunction kernels[GYRE_KERNELS];
    int fused_blocks; /* that can run at once on the whole GPU */
    gyre_memory_t control;
    uint64_t tickets;
    bool fusing;    /* a call has claimed the right to launch a kernel that waits */
    uint64_t epoch; /* see gyre_fused_head_t */
} gyre_device_t;

/* The device of a context, made if need be; NULL if that fails. `memory`, if given, is a live allocation in it. */
gyre_device_t *gyre_device_find(CUcontext context, const gyre_memory_t *memory);

/* Asks the driver. */
bool gyre_device_is_alive(gyre_device_t *device);

/* Load the kernels and allocate the control area, once. */
gyre_status_t gyre_device_arm(gyre_device_t *device);

/* A CU_DEVICE_ATTRIBUTE, or 0 if the driver does not know it. */
int gyre_device_attribute(const gyre_device_t *device, int attribute);

void gyre_device_finalize(void);

#endif
