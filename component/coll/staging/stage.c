/* Make, fill and empty the host staging buffers of device buffers. */
#include "component/coll/staging/stage.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"

#include <sys/mman.h>

enum {
    ALIGNMENT = 64, /* a staging buffer is aligned like its buffer up to here */
    /* One copy costs as much as moving this many bytes, so gaps that small are fetched rather than skipped. */
    FREE_GAPS = 256 << 10,
    MOST_GAPS = 64,          /* for each byte of data in a request, of which there may be thousands */
    MAPPED_BYTES = 64 << 10, /* from here on, pageable memory is whole pages that go back to the system */
};

bool gyre_stage_is_needless(const gyre_call_t *call, bool needs_one_kind)
{
    if (!gyre_call_on_device(call))
        return true;
    const gyre_traits_t *traits = &gyre_traits[call->sig.collective];
    if (needs_one_kind && !traits->neighbours)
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

static bool is_dense(const gyre_buffer_t *buffer, gyre_form_t form)
{
    size_t span = buffer->high - buffer->low, bytes = buffer->bytes;
    return span <= 2 * bytes + (form == GYRE_BLOCKING ? FREE_GAPS : gyre_min(FREE_GAPS, MOST_GAPS * bytes));
}

static void *allocate_pageable(size_t bytes)
{
    if (bytes < MAPPED_BYTES)
        return aligned_alloc(ALIGNMENT, gyre_round_up(bytes, ALIGNMENT));
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static gyre_status_t open_staging(gyre_staging_buffer_t *staging, const gyre_buffer_t *buffer, bool packed, bool pins)
{
    uint64_t low = buffer->low - buffer->low % ALIGNMENT;
    staging->packed = packed;
    staging->bytes = packed ? buffer->bytes : buffer->high - low;
    gyre_device_t *device = pins ? gyre_device_find(buffer->context, &buffer->memory) : NULL;
    staging->memory = device ? gyre_pinned_take(device, staging->bytes, &staging->slab) : NULL;
    if (!staging->memory && !(staging->memory = allocate_pageable(staging->bytes))) {
        gyre_warn("out of host memory for a copy of %zu bytes of device memory", staging->bytes);
        return GYRE_ERR_MEMORY;
    }
    staging->shift = (int64_t)((uintptr_t)staging->memory - low);
    return GYRE_OK;
}

static void point_at(gyre_side_t *side, const gyre_staging_buffer_t *staging)
{
    side->buffer = staging->packed ? staging->memory : (void *)((uintptr_t)side->buffer + (uint64_t)staging->shift);
}

/* Which buffers get staging buffers, and which of those are packed. */
static void choose_buffers(gyre_stage_t *stage, const gyre_call_t *call, const gyre_buffer_t *buffers[2], bool packs[2])
{
    const gyre_arguments_t *arguments = &stage->arguments;
    bool reduces = gyre_traits[arguments->collective].reduces;
    for (int slot = 0; slot < 2; slot++) {
        buffers[slot] = &call->buffer[slot];
        packs[slot] =
            gyre_buffer_on_device(buffers[slot]) && !is_dense(buffers[slot], call->sig.form) &&
            (reduces ? !ompi_op_is_intrinsic(arguments->op) : gyre_repack_is_possible(arguments, call->sig.form));
    }
    /* Behind one pointer, the larger buffer holds the smaller. */
    if (gyre_reads_receive_buffer(arguments, call) &&
        !(packs[GYRE_INPUT] && gyre_repack_unfolds(arguments, call->sig.form))) {
        int larger = buffers[GYRE_INPUT]->bytes > buffers[GYRE_OUTPUT]->bytes ? GYRE_INPUT : GYRE_OUTPUT;
        stage->host_of[GYRE_INPUT] = GYRE_OUTPUT;
        buffers[GYRE_OUTPUT] = buffers[larger];
        packs[GYRE_OUTPUT] = packs[larger];
        buffers[GYRE_INPUT] = NULL;
        packs[GYRE_INPUT] = false;
        return;
    }
    /* A reduction has one type for both buffers. */
    bool both = reduces && (packs[GYRE_INPUT] || packs[GYRE_OUTPUT]);
    for (int slot = 0; slot < 2; slot++) {
        packs[slot] |= both && buffers[slot]->bytes;
        if (!packs[slot] && !gyre_buffer_on_device(buffers[slot]))
            buffers[slot] = NULL;
    }
}

gyre_status_t gyre_stage_open(gyre_stage_t *stage, const gyre_arguments_t *arguments, const gyre_call_t *call,
                              bool lasting)
{
    *stage = (gyre_stage_t){.host_of = {GYRE_INPUT, GYRE_OUTPUT}, .arguments = *arguments};
    const gyre_buffer_t *buffers[2];
    bool packs[2];
    void *packed[2] = {0};
    choose_buffers(stage, call, buffers, packs);
    for (int slot = 0; slot < 2; slot++) {
        gyre_staging_buffer_t *staging = &stage->host[slot];
        const gyre_buffer_t *buffer = buffers[slot];
        bool pins = !lasting && buffer && buffer->context && (packs[slot] || is_dense(buffer, call->sig.form));
        if (buffer && open_staging(staging, buffer, packs[slot], pins) != GYRE_OK)
            return GYRE_ERR_MEMORY;
        if (packs[slot])
            packed[slot] = staging->memory;
        /* A repack still has to see that a call is in place. */
        if (!packs[slot] || gyre_traits[arguments->collective].reduces)
            point_at(slot == GYRE_INPUT ? &stage->arguments.send : &stage->arguments.receive, staging);
    }
    if (gyre_traits[arguments->collective].reduces && (packs[GYRE_INPUT] || packs[GYRE_OUTPUT])) {
        const gyre_side_t *side = packs[GYRE_INPUT] ? &arguments->send : &arguments->receive;
        return gyre_spread_new(&stage->arguments, side->buffer, &stage->spread);
    }
    return gyre_repack_new(&stage->arguments, call->sig.form, packed, &stage->repack);
}

/* Where a buffer's first block is in its packed staging buffer. The input of a gather in place is one block of the
 * output. */
static char *packed_start(const gyre_stage_t *stage, const gyre_call_t *call, int slot)
{
    const gyre_traits_t *traits = &gyre_traits[call->sig.collective];
    char *start = stage->host[stage->host_of[slot]].memory;
    if (stage->host_of[slot] != slot && traits->many_outputs && !traits->many_inputs)
        for (int i = 0; i < ompi_comm_rank(stage->arguments.comm); i++)
            start += gyre_buffer_block(&call->buffer[GYRE_OUTPUT], i).bytes;
    return start;
}

static void copy_packed(gyre_copier_t *copier, const gyre_buffer_t *buffer, char *packed)
{
    for (int i = 0; i < buffer->count; i++) {
        gyre_block_t block = gyre_buffer_block(buffer, i);
        if (gyre_buffer_on_device(buffer))
            gyre_copier_add_packed(copier, block.address, 0, block.bytes, block.layout, packed);
        else
            gyre_layout_convert(block.layout, block.address, 0, block.bytes, packed, copier->to_host);
        packed += block.bytes;
    }
}

/* A host buffer that has a staging buffer shares its type with a device buffer, so its runs are listed too. */
static gyre_status_t try_to_copy(const gyre_stage_t *stage, const gyre_call_t *call, int slot, bool to_host)
{
    const gyre_buffer_t *buffer = &call->buffer[slot];
    const gyre_staging_buffer_t *staging = &stage->host[stage->host_of[slot]];
    if (!staging->memory || buffer->bytes == 0)
        return GYRE_OK;
    CUcontext context = buffer->context ? buffer->context : call->buffer[1 - slot].context;
    gyre_copier_t copier;
    if (gyre_copier_start(&copier, context, to_host, buffer->context && !buffer->mixed, staging->shift) != GYRE_OK)
        return GYRE_ERR_CUDA;
    size_t span = buffer->high - buffer->low;
    bool gapless = span == buffer->bytes && !buffer->derived && (!buffer->blocks || !to_host);
    if (staging->packed) {
        copy_packed(&copier, buffer, packed_start(stage, call, slot));
    } else if (!buffer->scattered &&
               (gapless || (to_host && buffer->memory.context && is_dense(buffer, call->sig.form)))) {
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
    bool keeps_output = call->sig.collective == GYRE_REDUCE_LOCAL || gyre_traits[call->sig.collective].neighbours ||
                        call->buffer[GYRE_OUTPUT].longest > call->sig.bytes;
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
    gyre_spread_free(stage->spread);
    stage->repack = NULL;
    stage->spread = NULL;
    for (gyre_staging_buffer_t *staging = stage->host; staging < stage->host + 2; staging++) {
        if (staging->slab)
            gyre_pinned_give_back(staging->slab, staging->memory);
        else if (staging->bytes < MAPPED_BYTES)
            free(staging->memory);
        else if (staging->memory)
            munmap(staging->memory, staging->bytes);
        *staging = (gyre_staging_buffer_t){0};
    }
}
