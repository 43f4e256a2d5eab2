/* Staging copies: one for a contiguous block, and a two-dimensional one for each run of a datatype. */
#include "kernels/copy.h"

#include "base/log.h"
#include "kernels/activity.h"

#define MAX_PITCH INT32_MAX

gyre_status_t gyre_copier_start(gyre_copier_t *copier, CUcontext context, bool to_host, bool all_device, int64_t shift)
{
    gyre_device_t *device = gyre_device_find(context, NULL);
    *copier = (gyre_copier_t){.stream = CU_STREAM_LEGACY, .to_host = to_host, .all_device = all_device, .shift = shift};
    gyre_status_t status = gyre_context_enter(context, &copier->visit);
    if (status == GYRE_OK && device)
        copier->stream = gyre_device_copy_stream(device);
    /* The legacy stream waits for the program's kernels, so it is the last resort. */
    CUstream own = NULL;
    if (status == GYRE_OK && !device && gyre_cuda.cuStreamCreate(&own, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS) {
        copier->stream = own;
        copier->owns_stream = true;
    }
    return status;
}

/* `rows->packed` is the address of the rows' copy in host memory. */
static bool copy_at_once(const gyre_copier_t *copier, const gyre_rows_t *rows)
{
    if (rows->count == 1 || !copier->all_device || rows->pitch < (int64_t)rows->width || rows->pitch > MAX_PITCH ||
        rows->packed_pitch > MAX_PITCH)
        return false;
    void *host = (void *)(uintptr_t)rows->packed;
    CUDA_MEMCPY2D copy = {.srcMemoryType = copier->to_host ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                          .dstMemoryType = copier->to_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                          .srcDevice = rows->address,
                          .dstDevice = rows->address,
                          .srcHost = host,
                          .dstHost = host,
                          .srcPitch = (size_t)(copier->to_host ? rows->pitch : rows->packed_pitch),
                          .dstPitch = (size_t)(copier->to_host ? rows->packed_pitch : rows->pitch),
                          .WidthInBytes = rows->width,
                          .Height = rows->count};
    /* The driver refuses some shapes, such as rows whose last pitch would pass the end of the allocation. */
    return gyre_cuda.cuMemcpy2DAsync(&copy, copier->stream) == CUDA_SUCCESS;
}

typedef struct {
    gyre_copier_t *copier;
    void *packed; /* NULL if the host's copy is laid out like the program's */
} request_t;

static void copy_rows(void *context, const gyre_rows_t *found)
{
    const request_t *request = context;
    gyre_copier_t *copier = request->copier;
    gyre_rows_t rows = *found;
    rows.packed = request->packed ? (uintptr_t)request->packed + rows.packed : rows.address + (uint64_t)copier->shift;
    rows.packed_pitch = request->packed ? rows.packed_pitch : rows.pitch;
    if (copier->result != CUDA_SUCCESS || copy_at_once(copier, &rows))
        return;
    for (size_t row = 0; row < rows.count && copier->result == CUDA_SUCCESS; row++) {
        uint64_t address = rows.address + row * (uint64_t)rows.pitch;
        uint64_t host = rows.packed + row * (uint64_t)rows.packed_pitch;
        copier->result = gyre_cuda.cuMemcpyAsync(copier->to_host ? host : address, copier->to_host ? address : host,
                                                 rows.width, copier->stream);
    }
}

void gyre_copier_add(gyre_copier_t *copier, uint64_t address, size_t bytes, const gyre_layout_t *layout)
{
    gyre_copier_add_packed(copier, address, 0, bytes, layout, NULL);
}

void gyre_copier_add_packed(gyre_copier_t *copier, uint64_t address, size_t first, size_t bytes,
                            const gyre_layout_t *layout, void *packed)
{
    gyre_layout_walk_range(layout, address, first, bytes, copy_rows, &(request_t){copier, packed});
}

gyre_status_t gyre_copier_finish(gyre_copier_t *copier)
{
    CUresult result = gyre_cuda.cuStreamSynchronize(copier->stream);
    if (copier->owns_stream)
        gyre_cuda.cuStreamDestroy(copier->stream);
    gyre_context_leave(&copier->visit);
    return gyre_cuda_check(copier->result ? copier->result : result, GYRE_LOG_WARNING,
                           copier->to_host ? "copying a buffer to the host" : "copying a result to the device");
}
