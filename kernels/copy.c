/* Staging copies: one for a contiguous block, and a two-dimensional one for each run of a datatype. */
#include "kernels/copy.h"

#include "base/log.h"

#define MAX_PITCH INT32_MAX

gyre_status_t gyre_copier_start(gyre_copier_t *copier, CUcontext context, bool to_host, bool all_device, int64_t shift)
{
    gyre_device_t *device = gyre_device_find(context, NULL);
    *copier = (gyre_copier_t){.stream = device ? device->copy_stream : CU_STREAM_LEGACY,
                              .to_host = to_host,
                              .all_device = all_device,
                              .shift = shift};
    gyre_status_t status = gyre_context_enter(context, &copier->visit);
    /* The legacy stream waits for the program's kernels, so it is the last resort. */
    CUstream own = NULL;
    if (status == GYRE_OK && !device && gyre_cuda.cuStreamCreate(&own, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS) {
        copier->stream = own;
        copier->owns_stream = true;
    }
    return status;
}

static void copy_piece(gyre_copier_t *copier, uint64_t address, size_t bytes)
{
    uint64_t twin = address + (uint64_t)copier->shift;
    if (copier->result == CUDA_SUCCESS)
        copier->result = gyre_cuda.cuMemcpyAsync(copier->to_host ? twin : address, copier->to_host ? address : twin,
                                                 bytes, copier->stream);
}

static void copy_rows(gyre_copier_t *copier, uint64_t address, size_t width, size_t rows, int64_t pitch)
{
    if (rows == 1 || !copier->all_device || pitch < (int64_t)width || pitch > MAX_PITCH) {
        for (size_t row = 0; row < rows; row++)
            copy_piece(copier, address + row * (uint64_t)pitch, width);
        return;
    }
    void *twin = (void *)(uintptr_t)(address + (uint64_t)copier->shift);
    CUDA_MEMCPY2D copy = {.srcMemoryType = copier->to_host ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                          .dstMemoryType = copier->to_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                          .srcDevice = address,
                          .dstDevice = address,
                          .srcHost = twin,
                          .dstHost = twin,
                          .srcPitch = (size_t)pitch,
                          .dstPitch = (size_t)pitch,
                          .WidthInBytes = width,
                          .Height = rows};
    /* The driver refuses some shapes, such as rows whose last pitch would pass the end of the allocation. */
    if (copier->result == CUDA_SUCCESS && gyre_cuda.cuMemcpy2DAsync(&copy, copier->stream) != CUDA_SUCCESS)
        for (size_t row = 0; row < rows; row++)
            copy_piece(copier, address + row * (uint64_t)pitch, width);
}

void gyre_copier_add(gyre_copier_t *copier, uint64_t address, size_t bytes, const gyre_layout_t *layout)
{
    if (bytes == 0)
        return;
    if (!layout) {
        copy_piece(copier, address, bytes);
        return;
    }
    size_t elements = bytes / layout->size;
    for (const gyre_run_t *run = layout->runs; run < layout->runs + layout->run_count; run++) {
        uint64_t first = address + (uint64_t)run->offset;
        if (run->count >= elements)
            for (size_t i = 0; i < elements; i++)
                copy_rows(copier, first + i * (uint64_t)layout->extent, run->bytes, run->count, run->stride);
        else
            for (size_t i = 0; i < run->count; i++)
                copy_rows(copier, first + i * (uint64_t)run->stride, run->bytes, elements, layout->extent);
    }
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
