/* Copy between the program's buffers and host memory, for staging. Safe on any thread. */
#pragma once

#include "kernels/device.h"
#include "kernels/layout.h"

/* After a failure, `result` keeps it and nothing more is copied. */
typedef struct {
    gyre_visit_t visit;
    CUstream stream;
    bool owns_stream;
    CUresult result;
    bool to_host;
    bool all_device; /* false if some of the program's bytes may be host memory */
    int64_t shift;   /* from a byte of the program's to its copy in host memory */
} gyre_copier_t;

/* Finish only after a success. */
gyre_status_t gyre_copier_start(gyre_copier_t *copier, CUcontext context, bool to_host, bool all_device, int64_t shift);

/* `bytes` packed bytes of the elements at `address`. A NULL layout is contiguous. Gaps are not touched. */
void gyre_copier_add(gyre_copier_t *copier, uint64_t address, size_t bytes, const gyre_layout_t *layout);

/* The same, from packed byte `first` on, and the host has them side by side at `packed`. */
void gyre_copier_add_packed(gyre_copier_t *copier, uint64_t address, size_t first, size_t bytes,
                            const gyre_layout_t *layout, void *packed);

/* Waits for the copies, and for no other work. */
gyre_status_t gyre_copier_finish(gyre_copier_t *copier);

typedef struct gyre_slab gyre_slab_t;

/* Pinned memory for a while, aligned to 64 bytes and within coll_gyre_pinned_limit. It and *from are NULL if there is
 * none to be had. Neither call frees any, which would wait for the program's kernels. */
void *gyre_pinned_take(gyre_device_t *device, size_t bytes, gyre_slab_t **from);
void gyre_pinned_give_back(gyre_slab_t *slab, void *memory);

/* Free what nobody has taken. Waits for the process's running kernels. */
void gyre_pinned_trim(void);
