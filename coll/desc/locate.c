/* Find out what memory a call's buffers are, at the addresses that it will really touch. */
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "coll/desc/call.h"

#include <stdlib.h>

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

static void survey_rows(void *context, const gyre_rows_t *rows)
{
    survey_t *survey = context;
    const gyre_memory_t *last = &survey->last;
    uint64_t final = rows->address + (rows->count - 1) * (uint64_t)rows->pitch;
    for (size_t row = 0; row + 1 < rows->count && !survey->needed && !survey->failure; row++) {
        uint64_t address = rows->address + row * (uint64_t)rows->pitch;
        survey_piece(survey, address, rows->width);
        if (last->kind != GYRE_MEMORY_HOST && address - last->base < last->bytes && final - last->base < last->bytes)
            break;
    }
    survey_piece(survey, final, rows->width);
}

static bool is_on_host(survey_t *survey, uint64_t address)
{
    if ((address >> PAGE_BITS) + 1 == survey->host_page)
        return true;
    classify(survey, address);
    if (survey->last.kind != GYRE_MEMORY_HOST || survey->failure)
        return false;
    survey->host_page = (address >> PAGE_BITS) + 1;
    return true;
}

/* Host memory has no known bounds. But CUDA takes addresses in pages of 2 MiB that hold no host memory, so none fits
 * between two bytes of the host's that are closer than that: here, the ends of a window in neighbouring elements. */
static bool block_is_on_host(survey_t *survey, const gyre_block_t *block)
{
    const gyre_layout_t *layout = block->layout;
    if (!layout)
        return !block->bytes || is_on_host(survey, block->address);
    gyre_windows_t whole = {1, &(gyre_window_t){layout->low, layout->high - 1}};
    const gyre_windows_t *windows = layout->high - layout->low <= GYRE_WINDOW_BYTES ? &whole : layout->windows(layout);
    size_t elements = block->bytes / layout->size, step = (size_t)llabs(layout->extent);
    size_t group = step ? GYRE_WINDOW_BYTES / step + 1 : elements;
    uint64_t lowest = repeat((bounds_t){block->address, block->address}, layout->extent, elements - 1).low;
    for (size_t i = 0; windows && i < elements; i += group) {
        uint64_t first = lowest + i * step, last = lowest + (gyre_min(i + group, elements) - 1) * step;
        for (const gyre_window_t *window = windows->window; window < windows->window + windows->count; window++)
            if (!is_on_host(survey, first + (uint64_t)window->first) ||
                !is_on_host(survey, last + (uint64_t)window->last))
                return false;
    }
    return windows != NULL;
}

static bool buffer_is_on_host(gyre_buffer_t *buffer)
{
    survey_t survey = {.buffer = buffer, .host_page = (buffer->low >> PAGE_BITS) + 1};
    for (int i = 0; i < buffer->count; i++) {
        gyre_block_t block = gyre_buffer_block(buffer, i);
        if (!block_is_on_host(&survey, &block))
            return false;
    }
    return true;
}

static bool list_runs(const gyre_buffer_t *buffer)
{
    for (int i = 0; buffer->derived && i < (buffer->blocks ? buffer->count : 1); i++)
        if (!gyre_layout_list(gyre_buffer_block(buffer, i).layout))
            return false;
    return true;
}

/* A strided type that starts in one device allocation and ends outside all memory that CUDA knows has overrun it. Any
 * two addresses are a stride apart, though. */
static void suspect_overrun(survey_t *survey, const gyre_memory_t *start)
{
    const gyre_buffer_t *buffer = survey->buffer;
    const gyre_layout_t *layout = buffer->first.layout;
    if (!survey->host || survey->needed || start->kind == GYRE_MEMORY_HOST || buffer->blocks ||
        (layout && (gyre_layout_runs(layout) > 1 || layout->runs[0].count == 2)))
        return;
    size_t piece = layout ? layout->runs[0].bytes : buffer->first.bytes;
    if (buffer->bytes == 2 * piece && gyre_pointer_host_can_read(buffer->high - 1))
        return;
    survey->needed = buffer->high - start->base;
    survey->room = start->bytes;
}

static void locate(gyre_call_t *call, gyre_buffer_t *buffer)
{
    survey_t survey = {.buffer = buffer};
    classify(&survey, buffer->low);
    const gyre_memory_t start = survey.last;
    size_t span = buffer->high - buffer->low;
    if (start.kind == GYRE_MEMORY_HOST && !survey.failure && buffer->derived && buffer_is_on_host(buffer))
        return;
    if (!list_runs(buffer)) {
        gyre_warn("out of host memory for the list of a datatype's pieces");
        gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
        return;
    }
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
            gyre_layout_walk(block.layout, block.address, block.bytes, survey_rows, &survey);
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
            gyre_call_name(&call->sig, name), buffer == &call->buffer[GYRE_INPUT] ? "send" : "receive", survey.needed,
            survey.room);
        gyre_call_obstruct(call, GYRE_REASON_RANGE);
    }
}

static bool is_managed(const gyre_buffer_t *buffer)
{
    return buffer->context && buffer->memory.managed && !buffer->scattered;
}

/* The program may have written managed memory from either context. */
static void mark_order(gyre_call_t *call)
{
    const gyre_buffer_t *input = &call->buffer[GYRE_INPUT], *output = &call->buffer[GYRE_OUTPUT];
    CUcontext contexts[] = {input->context, output->context, is_managed(input) ? input->memory.context : NULL,
                            is_managed(output) ? output->memory.context : NULL};
    for (size_t i = 0; i < GYRE_LENGTH(contexts); i++) {
        bool fresh = contexts[i] != NULL;
        for (size_t earlier = 0; earlier < i; earlier++)
            fresh &= contexts[earlier] != contexts[i];
        if (fresh && gyre_order_mark(contexts[i], &call->order[i]))
            gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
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
        if (buffer->bytes && !gyre_buffer_on_device(buffer)) {
            gyre_call_obstruct(call, GYRE_REASON_HOST_MEMORY);
        } else if (buffer->bytes && !buffer->context) {
            gyre_warn("CUDA failed to name a context that can use a buffer");
            gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
        }
    }
    if (cuda && gyre_settings.stream_order && !call->opens && call->sig.form != GYRE_ENQUEUED &&
        call->sig.collective < GYRE_COLLECTIVES)
        mark_order(call);

    if (is_managed(input) && output->context)
        input->context = output->context;
    else if (is_managed(output) && input->context)
        output->context = input->context;
    if (input->mixed || output->mixed || (input->context && output->context && input->context != output->context))
        gyre_call_obstruct(call, GYRE_REASON_MIXED);
}

gyre_status_t gyre_call_poll_order(gyre_call_t *call)
{
    for (size_t i = 0; i < GYRE_LENGTH(call->order); i++) {
        gyre_status_t status = call->order[i].pending ? gyre_order_poll(&call->order[i]) : GYRE_OK;
        if (status == GYRE_PENDING)
            return GYRE_PENDING;
        if (status != GYRE_OK)
            gyre_call_obstruct(call, GYRE_REASON_CUDA_ERROR);
    }
    return GYRE_OK;
}
