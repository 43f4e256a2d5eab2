/* The blocks of a kernel run one after another, last first, or each on its own thread if the kernel waits. */
#include "tests/emulator/driver/grids.h"

#include "tests/emulator/driver/capture.h"
#include "tests/emulator/driver/failures.h"
#include "tests/emulator/driver/regions.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_PARAMETER_BYTES = 32764,
    REMEMBERED_RANGES = 64, /* the sources and targets of 16 ranks, and their flags */
    WIDEST_ACCESS = 64,
    YIELDS_BEFORE_SLEEP = 200,
    SLEEP_US = 50,
};

typedef struct {
    const gyre_emulator_kernel_t *kernel;
    gyre_emulator_block_t shape;
    alignas(max_align_t) char parameter[];
} launch_t;

typedef struct {
    uint64_t address;
    size_t bytes;
    char *data;
    unsigned defects;
    const gyre_emu_copies_t *copies;
} range_t;

/* What one thread needs to run blocks. */
typedef struct {
    const launch_t *launch;
    CUcontext context;
    size_t first_block, block_count;
    pthread_t thread;
    gyre_emulator_block_t block;
    range_t ranges[REMEMBERED_RANGES];
    unsigned range_count, last_range, pauses;
    jmp_buf escape;
    alignas(max_align_t) char nowhere[WIDEST_ACCESS]; /* where accesses to a broken peer end up */
} runner_t;

static _Thread_local runner_t *running;

static _Noreturn void fault(runner_t *runner, CUresult error, uint64_t address, size_t bytes, const char *why)
{
    gyre_emu_say("kernel %s, block (%u, %u): the access of %zu bytes at 0x%" PRIx64 " %s", runner->launch->kernel->name,
                 runner->block.index[0], runner->block.index[1], bytes, address, why);
    runner->context->fault = error;
    longjmp(runner->escape, 1);
}

static bool covers(const range_t *range, uint64_t address, size_t bytes)
{
    uint64_t offset = address - range->address;
    return offset < range->bytes && bytes <= range->bytes - offset;
}

__attribute__((noinline)) static const range_t *find_new_range(runner_t *runner, uint64_t address, size_t bytes)
{
    pthread_mutex_lock(&gyre_emu_lock);
    const gyre_emu_region_t *region = gyre_emu_region_at(address);
    range_t range = {0};
    if (region)
        range = (range_t){region->address, region->bytes, region->data,
                          gyre_emu_region_defects(region, runner->context), region->copies};
    bool reachable = region && gyre_emu_region_reachable(region, runner->context);
    bool unbound = range.copies && !gyre_emu_copies_open(region->copies, (gyre_emu_team_t *)region->block.data);
    pthread_mutex_unlock(&gyre_emu_lock);
    if (unbound)
        fault(runner, CUDA_ERROR_ILLEGAL_ADDRESS, address, bytes, "is to multicast memory that a GPU has not bound");
    if (!covers(&range, address, bytes))
        fault(runner, CUDA_ERROR_ILLEGAL_ADDRESS, address, bytes, "is outside every allocation");
    if (!reachable)
        fault(runner, CUDA_ERROR_ILLEGAL_ADDRESS, address, bytes, "is to memory that this context has not mapped");
    runner->last_range = runner->range_count % REMEMBERED_RANGES;
    runner->range_count = runner->last_range + 1;
    runner->ranges[runner->last_range] = range;
    return &runner->ranges[runner->last_range];
}

/* Kernels go round their buffers in the order in which they first met them, so the search starts at the last hit. */
static inline const range_t *find_range(runner_t *runner, uint64_t address, size_t bytes)
{
    if (address & (bytes - 1))
        fault(runner, CUDA_ERROR_MISALIGNED_ADDRESS, address, bytes, "is misaligned");
    unsigned index = runner->last_range;
    for (unsigned left = runner->range_count; left > 0; left--) {
        const range_t *range = &runner->ranges[index];
        if (covers(range, address, bytes)) {
            runner->last_range = index;
            return range;
        }
        index = index + 1 < runner->range_count ? index + 1 : 0;
    }
    return find_new_range(runner, address, bytes);
}

static inline void *reach(uint64_t address, size_t bytes, unsigned defects)
{
    runner_t *runner = running;
    const range_t *range = find_range(runner, address, bytes);
    if (range->copies)
        fault(runner, CUDA_ERROR_ILLEGAL_ADDRESS, address, bytes, "is an ordinary one, to multicast memory");
    if (range->defects & defects)
        return memset(runner->nowhere, UCHAR_MAX, sizeof runner->nowhere);
    return range->data + (address - range->address);
}

void *gyre_emulator_reach(uint64_t address, size_t bytes)
{
    return reach(address, bytes, 0);
}

const void *gyre_emulator_source(uint64_t address, size_t bytes)
{
    return reach(address, bytes, GYRE_EMU_READS_ONES);
}

void *gyre_emulator_target(uint64_t address, size_t bytes)
{
    return reach(address, bytes, GYRE_EMU_LOSES_WRITES);
}

unsigned gyre_emulator_copies(uint64_t address, size_t bytes, bool reads, void **copies)
{
    const range_t *range = find_range(running, address, bytes);
    if (!range->copies)
        fault(running, CUDA_ERROR_ILLEGAL_ADDRESS, address, bytes, "is a multimem one, to ordinary memory");
    int count = range->copies->count;
    for (int i = 0; i < count; i++)
        copies[i] = range->copies->copies[i].data + (address - range->address);
    return (unsigned)(count - (reads && count > 1 && gyre_emu_machine.multicast == GYRE_EMU_FAULTY_SWITCH));
}

const gyre_emulator_block_t *gyre_emulator_block(void)
{
    return &running->block;
}

void gyre_emulator_pause(void)
{
    if (running->context->fault)
        longjmp(running->escape, 1);
    if (++running->pauses % YIELDS_BEFORE_SLEEP)
        sched_yield();
    else
        usleep(SLEEP_US);
}

static void run_blocks(runner_t *runner)
{
    const unsigned *grid = runner->launch->shape.grid;
    runner->block = runner->launch->shape;
    for (size_t block = runner->first_block + runner->block_count; block-- > runner->first_block;) {
        runner->block.index[0] = (unsigned)(block % grid[0]);
        runner->block.index[1] = (unsigned)(block / grid[0] % grid[1]);
        runner->block.index[2] = (unsigned)(block / grid[0] / grid[1]);
        runner->launch->kernel->run_block(runner->launch->parameter);
    }
}

static void *run_until_fault(void *runner)
{
    running = runner;
    if (setjmp(running->escape) == 0)
        run_blocks(running);
    running = NULL;
    return NULL;
}

static CUresult run_grid(gyre_emu_task_t *task)
{
    const launch_t *launch = (const launch_t *)task->payload;
    size_t blocks = (size_t)launch->shape.grid[0] * launch->shape.grid[1] * launch->shape.grid[2];
    size_t count = launch->kernel->waits ? blocks : 1, started = 1;
    gyre_emu_count_grid(blocks);
    runner_t *runners = calloc(count, sizeof *runners);
    if (!runners)
        return CUDA_ERROR_LAUNCH_FAILED;
    for (size_t i = 0; i < count; i++) {
        runners[i].launch = launch;
        runners[i].context = task->context;
        runners[i].first_block = i;
        runners[i].block_count = blocks / count;
    }
    while (started < count && pthread_create(&runners[started].thread, NULL, run_until_fault, &runners[started]) == 0)
        started++;
    if (started < count)
        task->context->fault = CUDA_ERROR_LAUNCH_FAILED;
    run_until_fault(&runners[0]);
    while (--started > 0)
        pthread_join(runners[started].thread, NULL);
    free(runners);
    return CUDA_SUCCESS;
}

static CUresult check_shape(const gyre_emulator_kernel_t *kernel, const gyre_emulator_block_t *shape)
{
    static const unsigned most_blocks[] = {INT_MAX, GYRE_EMU_MOST_BLOCKS_YZ, GYRE_EMU_MOST_BLOCKS_YZ};
    static const unsigned most_threads[] = {GYRE_EMU_MOST_THREADS, GYRE_EMU_MOST_THREADS, GYRE_EMU_MOST_THREADS_Z};
    unsigned threads = 1;
    for (size_t axis = 0; axis < GYRE_LENGTH(most_blocks); axis++) {
        GYRE_EMU_REQUIRE(shape->grid[axis] > 0 && shape->grid[axis] <= most_blocks[axis]);
        GYRE_EMU_REQUIRE(shape->threads[axis] > 0 && shape->threads[axis] <= most_threads[axis]);
        threads *= shape->threads[axis];
    }
    GYRE_EMU_REQUIRE(threads <= kernel->most_threads && kernel->parameter_bytes <= MOST_PARAMETER_BYTES);
    return CUDA_SUCCESS;
}

CUresult gyre_emu_grid_task(const gyre_emulator_kernel_t *kernel, const gyre_emulator_block_t *shape,
                            const void *parameter, gyre_emu_task_t **task)
{
    GYRE_EMU_REQUIRE(parameter);
    GYRE_EMU_TRY(check_shape(kernel, shape));
    launch_t launch = {kernel, *shape};
    if (!(*task = gyre_emu_task_new(run_grid, &launch, sizeof launch, kernel->parameter_bytes)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*task)->is_kernel = true;
    memcpy(((launch_t *)(*task)->payload)->parameter, parameter, kernel->parameter_bytes);
    return CUDA_SUCCESS;
}

CUresult gyre_emu_grid_submit(gyre_emu_task_t *task, CUstream handle)
{
    gyre_emu_stream_t *stream;
    CUresult result = gyre_emu_stream_use(handle, &stream);
    if (result == CUDA_SUCCESS && stream->object.context == gyre_emu_current())
        return gyre_emu_submit(stream, task);
    free(task);
    return result ? result : CUDA_ERROR_INVALID_HANDLE;
}

int gyre_emulator_launch(const gyre_emulator_kernel_t *kernel, const gyre_emulator_block_t *shape, void *stream,
                         const void *parameter)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    gyre_emu_task_t *task;
    GYRE_EMU_TRY(gyre_emu_grid_task(kernel, shape, parameter, &task));
    return gyre_emu_grid_submit(task, stream);
}
