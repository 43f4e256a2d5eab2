/* Check and carry out copies and fills. The caller waits:
 *
 *     from ─▶ to              plain call           Async call
 *     device ─▶ device, fill  no                   no
 *     pageable ─▶ device      for earlier work     no          (the source is saved at the call, if it is small)
 *     pinned ◀▶ device        yes                  no
 *     device ─▶ pageable      yes                  yes
 *     host ─▶ host            yes                  yes
 */
#include "tests/emulator/driver/transfers.h"

#include "tests/emulator/driver/arena.h"
#include "tests/emulator/driver/capture.h"
#include "tests/emulator/driver/regions.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#define MOST_SAVED_BYTES GYRE_MIB

typedef enum { PAGEABLE, PINNED, DEVICE } memory_t;

typedef struct {
    gyre_emu_transfer_t transfer;
    bool saved;     /* the source follows, and is not at its address */
    bool on_device; /* the stream's GPU moves the bytes itself, so that a broken peer shows */
    char source[];
} job_t;

/* A stretch of addresses that was translated. */
typedef struct {
    uint64_t address;
    size_t bytes;
    char *data;
    unsigned defects;
} window_t;

static CUresult measure(const gyre_emu_transfer_t *transfer, const gyre_emu_side_t *side, size_t *extent)
{
    GYRE_EMU_REQUIRE(side->address && (transfer->height == 1 || side->pitch >= transfer->width));
    GYRE_EMU_REQUIRE(!__builtin_mul_overflow(side->pitch, transfer->height - 1, extent));
    GYRE_EMU_REQUIRE(!__builtin_add_overflow(*extent, transfer->width, extent));
    GYRE_EMU_REQUIRE(side->address + *extent > side->address);
    return CUDA_SUCCESS;
}

static CUresult classify(const gyre_emu_transfer_t *transfer, const gyre_emu_side_t *side, memory_t *memory)
{
    size_t extent;
    GYRE_EMU_TRY(measure(transfer, side, &extent));
    const gyre_emu_region_t *region = gyre_emu_region_at(side->address);
    if (!region) {
        GYRE_EMU_REQUIRE(side->type != CU_MEMORYTYPE_DEVICE && !gyre_emu_arena_contains(side->address));
        *memory = PAGEABLE;
        return CUDA_SUCCESS;
    }
    *memory = gyre_emu_region_on_host(region) || region->kind == GYRE_EMU_MANAGED ? PINNED : DEVICE;
    GYRE_EMU_REQUIRE(side->type != CU_MEMORYTYPE_HOST || *memory != DEVICE);
    if (region->kind == GYRE_EMU_MANAGED)
        *memory = DEVICE;
    /* Only mappings of virtual memory join up. */
    while (region && region->kind == GYRE_EMU_VIRTUAL && region->address + region->bytes < side->address + extent)
        region = gyre_emu_region_at(region->address + region->bytes);
    GYRE_EMU_REQUIRE(region && side->address + extent <= region->address + region->bytes);
    return CUDA_SUCCESS;
}

/* Moves the window over an address, and cuts `bytes` to what it shows. NULL if that memory has been freed since. */
static char *look(window_t *window, CUcontext context, uint64_t address, size_t *bytes)
{
    if (address - window->address >= window->bytes) {
        pthread_mutex_lock(&gyre_emu_lock);
        const gyre_emu_region_t *region = gyre_emu_region_at(address);
        if (region)
            *window =
                (window_t){region->address, region->bytes, region->data, gyre_emu_region_defects(region, context)};
        else if (gyre_emu_arena_contains(address))
            *window = (window_t){0};
        else
            *window = (window_t){address, SIZE_MAX - address, gyre_emu_pointer(address), 0};
        pthread_mutex_unlock(&gyre_emu_lock);
    }
    if (!window->data) {
        gyre_emu_say("a copy or fill reached 0x%" PRIx64 " after it was freed", address);
        return NULL;
    }
    size_t offset = address - window->address;
    *bytes = gyre_min(*bytes, window->bytes - offset);
    return window->data + offset;
}

static void fill(const gyre_emu_transfer_t *transfer, char *data, size_t bytes)
{
    uint16_t half = (uint16_t)transfer->pattern;
    if (transfer->pattern_bytes == 1) {
        memset(data, (int)transfer->pattern, bytes);
        return;
    }
    memcpy(data, transfer->pattern_bytes == 2 ? (const void *)&half : &transfer->pattern, transfer->pattern_bytes);
    for (size_t done = transfer->pattern_bytes; done < bytes; done *= 2)
        memcpy(data + done, data, gyre_min(done, bytes - done));
}

static CUresult run(gyre_emu_task_t *task)
{
    const job_t *job = (const job_t *)task->payload;
    const gyre_emu_transfer_t *transfer = &job->transfer;
    uint64_t source = job->saved ? (uintptr_t)job->source : transfer->from.address;
    window_t to_window = {0}, from_window = {0};
    for (size_t row = 0; row < transfer->height; row++) {
        for (size_t done = 0, bytes; done < transfer->width; done += bytes) {
            bytes = transfer->width - done;
            char *to = look(&to_window, task->context, transfer->to.address + row * transfer->to.pitch + done, &bytes);
            const char *from = transfer->pattern_bytes ? to
                                                       : look(&from_window, task->context,
                                                              source + row * transfer->from.pitch + done, &bytes);
            if (!to || !from)
                return CUDA_ERROR_ILLEGAL_ADDRESS;
            if (job->on_device && to_window.defects & GYRE_EMU_LOSES_WRITES)
                continue;
            if (transfer->pattern_bytes)
                fill(transfer, to, bytes);
            else if (job->on_device && from_window.defects & GYRE_EMU_READS_ONES)
                memset(to, UCHAR_MAX, bytes);
            else
                memmove(to, from, bytes);
        }
    }
    return CUDA_SUCCESS;
}

static gyre_emu_task_t *make_task(const gyre_emu_transfer_t *transfer, bool save, bool on_device)
{
    job_t header = {*transfer, save, on_device};
    gyre_emu_task_t *task =
        gyre_emu_task_new(run, &header, sizeof header, save ? transfer->width * transfer->height : 0);
    if (!task || !save)
        return task;
    job_t *job = (job_t *)task->payload;
    for (size_t row = 0; row < transfer->height; row++)
        memcpy(job->source + row * transfer->width,
               gyre_emu_pointer(transfer->from.address + row * transfer->from.pitch), transfer->width);
    job->transfer.from.pitch = transfer->width;
    return task;
}

CUresult gyre_emu_transfer(gyre_emu_transfer_t transfer, CUstream handle, bool async)
{
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_use(handle, &stream));
    if (!async)
        GYRE_EMU_TRY(gyre_emu_capture_check_stream(stream));
    if (transfer.width == 0 || transfer.height == 0)
        return CUDA_SUCCESS;
    memory_t to, from = DEVICE;
    GYRE_EMU_TRY(classify(&transfer, &transfer.to, &to));
    if (!transfer.pattern_bytes)
        GYRE_EMU_TRY(classify(&transfer, &transfer.from, &from));

    bool save = from == PAGEABLE && to == DEVICE && transfer.width * transfer.height <= MOST_SAVED_BYTES;
    bool on_host = from != DEVICE && to != DEVICE, touches_host = from != DEVICE || to != DEVICE;
    bool waits = !save && (on_host || from == PAGEABLE || to == PAGEABLE || (touches_host && !async));
    if (stream->capture.status)
        return gyre_emu_submit(stream, make_task(&transfer, false, !touches_host));
    if (waits)
        return gyre_emu_complete(stream, make_task(&transfer, false, !touches_host));
    if (save && !async) {
        gyre_emu_await(gyre_emu_mark(stream));
        GYRE_EMU_TRY(gyre_emu_stream_use(handle, &stream));
    }
    return gyre_emu_submit(stream, make_task(&transfer, save, !touches_host));
}
