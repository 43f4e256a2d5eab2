/* Find out what memory a call's buffers are, at the addresses that it will really touch. */
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "coll/call.h"

typedef struct {
    uint64_t low, high;
} bounds_t;

/* Widen by `times` more copies, `step` apart. */
static bounds_t repeat(bounds_t bounds, int64_t step, size_t times)
{
    *(step < 0 ? &bounds.low : &bounds.high) += (uint64_t)step * times;
    return bounds;
}

static bounds_t block_bounds(const gyre_block_t *block)
{
    const gyre_layout_t *layout = block->layout;
    if (!layout)
        return (bounds_t){block->address, block->address + block->bytes};
    bounds_t element = {block->address + (uint64_t)layout->low, block->address + (uint64_t)layout->high};
    return repeat(element, layout->extent, block->bytes / layout->size - 1);
}

void gyre_buffer_measure(gyre_buffer_t *buffer)
{
    bounds_t all = {UINT64_MAX, 0};
    int listed = buffer->blocks ? buffer->count : buffer->count > 0;
    for (int i = 0; i < listed; i++) {
        const gyre_block_t *block = buffer->blocks ? &buffer->blocks[i] : &buffer->first;
        if (block->bytes == 0)
            continue;
        size_t copies = buffer->blocks ? 1 : (size_t)buffer->count;
        bounds_t bounds = repeat(block_bounds(block), buffer->stride, copies - 1);
        all = (bounds_t){gyre_min(all.low, bounds.low), gyre_max(all.high, bounds.high)};
        buffer->bytes += block->bytes * copies;
        buffer->longest = gyre_max(buffer->longest, block->bytes);
        buffer->derived |= block->layout != NULL;
    }
    buffer->low = all.low;
    buffer->high = all.high;
}

/* A walk over the pieces of a buffer that may lie in several allocations. */
typedef struct {
    gyre_buffer_t *buffer;
    gyre_memory_t last;
    uint64_t host_page; /* the last one seen, plus 1 */
    bool host;
    CUresult failure;    /* of the driver, to say what a piece is that the host cannot read */
    size_t needed, room; /* of a piece that does not fit */
} survey_t;

enum { PAGE_BITS = 12 };

/* After a fault on the GPU, calls on host memory must go on working, and no other may be taken for one. */
static void classify(survey_t *survey, uint64_t address)
{
    CUresult result = gyre_pointer_classify(address, &survey->last);
    if (result != CUDA_SUCCESS && !gyre_pointer_host_can_read(address))
        survey->failure = result;
}

static void survey_piece(survey_t *survey, uint64_t address, size_t bytes)
{
    gyre_buffer_t *buffer = survey->buffer;
    if ((address >> PAGE_BITS) + 1 == survey->host_page)
        return;
    bool known = survey->last.kind != GYRE_MEMORY_HOST && address - survey->last.base < survey->last.bytes;
    if (!known)
        classify(survey, address);
    if (survey->last.kind == GYRE_MEMORY_HOST) {
        survey->host = true;
        survey->host_page = (address >> PAGE_BITS) + 1;
        return;
    }
    if (!gyre_buffer_on_device(buffer)) {
        buffer->memory = survey->last;
        buffer->context = gyre_pointer_context(&survey->last);
    } else if (!known && survey->last.id != buffer->memory.id) {
        buffer->scattered = true;
        buffer->mixed |= gyre_pointer_context(&survey->last) != buffer->context;
    }
    size_t room = gyre_pointer_room(&survey->last, address, bytes);
    if (room < bytes && !survey->needed) {
        survey->needed = address - survey->last.base + bytes;
        survey->room = address - survey->last.base + room;
    }
}

/* Host memory has no known bounds, so a datatype's runs are looked at one by one: that is where a structure of
 * absolute addresses changes allocation. Within a run, and among elements, the first and the last are looked at. */
static void survey_block(survey_t *survey, const gyre_block_t *block)
{
    const gyre_layout_t *layout = block->layout;
    if (!layout) {
        survey_piece(survey, block->address, block->bytes);
        return;
    }
    uint64_t last_element = (block->bytes / layout->size - 1) * (uint64_t)layout->extent;
    for (const gyre_run_t *run = layout->runs; run < layout->runs + layout->run_count; run++) {
        uint64_t first = block->address + (uint64_t)run->offset;
        survey_piece(survey, first, run->bytes);
        survey_piece(survey, first + (run->count - 1) * (uint64_t)run->stride + last_element, run->bytes);
    }
}

/* A strided type that starts in one device allocation and ends outside all memory that CUDA knows has overrun it. */
static void suspect_overrun(survey_t *survey, const gyre_memory_t *start)
{
    const gyre_buffer_t *buffer = survey->buffer;
    const gyre_layout_t *layout = buffer->blocks ? NULL : buffer->first.layout;
    bool plain_stride = !buffer->blocks && (!layout || (layout->run_count == 1 && layout->runs[0].count != 2));
    if (survey->host && plain_stride && start->kind != GYRE_MEMORY_HOST && !survey->needed) {
        survey->needed = buffer->high - start->base;
        survey->room = start->bytes;
    }
}

static void locate(gyre_call_t *call, gyre_buffer_t *buffer)
{
    survey_t survey = {.buffer = buffer};
    classify(&survey, buffer->low);
    const gyre_memory_t start = survey.last;
    size_t span = buffer->high - buffer->low;
    if (start.kind != GYRE_MEMORY_HOST && gyre_pointer_room(&start, buffer->low, span) == span) {
        buffer->memory = start;
        buffer->context = gyre_pointer_context(&start);
        return;
    }
    if (!buffer->blocks && !buffer->derived && span == buffer->bytes) {
        if (start.kind != GYRE_MEMORY_HOST)
            survey_piece(&survey, buffer->low, span);
    } else {
        for (int i = 0; i < buffer->count; i++) {
            gyre_block_t block = gyre_buffer_block(buffer, i);
            if (block.bytes)
                survey_block(&survey, &block);
        }
        suspect_overrun(&survey, &start);
    }
    if (gyre_buffer_on_device(buffer) && survey.host)
        buffer->scattered = buffer->mixed = true;
    if (survey.failure) {
        gyre_cuda_check(survey.failure, GYRE_LOG_WARNING, "finding out what memory a buffer is");
        gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
    } else if (survey.needed) {
        char name[GYRE_CALL_NAME_BYTES];
        gyre_warn(
            "%s: the %s buffer runs past the end of its device allocation: it needs %zu bytes, and the allocation "
            "has %zu; check the count and the datatype",
            gyre_call_name(&call->ask, name), buffer == &call->buffer[GYRE_INPUT] ? "send" : "receive", survey.needed,
            survey.room);
        gyre_call_obstruct(call, GYRE_REASON_RANGE);
    }
}

void gyre_call_locate(gyre_call_t *call)
{
    gyre_buffer_t *input = &call->buffer[GYRE_INPUT], *output = &call->buffer[GYRE_OUTPUT];
    bool cuda = gyre_pointer_cuda_is_up();
    for (gyre_buffer_t *buffer = input; buffer <= output; buffer++) {
        buffer->memory.kind = GYRE_MEMORY_HOST;
        buffer->context = NULL;
        buffer->scattered = buffer->mixed = false;
        if (buffer->bytes && cuda)
            locate(call, buffer);
        if (buffer->bytes && !gyre_buffer_on_device(buffer))
            gyre_call_obstruct(call, GYRE_REASON_HOST_MEMORY);
        else if (buffer->bytes && !buffer->context)
            gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
    }
    if (input->mixed || output->mixed || (input->context && output->context && input->context != output->context))
        gyre_call_obstruct(call, GYRE_REASON_MIXED);

    for (int slot = 0; slot < 2 && gyre_settings.stream_order && !call->opens; slot++) {
        CUcontext context = call->buffer[slot].context;
        if (context && (slot == 0 || context != input->context) && gyre_order_mark(context, &call->order[slot]))
            gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
    }
}

gyre_status_t gyre_call_poll_order(gyre_call_t *call)
{
    for (int slot = 0; slot < 2; slot++) {
        gyre_status_t status = gyre_order_poll(&call->order[slot]);
        if (status == GYRE_PENDING)
            return GYRE_PENDING;
        if (status != GYRE_OK)
            gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
    }
    return GYRE_OK;
}
