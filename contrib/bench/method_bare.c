/* The bare allreduce: what a library could reach if it had nothing to find out and nothing to choose.
 *
 *     host barrier ──▶ one kernel on everyone's buffers ──▶ flag in pinned memory ──▶ host barrier
 *
 * The buffers are mapped beforehand. Either rank 0 launches for all, or each rank launches for its slice.
 */
#include "contrib/bench/method.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "contrib/bench/gpu.h"
#include "contrib/bench/kernels.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SPINS_BEFORE_YIELD 100000
#define SLICE_VECTORS 32 /* slices start where a warp's access does */
#define TRIAL_CALLS 4

/* The grids that are tried, in blocks per multiprocessor over all launches on a GPU. */
static const int densities[] = {1, 2, 4, 8, 32};

typedef struct {
    struct {
        _Alignas(128) atomic_uint count;
    } arrivals[GYRE_BENCH_BARE_RANKS];
} barrier_t;

static struct {
    barrier_t *barrier;
    bool each, launches;
    CUfunction kernel;
    gyre_bench_bare_t job;
    struct {
        uint64_t input[GYRE_BENCH_BARE_RANKS], output[GYRE_BENCH_BARE_RANKS];
    } sets[GYRE_BENCH_MOST_SETS];
    size_t blocks;
    CUdeviceptr mappings[2 * GYRE_BENCH_MOST_SETS * GYRE_BENCH_BARE_RANKS];
    int mapping_count;
} bare;

static bool applies(const gyre_bench_cell_t *cell)
{
    const gyre_bench_contender_t *contender = cell->contender;
    if (cell->collective != GYRE_ALLREDUCE || contender->type != GYRE_BENCH_FLOAT)
        return gyre_bench_skip("the bare kernel is an allreduce of floats");
    if (contender->kind != GYRE_BENCH_PLAIN || contender->alignment != GYRE_BENCH_ALIGNED || contender->fresh)
        return gyre_bench_skip("the bare kernel needs plain, aligned buffers that last");
    if (!cell->group->one_node || cell->group->size > GYRE_BENCH_BARE_RANKS)
        return gyre_bench_skip("the bare kernel is for up to %d ranks on one node", GYRE_BENCH_BARE_RANKS);
    return gyre_bench_gpu_require_kernels();
}

static void share_barrier(const gyre_bench_group_t *group)
{
    char name[GYRE_BENCH_WORD];
    snprintf(name, sizeof name, "/gyre-bench-%d-%llx", (int)getpid(), (unsigned long long)gyre_clock_ns());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, group->control);
    int file = shm_open(name, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    void *memory = MAP_FAILED;
    if (file >= 0 && ftruncate(file, sizeof(barrier_t)) == 0)
        memory = mmap(NULL, sizeof(barrier_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        gyre_bench_note(GYRE_BENCH_FAILED, "shared memory %s: %s", name, strerror(errno));
    else
        bare.barrier = memory;
    if (file >= 0)
        close(file);
    MPI_Barrier(group->control);
    if (group->rank == 0)
        shm_unlink(name);
}

static void meet(const gyre_bench_group_t *group)
{
    atomic_uint *mine = &bare.barrier->arrivals[group->rank].count;
    unsigned round = atomic_load_explicit(mine, memory_order_relaxed) + 1;
    atomic_store_explicit(mine, round, memory_order_release);
    for (int rank = 0; rank < group->size; rank++)
        for (unsigned spins = 0;
             atomic_load_explicit(&bare.barrier->arrivals[rank].count, memory_order_acquire) == round - 1; spins++)
            if (spins > SPINS_BEFORE_YIELD)
                sched_yield();
}

/* Collective. Gives a launching rank the address of every rank's `buffer`, which is a whole allocation. */
static void map_all(const gyre_bench_group_t *group, const char *buffer, uint64_t *addresses)
{
    CUipcMemHandle mine = {{0}}, handles[GYRE_BENCH_BARE_RANKS];
    GYRE_BENCH_CUDA(cuIpcGetMemHandle, &mine, gyre_bench_address(buffer));
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, handles, sizeof mine, MPI_BYTE, group->control);
    if (!gyre_bench_agree(group->control) || !bare.launches)
        return;
    for (int rank = 0; rank < group->size; rank++) {
        CUdeviceptr address = gyre_bench_address(buffer);
        if (rank != group->rank) {
            if (!GYRE_BENCH_CUDA(cuIpcOpenMemHandle, &address, handles[rank], CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
                return;
            bare.mappings[bare.mapping_count++] = address;
        }
        addresses[rank] = address;
    }
}

static void take_slice(const gyre_bench_cell_t *cell)
{
    size_t launchers = bare.each ? cell->group->size : 1, place = cell->group->rank;
    size_t vectors = cell->count / GYRE_BENCH_VECTOR_FLOATS;
    size_t slice = gyre_round_up(gyre_divide_up(vectors, launchers), SLICE_VECTORS);
    bare.job.begin = gyre_min(place * slice, vectors);
    bare.job.end = gyre_min(bare.job.begin + slice, vectors);
    bare.job.tail = place + 1 == launchers ? cell->count % GYRE_BENCH_VECTOR_FLOATS : 0;
    bare.launches = place < launchers;
}

static void call(gyre_bench_cell_t *cell, int set)
{
    memcpy(bare.job.input, bare.sets[set].input, sizeof bare.job.input);
    memcpy(bare.job.output, bare.sets[set].output, sizeof bare.job.output);
    meet(cell->group);
    if (bare.launches) {
        bare.job.ticket = ++gyre_bench_gpu.ticket;
        if (gyre_bench_gpu_launch(bare.kernel, bare.blocks, GYRE_BENCH_THREADS, gyre_bench_gpu.stream,
                                  (void *[]){&bare.job}))
            gyre_bench_gpu_await_ticket();
    }
    meet(cell->group);
}

static double time_quickest_call(gyre_bench_cell_t *cell)
{
    uint64_t quickest = UINT64_MAX;
    for (int i = 0; i < TRIAL_CALLS; i++) {
        uint64_t start = gyre_clock_ns();
        call(cell, 0);
        quickest = gyre_min(quickest, gyre_clock_ns() - start);
    }
    return gyre_bench_group_max(cell->group, (double)quickest);
}

/* The best grid depends on the GPU, the size and the number of ranks, so it is measured. */
static void choose_grid(gyre_bench_cell_t *cell)
{
    size_t useful = gyre_max(gyre_divide_up(bare.job.end - bare.job.begin, GYRE_BENCH_THREADS), 1);
    size_t best_blocks = 1;
    double best_time = 0;
    for (size_t i = 0; i < GYRE_LENGTH(densities); i++) {
        size_t allowed = (size_t)densities[i] * gyre_bench_gpu.multiprocessors / (bare.each ? cell->group->sharers : 1);
        bare.blocks = gyre_min(useful, gyre_max(allowed, 1));
        double time = time_quickest_call(cell);
        if (i == 0 || time < best_time) {
            best_time = time;
            best_blocks = bare.blocks;
        }
    }
    bare.blocks = best_blocks;
}

static void open_bare(gyre_bench_cell_t *cell)
{
    const gyre_bench_group_t *group = cell->group;
    bare.each = cell->contender->method == &gyre_bench_bare_each;
    bare.job = (gyre_bench_bare_t){
        .counter = gyre_bench_gpu.counter, .flag = gyre_bench_gpu.flag_address, .ranks = group->size};
    take_slice(cell);
    share_barrier(group);
    for (int set = 0; set < cell->contender->sets; set++) {
        map_all(group, cell->sets[set].input, bare.sets[set].input);
        map_all(group, cell->sets[set].output, bare.sets[set].output);
    }

    int most = 2;
    while (most < group->size)
        most *= 2;
    char name[GYRE_BENCH_WORD];
    snprintf(name, sizeof name, "gyre_bench_bare_%d", most);
    GYRE_BENCH_CUDA(cuModuleGetFunction, &bare.kernel, gyre_bench_gpu.module, name);
    if (gyre_bench_agree(group->control))
        choose_grid(cell);
}

static void close_bare(gyre_bench_cell_t *cell)
{
    GYRE_BENCH_CUDA(cuStreamSynchronize, gyre_bench_gpu.stream);
    while (bare.mapping_count > 0)
        GYRE_BENCH_CUDA(cuIpcCloseMemHandle, bare.mappings[--bare.mapping_count]);
    if (bare.barrier)
        munmap(bare.barrier, sizeof(barrier_t));
    bare.barrier = NULL;
    MPI_Barrier(cell->group->control); /* before an owner frees what was mapped */
}

const gyre_bench_method_t gyre_bench_bare_one = {
    .name = "bare-one", .applies = applies, .open = open_bare, .call = call, .close = close_bare};
const gyre_bench_method_t gyre_bench_bare_each = {
    .name = "bare-each", .applies = applies, .open = open_bare, .call = call, .close = close_bare};

/* The floor of a sum in a stream: the kernels meet on the device, and count their rounds there. */
static gyre_bench_stream_t stream_sum;
static gyre_bench_memory_t board;
static unsigned stream_threads;

static bool applies_in_stream(const gyre_bench_cell_t *cell)
{
    if (cell->group->size > GYRE_BENCH_STREAM_RANKS || (cell->group->most_sharers > 1 && !gyre_bench_gpu.mps))
        return gyre_bench_skip("this floor is for up to %d ranks, with MPS if they share a GPU",
                               GYRE_BENCH_STREAM_RANKS);
    return applies(cell);
}

static void open_in_stream(gyre_bench_cell_t *cell)
{
    enum { BLOCKS_PER_SM = 2 };
    const gyre_bench_group_t *group = cell->group;
    bool small = cell->count <= GYRE_BENCH_THREADS;
    bare.each = true;
    bare.job = (gyre_bench_bare_t){.ranks = group->size};
    take_slice(cell);
    stream_sum = (gyre_bench_stream_t){.job = bare.job, .rank = group->rank};
    if (gyre_bench_memory_renew(&board, GYRE_BENCH_PLAIN, 2 * GYRE_MIB))
        GYRE_BENCH_CUDA(cuMemsetD8Async, gyre_bench_address(board.base), 0, sizeof(gyre_bench_board_t),
                        gyre_bench_gpu.stream);
    GYRE_BENCH_CUDA(cuStreamSynchronize, gyre_bench_gpu.stream);
    map_all(group, cell->sets[0].input, stream_sum.job.input);
    map_all(group, cell->sets[0].output, stream_sum.job.output);
    map_all(group, board.base, stream_sum.boards);
    size_t wanted = gyre_divide_up(cell->count, (size_t)group->size * GYRE_BENCH_THREADS * GYRE_BENCH_VECTOR_FLOATS);
    double room = gyre_bench_group_max(group, BLOCKS_PER_SM * gyre_bench_gpu.multiprocessors) / group->most_sharers;
    bare.blocks = small ? 1 : gyre_min(wanted, gyre_min((size_t)room, GYRE_BENCH_STREAM_BLOCKS));
    stream_threads = small ? (unsigned)cell->count : GYRE_BENCH_THREADS;
    GYRE_BENCH_CUDA(cuModuleGetFunction, &bare.kernel, gyre_bench_gpu.module,
                    small ? "gyre_bench_stream_small" : "gyre_bench_stream_large");
}

static bool enqueue(const gyre_bench_cell_t *cell, const gyre_bench_buffers_t *buffers)
{
    (void)cell;
    (void)buffers;
    return gyre_bench_gpu_launch(bare.kernel, bare.blocks, stream_threads, gyre_bench_gpu.stream,
                                 (void *[]){&stream_sum});
}

static void close_in_stream(gyre_bench_cell_t *cell)
{
    close_bare(cell);
    gyre_bench_memory_free(&board);
}

const gyre_bench_method_t gyre_bench_stream_floor = {.name = "floor",
                                                     .applies = applies_in_stream,
                                                     .open = open_in_stream,
                                                     .enqueue = enqueue,
                                                     .close = close_in_stream};
