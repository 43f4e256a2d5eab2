/* Stream memory operations on 64-bit words: writing one, and waiting until one has a value. */
#include "tests/emulator/driver/capture.h"
#include "tests/emulator/driver/regions.h"

#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { YIELDS_BEFORE_SLEEP = 20, SLEEP_US = 50 };

static _Atomic uint64_t *word_at(CUdeviceptr address)
{
    const gyre_emu_region_t *region = address % sizeof(uint64_t) ? NULL : gyre_emu_region_at(address);
    return region && region->data ? (_Atomic uint64_t *)(region->data + (address - region->address)) : NULL;
}

static CUresult run(gyre_emu_task_t *task)
{
    const CUstreamBatchMemOpParams *operation = (const CUstreamBatchMemOpParams *)task->payload;
    pthread_mutex_lock(&gyre_emu_lock);
    _Atomic uint64_t *word = word_at(operation->address);
    pthread_mutex_unlock(&gyre_emu_lock);
    if (!word)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (operation->operation == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
        *word = operation->value;
        return CUDA_SUCCESS;
    }
    for (unsigned polls = 0; *word != operation->value && !task->context->fault; polls++)
        polls < YIELDS_BEFORE_SLEEP ? sched_yield() : usleep(SLEEP_US);
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuStreamBatchMemOp_v2(CUstream handle, unsigned count, CUstreamBatchMemOpParams *operations,
                                   unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(operations && flags == 0);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_use(handle, &stream));
    for (const CUstreamBatchMemOpParams *next = operations; next < operations + count; next++) {
        bool waits = next->operation == CU_STREAM_MEM_OP_WAIT_VALUE_64 && next->flags == CU_STREAM_WAIT_VALUE_EQ;
        if (!waits && (next->operation != CU_STREAM_MEM_OP_WRITE_VALUE_64 || next->flags))
            return CUDA_ERROR_NOT_SUPPORTED;
        GYRE_EMU_REQUIRE(word_at(next->address));
    }
    for (unsigned i = 0; i < count; i++) {
        gyre_emu_task_t *task = gyre_emu_task_new(run, &operations[i], sizeof *operations, 0);
        if (task)
            task->is_wait = operations[i].operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;
        GYRE_EMU_TRY(gyre_emu_submit(stream, task));
    }
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuStreamBatchMemOp, cuStreamBatchMemOp_v2);
