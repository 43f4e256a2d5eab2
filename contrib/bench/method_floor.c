/* The floor: one launch, plus each input read once and each output written once at the GPU's copy bandwidth. */
#include "contrib/bench/method.h"

#include "base/numbers.h"
#include "contrib/bench/gpu.h"
#include "contrib/bench/samples.h"

#define LAUNCHES 501
#define COPY_BYTES (256 * GYRE_MIB) /* far beyond the cache */
#define COPIES_PER_SAMPLE 8         /* queued together, which hides their launches */
#define COPY_SAMPLES 5

/* Measured once, on rank 0 while the others leave the GPU alone. */
static double launch_microseconds, bytes_per_microsecond;

static double time_launch(void)
{
    gyre_bench_gpu_t *gpu = &gyre_bench_gpu;
    CUfunction kernel;
    double samples[LAUNCHES];
    if (!GYRE_BENCH_CUDA(cuModuleGetFunction, &kernel, gpu->module, "gyre_bench_signal"))
        return 0;
    for (int i = 0; i < LAUNCHES; i++) {
        double start = gyre_bench_now();
        gpu->ticket++;
        if (!gyre_bench_gpu_launch(kernel, 1, 1, gpu->stream, (void *[]){&gpu->flag_address, &gpu->ticket}) ||
            !gyre_bench_gpu_await_ticket())
            return 0;
        samples[i] = gyre_bench_now() - start;
    }
    return gyre_bench_median(samples, LAUNCHES);
}

static double time_copies(void)
{
    gyre_bench_memory_t memory = {0};
    double samples[COPY_SAMPLES];
    if (!gyre_bench_memory_renew(&memory, GYRE_BENCH_PLAIN, 2 * COPY_BYTES))
        return 0;
    gyre_bench_pattern_t data = {.count = COPY_BYTES / sizeof(float), .width = sizeof(float), .stride = 1, .ranks = 1};
    gyre_bench_memory_fill(memory.kind, memory.base, data);
    gyre_bench_memory_settle(memory.kind);
    CUdeviceptr from = gyre_bench_address(memory.base);
    for (int i = 0; i < COPY_SAMPLES; i++) {
        double start = gyre_bench_now();
        for (int copy = 0; copy < COPIES_PER_SAMPLE; copy++)
            GYRE_BENCH_CUDA(cuMemcpyAsync, from + COPY_BYTES, from, COPY_BYTES, gyre_bench_gpu.stream);
        GYRE_BENCH_CUDA(cuStreamSynchronize, gyre_bench_gpu.stream);
        samples[i] = gyre_bench_now() - start;
    }
    gyre_bench_memory_free(&memory);
    return 2.0 * COPY_BYTES * COPIES_PER_SAMPLE / gyre_bench_median(samples, COPY_SAMPLES);
}

static bool applies(const gyre_bench_cell_t *cell)
{
    (void)cell;
    return gyre_bench_gpu_require_kernels();
}

static double estimate(const gyre_bench_cell_t *cell)
{
    const gyre_bench_group_t *group = cell->group;
    if (group->rank == 0 && bytes_per_microsecond == 0) {
        launch_microseconds = time_launch();
        double rate = time_copies();
        bytes_per_microsecond = gyre_bench_trouble.state == GYRE_BENCH_FINE ? rate : 0;
    }
    double blocks = 0;
    for (int rank = 0; rank < group->size; rank++)
        if (group->on_my_gpu[rank])
            blocks += gyre_bench_cell_inputs(cell, rank) + gyre_bench_cell_outputs(cell, rank);
    double bytes = gyre_bench_group_max(group, blocks) * (double)cell->block_bytes;
    return gyre_bench_group_max(group,
                                bytes_per_microsecond > 0 ? launch_microseconds + bytes / bytes_per_microsecond : 0);
}

const gyre_bench_method_t gyre_bench_floor = {.name = "floor", .applies = applies, .estimate = estimate};
