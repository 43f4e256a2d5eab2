/* Random epochs in random windows. Every rank draws all ranks' calls from one seed, GYRE_TEST_SEED, and makes them one
 * after the other in a model in host memory. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/random.h"

#include <stdlib.h>

/* Each call has a slot of its own in each buffer, but a chain of accumulates shares one at the target. */
enum { CALLS = 24, EPOCHS = 6, SPREAD = 3, PLAIN_LAYOUT = 4 };
enum { WINDOW, ORIGIN, RESULT, BUFFERS };
typedef enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, KINDS } kind_t;
typedef enum { FENCE, PSCW, PSCW_TEST, LOCK, LOCK_ALL, LOCK_ALL_LOCAL, MODES } sync_mode_t;

typedef struct {
    int count;
    MPI_Datatype type;
} shape_t;

typedef struct {
    kind_t kind;
    int origin, target, slot, elements;
    bool contended, matches, request;
    MPI_Datatype element;
    MPI_Op op;
    uint64_t layout[BUFFERS];
    shape_t shape[BUFFERS];
} access_t;

typedef struct {
    random_t random;
    MPI_Win win;
    bool on_host, allocated;
    int slot_bytes, unit;
    MPI_Aint start[TEST_MAX_RANKS];
    buffer_t buffer[BUFFERS];
    char *model[TEST_MAX_RANKS][BUFFERS];
    access_t calls[CALLS];
} world_t;

static shape_t shape_of(uint64_t layout, MPI_Datatype element, int count)
{
    MPI_Aint low, extent;
    MPI_Type_get_extent(element, &low, &extent);
    shape_t shape = {1, MPI_DATATYPE_NULL};
    int third = count / 3;
    switch (layout % 7) {
    case 0:
        MPI_Type_vector(count, 1, SPREAD, element, &shape.type);
        break;
    case 1:
        MPI_Type_create_resized(element, 0, 2 * extent, &shape.type);
        shape.count = count;
        break;
    case 2:
        MPI_Type_indexed(3, (int[]){third, count - 2 * third, third}, (int[]){2 * count, 0, count}, element,
                         &shape.type);
        break;
    case 3:
        MPI_Type_create_subarray(1, (int[]){2 * count}, &count, (int[]){count / 2}, MPI_ORDER_C, element, &shape.type);
        break;
    default:
        return (shape_t){count, element};
    }
    MPI_Type_commit(&shape.type);
    return shape;
}

static void draw_operation(random_t *random, access_t *call)
{
    const MPI_Datatype integers[] = {MPI_INT, MPI_UINT64_T, MPI_UNSIGNED}, pairs[] = {MPI_SHORT_INT, MPI_DOUBLE_INT};
    const MPI_Op ops[] = {MPI_SUM,  MPI_MAX,  MPI_MIN, MPI_PROD, MPI_BAND,    MPI_BOR,
                          MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_REPLACE, MPI_NO_OP};
    int family = call->kind >= FETCH_AND_OP ? 2 : random_below(random, 5);
    call->element = family == 0   ? MPI_DOUBLE
                    : family == 1 ? pairs[random_below(random, 2)]
                                  : integers[random_below(random, 3)];
    call->op = family == 1 ? (random_one_in(random, 2) ? MPI_MINLOC : MPI_MAXLOC)
                           : ops[random_below(random, family == 0 ? 3 : TEST_LENGTH(ops) - (call->kind == ACCUMULATE))];
    call->contended = call->kind == ACCUMULATE && family > 1 && call->op != MPI_REPLACE;
    if (call->kind == PUT || call->kind == COMPARE_AND_SWAP)
        call->op = MPI_REPLACE;
    else if (call->kind == GET)
        call->op = MPI_NO_OP;
}

/* Its modules misplace accumulates with derived types, and all but osc/sm those with padded pairs. osc/rdma crashes on
 * a swap within a rank. osc/pt2pt reorders chains, so there are none either.
 */
static void avoid_faults_of_open_mpi(access_t *call, bool by_sm)
{
    if (call->kind >= ACCUMULATE)
        call->layout[WINDOW] = PLAIN_LAYOUT;
    if (!by_sm && (call->op == MPI_MINLOC || call->op == MPI_MAXLOC))
        call->element = MPI_2INT;
    if (call->kind == COMPARE_AND_SWAP)
        call->target = (call->origin + 1) % test_size;
}

static void draw_call(world_t *world, int index, bool passive)
{
    random_t *random = &world->random;
    access_t *call = &world->calls[index];
    if (!world->on_host && index > 0 && call[-1].kind >= ACCUMULATE && random_one_in(random, 2)) {
        *call = call[-1];
        call->origin = call->contended ? random_below(random, test_size) : call->origin;
    } else {
        *call = (access_t){.kind = random_below(random, random_one_in(random, 2) ? ACCUMULATE : KINDS), .slot = index};
        call->origin = random_below(random, test_size);
        call->target = random_below(random, test_size);
        draw_operation(random, call);
        call->elements = random_below(random, world->slot_bytes / SPREAD / 16) + 1;
        call->layout[WINDOW] = random_next(random);
        if (world->on_host)
            avoid_faults_of_open_mpi(call, world->allocated);
    }
    call->layout[ORIGIN] = random_next(random);
    call->layout[RESULT] = random_next(random);
    call->matches = random_one_in(random, 2);
    call->request = random_one_in(random, 3) && passive && call->kind < FETCH_AND_OP;
    for (int i = 0; i < BUFFERS; i++)
        call->shape[i] = call->kind >= FETCH_AND_OP ? (shape_t){call->elements = 1, call->element}
                                                    : shape_of(call->layout[i], call->element, call->elements);
}

static void convert(const void *from, shape_t from_shape, void *to, shape_t to_shape)
{
    MPI_Sendrecv(from, from_shape.count, from_shape.type, 0, 0, to, to_shape.count, to_shape.type, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
}

/* What a swap compares with lies behind its origin, and is put there now. */
static void simulate(world_t *world, int index)
{
    const access_t *call = &world->calls[index];
    size_t slot = (size_t)world->slot_bytes;
    char *target = world->model[call->target][WINDOW] + call->slot * slot;
    char *origin = world->model[call->origin][ORIGIN] + index * slot, *arrays = test_allocate(2 * slot);
    shape_t array = {call->elements, call->element};
    if (call->kind != PUT && call->kind != ACCUMULATE)
        convert(target, call->shape[WINDOW], world->model[call->origin][RESULT] + index * slot, call->shape[RESULT]);
    if (call->kind == COMPARE_AND_SWAP) {
        memcpy(origin + 8, target, 8);
        origin[8] = (char)(origin[8] ^ !call->matches);
    }
    if (call->op != MPI_NO_OP && (call->kind != COMPARE_AND_SWAP || call->matches)) {
        convert(origin, call->shape[ORIGIN], arrays, array);
        convert(target, call->shape[WINDOW], arrays + slot, array);
        if (call->op != MPI_REPLACE)
            MPI_Reduce_local(arrays + slot, arrays, array.count, array.type, call->op);
        convert(arrays, array, target, call->shape[WINDOW]);
    }
    free(arrays);
}

static void issue(world_t *world, int index, MPI_Request *request)
{
    const access_t *call = &world->calls[index];
    char *origin = world->buffer[ORIGIN].at + (size_t)index * world->slot_bytes;
    char *result = world->buffer[RESULT].at + (size_t)index * world->slot_bytes;
    MPI_Aint where = world->start[call->target] + call->slot * world->slot_bytes / world->unit;
#define SHAPE(buffer) call->shape[buffer].count, call->shape[buffer].type
#define EITHER(plain, with_request, ...)                                                                               \
    (call->request ? with_request(__VA_ARGS__, world->win, request) : plain(__VA_ARGS__, world->win))
    if (call->kind == PUT)
        EITHER(MPI_Put, MPI_Rput, origin, SHAPE(ORIGIN), call->target, where, SHAPE(WINDOW));
    else if (call->kind == GET)
        EITHER(MPI_Get, MPI_Rget, result, SHAPE(RESULT), call->target, where, SHAPE(WINDOW));
    else if (call->kind == ACCUMULATE)
        EITHER(MPI_Accumulate, MPI_Raccumulate, origin, SHAPE(ORIGIN), call->target, where, SHAPE(WINDOW), call->op);
    else if (call->kind == GET_ACCUMULATE)
        EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, origin, SHAPE(ORIGIN), result, SHAPE(RESULT), call->target,
               where, SHAPE(WINDOW), call->op);
    else if (call->kind == FETCH_AND_OP)
        MPI_Fetch_and_op(origin, result, call->element, call->target, where, call->op, world->win);
    else
        MPI_Compare_and_swap(origin, origin + 8, result, call->element, call->target, where, world->win);
}

/* To one target, or to all if it is -1. Frees the types while they are in use. */
static void issue_all(world_t *world, int target)
{
    MPI_Request requests[CALLS];
    for (int i = 0; i < CALLS; i++) {
        access_t *call = &world->calls[i];
        requests[i] = MPI_REQUEST_NULL;
        if (target >= 0 && call->target != target)
            continue;
        if (call->origin == test_rank)
            issue(world, i, &requests[i]);
        for (shape_t *shape = call->shape; shape < call->shape + BUFFERS; shape++)
            if (shape->type != call->element)
                MPI_Type_free(&shape->type);
    }
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
}

static void compare(const world_t *world, int which)
{
    const buffer_t *buffer = &world->buffer[which];
    char *found = test_allocate(buffer->bytes);
    buffer_read(buffer, found);
    for (size_t i = 0; i < buffer->bytes; i++) {
        const access_t *call = &world->calls[i / world->slot_bytes];
        CHECK(
            found[i] == world->model[test_rank][which][i],
            "byte %zu of slot %zu of buffer %d (%s) is wrong: kind %d, operation %d, %d of type %d from rank %d to %d",
            i % world->slot_bytes, i / world->slot_bytes, which, memory_names[buffer->kind], call->kind,
            MPI_Op_c2f(call->op), call->elements, MPI_Type_c2f(call->element), call->origin, call->target);
    }
    free(found);
}

static void run_passive(world_t *world, sync_mode_t mode)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int target = 0; mode == LOCK && target < test_size; target++) {
        MPI_Win_lock(target % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, world->win);
        issue_all(world, target);
        MPI_Win_unlock(target, world->win);
    }
    if (mode != LOCK) {
        bool each = random_one_in(&world->random, 2);
        MPI_Win_lock_all(0, world->win);
        issue_all(world, -1);
        for (int target = 0; each && target < test_size; target++)
            (mode == LOCK_ALL ? MPI_Win_flush : MPI_Win_flush_local)(target, world->win);
        if (!each)
            (mode == LOCK_ALL ? MPI_Win_flush_all : MPI_Win_flush_local_all)(world->win);
        compare(world, RESULT);
        if (mode == LOCK_ALL) {
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Win_sync(world->win);
            compare(world, WINDOW);
        }
        MPI_Win_unlock_all(world->win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void run_active(world_t *world, sync_mode_t mode)
{
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, world->win);
        issue_all(world, -1);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, world->win);
        return;
    }
    MPI_Group all;
    MPI_Win_get_group(world->win, &all);
    MPI_Win_post(all, 0, world->win);
    MPI_Win_start(all, 0, world->win);
    issue_all(world, -1);
    MPI_Win_complete(world->win);
    for (int done = 0; mode == PSCW_TEST && !done;)
        MPI_Win_test(world->win, &done);
    if (mode == PSCW)
        MPI_Win_wait(world->win);
    MPI_Group_free(&all);
}

/* Half of all buffers are plain device memory. */
static memory_t draw_memory(random_t *random)
{
    random_t own = random_from(random_next(random), test_rank);
    return random_one_in(&own, 2) ? MEMORY_PLAIN : (memory_t)random_below(&own, MEMORY_KINDS);
}

static void run_epoch(world_t *world, sync_mode_t mode)
{
    size_t bytes = world->buffer[WINDOW].bytes;
    for (int i = 0; i < test_size * BUFFERS; i++) {
        char *model = world->model[i / BUFFERS][i % BUFFERS];
        random_fill(&world->random, model, bytes);
        for (size_t top = 7; top < bytes; top += 8)
            model[top] &= 0x3f; /* so that every double is finite */
    }
    for (int which = ORIGIN; which < BUFFERS; which++) {
        memory_t kind = draw_memory(&world->random);
        world->buffer[which] = buffer_allocate(world->on_host && kind < MEMORY_PLAIN ? MEMORY_PLAIN : kind, bytes);
    }
    buffer_write(&world->buffer[WINDOW], world->model[test_rank][WINDOW]);
    buffer_write(&world->buffer[RESULT], world->model[test_rank][RESULT]);
    for (int i = 0; i < CALLS; i++) {
        draw_call(world, i, mode >= LOCK);
        simulate(world, i);
    }
    buffer_write(&world->buffer[ORIGIN], world->model[test_rank][ORIGIN]);
    (mode >= LOCK ? run_passive : run_active)(world, mode);
    for (int which = 0; which < BUFFERS; which++)
        compare(world, which);
    buffer_free(&world->buffer[ORIGIN]);
    buffer_free(&world->buffer[RESULT]);
}

static void run_window(uint64_t seed, int number, bool on_host)
{
    world_t world = {.random = random_from(seed, number),
                     .slot_bytes = number % 3 == 1 ? 24 << 10 : 768,
                     .unit = 1,
                     .on_host = on_host};
    size_t bytes = (size_t)CALLS * world.slot_bytes, margin = 64;
    memory_t kind = on_host ? MEMORY_HOST : number == 0 || test_rank == 0 ? MEMORY_PLAIN : draw_memory(&world.random);
    world.random = random_from(seed, -1 - number);
    buffer_t whole = buffer_allocate(kind, margin + bytes);
    world.buffer[WINDOW] = buffer_part(&whole, margin, bytes);
    world.allocated = number % 4 == 3 && on_host;
    if (world.allocated) {
        MPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &world.buffer[WINDOW].at, &world.win);
    } else if (number % 4 == 3) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &world.win);
        MPI_Win_attach(world.win, world.buffer[WINDOW].at, (MPI_Aint)bytes);
        MPI_Get_address(world.buffer[WINDOW].at, &world.start[test_rank]);
        MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, world.start, 1, MPI_AINT, MPI_COMM_WORLD);
    } else {
        world.unit = number % 2 ? 1 : 8;
        MPI_Win_create(world.buffer[WINDOW].at, (MPI_Aint)bytes, world.unit, MPI_INFO_NULL, MPI_COMM_WORLD, &world.win);
    }
    for (int i = 0; i < test_size * BUFFERS; i++)
        world.model[i / BUFFERS][i % BUFFERS] = test_allocate(bytes);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        sync_mode_t mode = (number + epoch) % MODES;
        test_doing("seed %d, window %d in %s memory, epoch %d, mode %d", (int)seed, number, memory_names[kind], epoch,
                   mode);
        run_epoch(&world, mode);
    }
    MPI_Win_free(&world.win);
    buffer_free(&whole);
    for (int i = 0; i < test_size * BUFFERS; i++)
        free(world.model[i / BUFFERS][i % BUFFERS]);
}

static void run_windows(bool on_host)
{
    const char *seed = getenv("GYRE_TEST_SEED");
    for (int number = 0; number < (int)scenario_size(on_host ? 4 : 6, 60); number++)
        run_window(seed ? strtoull(seed, NULL, 10) : 1, number, on_host);
}

SCENARIO(random_epochs, NEEDS_GPU)
{
    run_windows(false);
}

SCENARIO(random_epochs_in_host_windows, NEEDS_GPU)
{
    run_windows(true);
}
