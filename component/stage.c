/* Make, fill and empty the host mirrors of device buffers. */
#include "component/stage.h"

#include "base/log.h"
#include "base/numbers.h"

#include <sys/mman.h>

enum {
    ALIGNMENT = 64, /* a mirror is aligned like its buffer up to here */
    /* One copy costs as much as moving this many bytes, so gaps that small are fetched rather than skipped. */
    FREE_GAPS = 256 << 10,
    MAPPED_BYTES = 64 << 10, /* from here on, pageable memory is whole pages that go back to the system */
};

bool gyre_stage_is_needless(const gyre_module_t *module, const gyre_call_t *call)
{
    if (!gyre_call_on_device(call))
        return true;
    const gyre_traits_t *traits = &gyre_traits[call->ask.collective];
    if (module->needs_one_kind && !traits->neighbours)
        return false;
    /* Open MPI judges the kind of memory by the bare pointer. */
    if (!gyre_process.cuda_aware_mpi || call->displaced || traits->reduces || (call->in_place && traits->many_inputs))
        return false;
    /* It also crashes in a rank's copy to itself from host to device memory. */
    for (const gyre_buffer_t *buffer = call->buffer; buffer < call->buffer + 2; buffer++)
        if (buffer->bytes && (buffer->derived || buffer->scattered || buffer->memory.kind != GYRE_MEMORY_PLAIN))
            return false;
    return true;
}

static bool is_dense(size_t span, size_t bytes)
{
    return span <= 2 * bytes + FREE_GAPS;
}

static void *allocate_pageable(size_t bytes)
{
    if (bytes < MAPPED_BYTES)
        return aligned_alloc(ALIGNMENT, gyre_round_up(bytes, ALIGNMENT));
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* A type with absolute addresses can span terabytes, of which only the pages that are touched come to exist. */
static gyre_status_t open_mirror(gyre_mirror_t *mirror, const gyre_buffer_t *buffer, uint64_t low, uint64_t high,
                                 bool lasting)
{
    low -= low % ALIGNMENT;
    mirror->bytes = high - low;
    gyre_device_t *device =
        !lasting && is_dense(mirror->bytes, buffer->bytes) ? gyre_device_find(buffer->context, &buffer->memory) : NULL;
    mirror->memory = device ? gyre_pinned_take(device, mirror->bytes, &mirror->slab) : NULL;
    if (!mirror->memory && !(mirror->memory = allocate_pageable(mirror->bytes))) {
        gyre_warn("out of host memory for a copy of %zu bytes of device memory", mirror->bytes);
        return GYRE_ERR_MEMORY;
    }
    mirror->shift = (int64_t)((uintptr_t)mirror->memory - low);
    return GYRE_OK;
}

static void *shifted(void *buffer, const gyre_mirror_t *mirror)
{
    return (void *)((uintptr_t)buffer + (uint64_t)mirror->shift);
}

gyre_status_t gyre_stage_open(gyre_stage_t *stage, const gyre_arguments_t *arguments, const gyre_call_t *call,
                              bool lasting)
{
    const gyre_buffer_t *input = &call->buffer[GYRE_INPUT], *output = &call->buffer[GYRE_OUTPUT];
    gyre_mirror_t *send = &stage->mirrors[GYRE_INPUT], *receive = &stage->mirrors[GYRE_OUTPUT];
    bool one_pointer = gyre_reads_receive_buffer(arguments, call);
    *stage =
        (gyre_stage_t){.mirror_of = {one_pointer ? GYRE_OUTPUT : GYRE_INPUT, GYRE_OUTPUT}, .arguments = *arguments};
    gyre_status_t status = GYRE_OK;
    if (one_pointer) {
        const gyre_buffer_t *larger = input->bytes > output->bytes ? input : output;
        status = open_mirror(receive, larger, gyre_min(input->low, output->low), gyre_max(input->high, output->high),
                             lasting);
    } else {
        if (gyre_buffer_on_device(input))
            status = open_mirror(send, input, input->low, input->high, lasting);
        if (gyre_buffer_on_device(output) && status == GYRE_OK)
            status = open_mirror(receive, output, output->low, output->high, lasting);
    }
    stage->arguments.send.buffer = shifted(arguments->send.buffer, send);
    stage->arguments.receive.buffer = shifted(arguments->receive.buffer, receive);
    return status == GYRE_OK ? gyre_repack_new(&stage->arguments, call->ask.form, &stage->repack) : status;
}

static gyre_status_t try_to_copy(const gyre_stage_t *stage, const gyre_call_t *call, int slot, bool to_host)
{
    const gyre_buffer_t *buffer = &call->buffer[slot];
    const gyre_mirror_t *mirror = &stage->mirrors[stage->mirror_of[slot]];
    if (!mirror->memory || buffer->bytes == 0)
        return GYRE_OK;
    CUcontext context = buffer->context ? buffer->context : call->buffer[1 - slot].context;
    gyre_copier_t copier;
    if (gyre_copier_start(&copier, context, to_host, buffer->context && !buffer->mixed, mirror->shift) != GYRE_OK)
        return GYRE_ERR_CUDA;
    size_t span = buffer->high - buffer->low;
    bool gapless = span == buffer->bytes && !buffer->derived && (!buffer->blocks || !to_host);
    if (!buffer->scattered && (gapless || (to_host && buffer->memory.context && is_dense(span, buffer->bytes)))) {
        gyre_copier_add(&copier, buffer->low, span, NULL);
    } else {
        for (int i = 0; i < buffer->count; i++) {
            gyre_block_t block = gyre_buffer_block(buffer, i);
            gyre_copier_add(&copier, block.address, block.bytes, block.layout);
        }
    }
    return gyre_copier_finish(&copier);
}

/* A staged call has no vote through which to fail together, so a copy in that fails ends the job. That is worth a
 * second attempt. It takes the same stream, so that it also waits for whatever the first has left running. */
static gyre_status_t copy(const gyre_stage_t *stage, const gyre_call_t *call, int slot, bool to_host)
{
    return try_to_copy(stage, call, slot, to_host) == GYRE_OK ? GYRE_OK : try_to_copy(stage, call, slot, to_host);
}

gyre_status_t gyre_stage_in(const gyre_stage_t *stage, const gyre_call_t *call)
{
    /* These read their output, or may leave parts of it as they are, as when a rank expects more than is sent. */
    bool keeps_output = call->ask.collective == GYRE_REDUCE_LOCAL || gyre_traits[call->ask.collective].neighbours ||
                        call->buffer[GYRE_OUTPUT].longest > call->ask.bytes;
    gyre_status_t status = copy(stage, call, GYRE_INPUT, true);
    if (status == GYRE_OK && keeps_output)
        status = copy(stage, call, GYRE_OUTPUT, true);
    gyre_repack_in(stage->repack);
    return status;
}

gyre_status_t gyre_stage_out(const gyre_stage_t *stage, const gyre_call_t *call)
{
    gyre_repack_out(stage->repack);
    return copy(stage, call, GYRE_OUTPUT, false);
}

void gyre_stage_close(gyre_stage_t *stage)
{
    gyre_repack_free(stage->repack);
    stage->repack = NULL;
    for (gyre_mirror_t *mirror = stage->mirrors; mirror < stage->mirrors + 2; mirror++) {
        if (mirror->slab)
            gyre_pinned_give_back(mirror->slab, mirror->memory);
        else if (mirror->bytes < MAPPED_BYTES)
            free(mirror->memory);
        else if (mirror->memory)
            munmap(mirror->memory, mirror->bytes);
        *mirror = (gyre_mirror_t){0};
    }
}
