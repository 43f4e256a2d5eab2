/* Copies between one of the program's buffers and other memory. Those that are launched together share a kernel.
 *
 * No copy waits for the program's work. Safe on any thread; a list belongs to its caller.
 */
#pragma once

#include "btl/scratch.h"
#include "coll/desc/call.h"

typedef enum { GYRE_IN_PAGEABLE, GYRE_IN_PINNED, GYRE_IN_DEVICE } gyre_residence_t;

/* The caller fills the first part, and zeroes the rest. */
typedef struct gyre_copy {
    const gyre_buffer_t *buffer; /* of one block, and located */
    gyre_device_t *device;       /* NULL if that is host memory */
    size_t first, bytes;         /* of its packed form; not empty */
    bool inward;                 /* into the buffer */
    gyre_strides_t other;        /* contiguous, unless gyre_copy_takes_strides */
    gyre_residence_t residence;  /* of that */
    bool avoids_kernels;         /* as far as it can */
    bool may_wait;               /* for others to be launched with */

    STAILQ_ENTRY(gyre_copy) link;
    gyre_status_t status;
    uint64_t seq;
    unsigned polls;
    gyre_scratch_t table;
} gyre_copy_t;

typedef STAILQ_HEAD(, gyre_copy) gyre_copy_list_t;

bool gyre_copy_takes_strides(const gyre_buffer_t *buffer, const gyre_device_t *device);

void gyre_copy_queue(gyre_copy_list_t *list, gyre_copy_t *copy);

/* Empties the list. What no kernel does is complete on return. */
void gyre_copy_launch(gyre_copy_list_t *list);

/* GYRE_PENDING from queueing until the copy has ended. Until then it must stay where it is. */
gyre_status_t gyre_copy_test(gyre_copy_t *copy);

/* All three for one copy. */
gyre_status_t gyre_copy_run(gyre_copy_t *copy);

/* Host memory for copies: pinned if `device` is given and there is some. Zeroed, it holds nothing. */
typedef struct {
    char *memory;
    size_t bytes;
    struct gyre_slab *slab;
} gyre_host_buffer_t;

bool gyre_host_buffer_take(gyre_host_buffer_t *host, gyre_device_t *device, size_t bytes);
void gyre_host_buffer_give_back(gyre_host_buffer_t *host);

static inline gyre_copy_t gyre_copy_with_host(const gyre_buffer_t *buffer, gyre_device_t *device, size_t first,
                                              size_t bytes, const gyre_host_buffer_t *host, size_t offset, bool inward)
{
    return (gyre_copy_t){.buffer = buffer,
                         .device = device,
                         .first = first,
                         .bytes = bytes,
                         .inward = inward,
                         .other.address = (uintptr_t)host->memory + offset,
                         .residence = host->slab ? GYRE_IN_PINNED : GYRE_IN_PAGEABLE};
}
