/* Enqueue the copies between one of the program's buffers and its packed form, whose blocks lie side by side. The
 * stream's context is current. */
#pragma once

#include "coll/desc/call.h"
#include "coll/stream/pool.h"

/* It and its buffer stay where they are for as long as the stream or a graph may run its copies. */
typedef struct {
    const gyre_buffer_t *buffer;
    uint64_t packed;          /* pinned memory, unless the buffer is within reach */
    size_t most;              /* that are unpacked into host memory; may be set until then */
    gyre_pool_piece_t *table; /* of the datatype's runs, for the caller to give back */
} gyre_packing_t;

/* Can the device's kernels use all of it? */
static inline bool gyre_is_within_reach(const gyre_buffer_t *buffer, const gyre_device_t *device)
{
    return gyre_buffer_on_device(buffer) && !buffer->mixed && buffer->context == device->context;
}

/* Lists the datatype's runs, and for kernels makes their table if they need one. False if out of memory. */
bool gyre_packing_prepare(gyre_packing_t *packing, gyre_pool_t *pool, bool for_kernels);

/* Prepares it too. */
gyre_status_t gyre_packing_enqueue(gyre_packing_t *packing, gyre_pool_t *pool, CUstream stream, bool packs);
