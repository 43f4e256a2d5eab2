/* Host memory is packed by a host function, derived types by the pack kernel, and the rest by copies. */
#include "coll/stream/packing.h"

#include "base/log.h"
#include "base/numbers.h"
#include "kernels/batch.h"
#include "kernels/copy.h"

#include <string.h>

static void convert(const gyre_packing_t *packing, bool packs)
{
    size_t done = 0, most = packs ? SIZE_MAX : packing->most;
    for (int i = 0; i < packing->buffer->count && done < most; i++) {
        gyre_block_t block = gyre_buffer_block(packing->buffer, i);
        size_t bytes = gyre_min(block.bytes, most - done);
        if (bytes)
            gyre_layout_convert(block.layout, block.address, 0, bytes, (void *)(uintptr_t)(packing->packed + done),
                                packs);
        done += bytes;
    }
}

static void pack_on_host(void *packing)
{
    convert(packing, true);
}

static void unpack_on_host(void *packing)
{
    convert(packing, false);
}

/* All blocks of a buffer have one datatype, though those of one element may need no layout. */
bool gyre_packing_prepare(gyre_packing_t *packing, gyre_pool_t *pool, bool for_kernels)
{
    for (int i = 0; packing->buffer->derived && i < packing->buffer->count; i++) {
        const gyre_layout_t *layout = gyre_buffer_block(packing->buffer, i).layout;
        if (!gyre_layout_list(layout))
            return false;
        size_t bytes = for_kernels && !packing->table ? gyre_layout_table_bytes(layout) : 0;
        if (bytes && !(packing->table = gyre_pool_take(pool, GYRE_POOL_TABLE, bytes)))
            return false;
        if (bytes)
            memcpy((void *)(uintptr_t)packing->table->address, layout->runs, bytes);
    }
    return true;
}

static gyre_status_t launch_kernels(gyre_packing_t *packing, gyre_pool_t *pool, CUstream stream, bool packs)
{
    gyre_batch_t batch;
    gyre_batch_init(&batch, pool->device, (gyre_reduction_t){.element = 1}, false);
    batch.launched.foreign = stream;
    uint64_t packed = packing->packed;
    for (int i = 0; i < packing->buffer->count; i++) {
        gyre_block_t block = gyre_buffer_block(packing->buffer, i);
        if (block.bytes && block.layout)
            gyre_batch_pack(&batch, block.layout, packing->table ? packing->table->address : 0, !packs,
                            (gyre_piece_t){.elements = block.address, .packed = packed, .bytes = block.bytes});
        else if (block.bytes)
            gyre_batch_move(&batch, block.bytes, 1, 1,
                            (uint64_t[]){packs ? block.address : packed, packs ? packed : block.address});
        packed += block.bytes;
    }
    gyre_batch_flush(&batch);
    return batch.status;
}

static CUresult start_copies(const gyre_packing_t *packing, CUstream stream, bool packs)
{
    const gyre_buffer_t *buffer = packing->buffer;
    gyre_copier_t copier = {.stream = stream, .to_host = packs, .all_device = !buffer->mixed};
    char *packed = (char *)(uintptr_t)packing->packed;
    for (int i = 0; i < buffer->count; i++) {
        gyre_block_t block = gyre_buffer_block(buffer, i);
        if (block.bytes)
            gyre_copier_add_packed(&copier, block.address, 0, block.bytes, block.layout, packed);
        packed += block.bytes;
    }
    return copier.result;
}

gyre_status_t gyre_packing_enqueue(gyre_packing_t *packing, gyre_pool_t *pool, CUstream stream, bool packs)
{
    /* A copy engine starts later than a kernel, and leaves the SMs alone. */
    enum { COPY_ENGINE_BYTES = 1 << 20 };
    const gyre_buffer_t *buffer = packing->buffer;
    if (buffer->bytes == 0)
        return GYRE_OK;
    bool by_kernels = gyre_is_within_reach(buffer, pool->device) && pool->device->armed &&
                      (buffer->derived || buffer->longest < COPY_ENGINE_BYTES);
    if (!gyre_packing_prepare(packing, pool, by_kernels))
        return GYRE_ERR_MEMORY;
    if (by_kernels)
        return launch_kernels(packing, pool, stream, packs);
    return gyre_cuda_check(gyre_buffer_on_device(buffer)
                               ? start_copies(packing, stream, packs)
                               : gyre_cuda.cuLaunchHostFunc(stream, packs ? pack_on_host : unpack_on_host, packing),
                           GYRE_LOG_WARNING, "enqueuing a call");
}
