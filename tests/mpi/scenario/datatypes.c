/* Datatypes with many pieces, deep nests, or pieces that lie far apart. Open MPI on host memory gives the answers. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/levels.h"
#include "tests/mpi/support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLACK_BYTES = 64 << 10, ROW = TEST_MAX_RANKS, INTS = 2 * ROW };

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* These free the types that they are given. */
static void drop(MPI_Datatype type)
{
    if (type != MPI_INT && type != MPI_CHAR && type != MPI_DOUBLE && type != MPI_SHORT_INT)
        MPI_Type_free(&type);
}

static MPI_Datatype repeated(int count, MPI_Aint stride, MPI_Datatype inner)
{
    MPI_Datatype type;
    MPI_Type_create_hvector(count, 1, stride, inner, &type);
    drop(inner);
    return type;
}

static MPI_Datatype resized(MPI_Aint extent, MPI_Datatype inner)
{
    MPI_Datatype type;
    MPI_Type_create_resized(inner, 0, extent, &type);
    drop(inner);
    return type;
}

static MPI_Datatype joined(MPI_Aint at, MPI_Datatype first, MPI_Aint then, MPI_Datatype second)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){at, then}, (MPI_Datatype[]){first, second}, &type);
    drop(first);
    drop(second);
    return type;
}

static MPI_Aint end_of(MPI_Datatype type)
{
    MPI_Aint low, span;
    MPI_Type_get_true_extent(type, &low, &span);
    return low + span;
}

/* Rank 0 sends with the type and the others receive plain bytes; then the other way round. Frees the type, and returns
 * how much the heap grew while it lived. */
static long there_and_back(MPI_Comm comm, memory_t kind, int count, MPI_Datatype type)
{
    int size, position = 0;
    MPI_Aint low, extent;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &low, &extent);
    buffer_t spread = buffer_allocate(kind, end_of(type) + (count - 1) * extent);
    buffer_t packed = buffer_allocate(kind, (size_t)size * count);
    char *start = test_allocate(spread.bytes), *data = test_allocate(packed.bytes);
    char *found = test_allocate(spread.bytes);
    random_fill(&(random_t){1}, start, spread.bytes);
    buffer_write(&spread, start);
    MPI_Pack(start, count, type, data, size * count, &position, comm);
    long before = levels_read().heap;

    bool typed = test_rank == 0;
    for (int root = 0; root < 2; root++) {
        MPI_Bcast(typed ? spread.at : packed.at, typed ? count : size * count, typed ? type : MPI_BYTE, root, comm);
        buffer_read(typed ? &spread : &packed, found);
        const char *wanted = typed ? start : data;
        for (size_t at = memcmp(found, wanted, (typed ? spread : packed).bytes) ? 0 : SIZE_MAX; at != SIZE_MAX; at++)
            CHECK(found[at] == wanted[at], "byte %zu of %d from rank %d is %d, not %d", at, size, root, found[at],
                  wanted[at]);
        random_fill(&(random_t){2}, data, packed.bytes);
        buffer_write(&packed, data);
        MPI_Unpack(data, size * count, &(int){0}, start, count, type, comm);
    }

    long growth = levels_read().heap - before;
    free(found);
    free(data);
    free(start);
    buffer_free(&packed);
    buffer_free(&spread);
    MPI_Type_free(&type);
    return growth;
}

enum { VECTOR, NESTED, STRUCTS, RESIZED, SUBARRAY, DARRAY, REGULAR_KINDS, SHUFFLED = REGULAR_KINDS };

/* Each has about side * side pieces, or more. */
static MPI_Datatype many_pieces(int kind, int side)
{
    MPI_Datatype type, inner;
    int pieces = side * side, cyclic = MPI_DISTRIBUTE_CYCLIC;
    if (kind == VECTOR)
        return repeated(pieces, 8, MPI_INT);
    if (kind == NESTED)
        return repeated(pieces, 28, repeated(3, 8, MPI_INT));
    if (kind == STRUCTS)
        return repeated(pieces, 24, joined(0, MPI_INT, 8, MPI_DOUBLE));
    if (kind == RESIZED) {
        MPI_Type_contiguous(pieces, inner = resized(12, joined(0, MPI_CHAR, 4, MPI_INT)), &type);
        drop(inner);
    } else if (kind == SUBARRAY) {
        MPI_Type_create_subarray(3, (int[]){pieces, 4, 3}, (int[]){pieces - 1, 3, 2}, (int[]){1, 0, 1}, MPI_ORDER_C,
                                 MPI_INT, &type);
    } else if (kind == DARRAY) {
        MPI_Type_create_darray(4, 0, 2, (int[]){4 * pieces + 1, 9}, (int[]){cyclic, cyclic}, (int[]){2, 2},
                               (int[]){2, 2}, MPI_ORDER_C, MPI_CHAR, &type);
    } else {
        int *starts = test_allocate(pieces * sizeof *starts);
        random_order(&(random_t){3}, starts, pieces);
        for (int i = 0; i < pieces; i++)
            starts[i] *= 8;
        MPI_Type_create_indexed_block(pieces, 1, starts, MPI_INT, &type);
        free(starts);
    }
    return type;
}

/* The first call with each size warms up what Open MPI and gyre keep for any type. */
static void types_stay_small(MPI_Comm comm, memory_t memory, int kinds)
{
    int side = (int)scenario_size(200, 3163);
    for (int kind = 0; kind < kinds; kind++) {
        test_doing("type %d in %s memory", kind, memory_names[memory]);
        there_and_back(comm, memory, 1, many_pieces(kind, side));
        long growth = there_and_back(comm, memory, 1, many_pieces(kind, side));
        CHECK(growth < SLACK_BYTES, "the type costs %ld bytes", growth);
    }
}

SCENARIO(host_types_cost_nothing, NEEDS_GPU)
{
    types_stay_small(MPI_COMM_WORLD, MEMORY_HOST, SHUFFLED + 1);
}

SCENARIO(regular_types_stay_small, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    types_stay_small(comm, MEMORY_PLAIN, REGULAR_KINDS);
    MPI_Comm_free(&comm);
}

/* No two pieces overlap, and none lies below 0. */
static MPI_Datatype draw_nest(random_t *random, int depth)
{
    if (depth == 0)
        return (MPI_Datatype[]){MPI_INT, MPI_CHAR, MPI_DOUBLE, MPI_SHORT_INT}[random_below(random, 4)];
    MPI_Datatype inner = draw_nest(random, depth - 1);
    MPI_Aint step = end_of(inner) + (MPI_Aint[]){0, 0, 1, 4, 8, 600}[random_below(random, 6)];
    int count = 1 + random_below(random, 5), way = random_below(random, 4);
    if (way == 0)
        return joined(0, inner, step, draw_nest(random, random_below(random, depth)));
    step += way == 1 && step == 1; /* Open MPI takes a stride of -1 for the type's extent, and pieces then overlap */
    if (way == 1)
        return joined((count - 1) * step, repeated(count, -step, inner), count * step, MPI_INT);
    return repeated(count, step, inner);
}

SCENARIO(nested_types, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    for (int seed = 0; seed < (int)scenario_size(150, 3000); seed++) {
        test_doing("nest %d", seed);
        random_t random = random_from(4, seed);
        MPI_Datatype type = draw_nest(&random, 1 + seed % 5);
        there_and_back(comm, MEMORY_PLAIN, 1 + seed % 3, resized(end_of(type), type));
    }
    MPI_Comm_free(&comm);
}

/* An element is a host int and a device int that are further apart than half of the address space.
 * The first ROW elements are for input and the next for output. */
static struct {
    int *low;
    buffer_t device;
    MPI_Datatype type;
} far;

static void add_far(void *from, void *to, int *count, MPI_Datatype *type)
{
    CHECK(*type == far.type, "the operation got another type");
    for (int half = 0; half < 2; half++) {
        uintptr_t place = half ? (uintptr_t)far.device.at : (uintptr_t)far.low;
        for (int i = 0; i < *count; i++)
            ((int *)((uintptr_t)to + place))[i] += ((int *)((uintptr_t)from + place))[i];
    }
}

static void add_pairs(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i++)
        ((int *)to)[i] += ((int *)from)[i];
}

/* The blocks of v-variants are in reverse order. */
static void call_on(call_t call, bool in_place, uintptr_t base, int extent, MPI_Datatype type, MPI_User_function *add)
{
    int counts[ROW], places[ROW];
    MPI_Aint wide_places[ROW];
    MPI_Datatype types[ROW];
    for (int i = 0; i < test_size; i++) {
        counts[i] = 1;
        places[i] = (test_size - 1 - i) * (call.collective == ALLTOALLW ? extent : 1);
        wide_places[i] = (MPI_Aint)places[i] * extent;
        types[i] = type;
    }
    call.send = call.receive = (operand_t){(void *)base, 1, type, counts, places, wide_places, types};
    if (call.collective != BCAST)
        call.receive.at = (void *)(base + (uintptr_t)ROW * extent);
    if (in_place)
        (call.collective == SCATTER || call.collective == SCATTERV ? &call.receive : &call.send)->at = MPI_IN_PLACE;
    MPI_Op_create(add, 1, &call.op);
    call_complete(&call);
    MPI_Op_free(&call.op);
}

static void call_far(call_t call, bool in_place)
{
    int pairs[INTS][2], device[INTS];
    for (int i = 0; i < INTS; i++) {
        far.low[i] = pairs[i][0] = 100 * test_rank + i;
        device[i] = pairs[i][1] = -1000 * test_rank - i;
    }
    buffer_write(&far.device, device);
    call_on(call, in_place, (uintptr_t)MPI_BOTTOM, sizeof(int), far.type, add_far);
    call.form = BLOCKING;
    call_on(call, in_place, (uintptr_t)pairs, sizeof *pairs, MPI_2INT, add_pairs);
    buffer_read(&far.device, device);
    /* In place, what follows a rank's part of a scattered sum is undefined. */
    bool scatters_sum = call.collective == REDUCE_SCATTER || call.collective == REDUCE_SCATTER_BLOCK;
    for (int i = 0; i < (in_place && scatters_sum ? ROW + 1 : INTS); i++)
        CHECK(far.low[i] == pairs[i][0] && device[i] == pairs[i][1], "element %d is %d and %d, not %d and %d", i,
              far.low[i], device[i], pairs[i][0], pairs[i][1]);
}

SCENARIO(pieces_far_apart, NEEDS_GPU)
{
    far.low = mmap((void *)((uintptr_t)1 << 45), TEST_KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(far.low != MAP_FAILED, "no memory");
    far.device = buffer_allocate(MEMORY_PLAIN, INTS * sizeof(int));
    far.type = committed(resized(sizeof(int), joined((MPI_Aint)far.low, MPI_INT, (MPI_Aint)far.device.at, MPI_INT)));
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_size, (int[]){1}, 0, &ring);
    for (collective_t which = 0; which < COLLECTIVES; which++) {
        bool neighbours = which >= NEIGHBOR_ALLGATHER && which != REDUCE_LOCAL;
        bool rooted = which == GATHER || which == GATHERV || which == REDUCE || which == SCATTER || which == SCATTERV;
        for (int turn = 0; turn < (which == REDUCE_LOCAL ? 1 : 2 * FORMS); turn++) {
            test_doing("%s %s, turn %d", form_names[turn / 2], collective_names[which], turn);
            call_far((call_t){.collective = which, .form = turn / 2, .root = 1, .comm = ring},
                     turn % 2 && !neighbours && which != BCAST && (!rooted || test_rank == 1));
        }
    }
    MPI_Comm_free(&ring);
    MPI_Type_free(&far.type);
    buffer_free(&far.device);
    munmap(far.low, TEST_KIB);
}

/* The lowest and the highest address are the host's, and so are all pieces but one. */
SCENARIO(one_device_piece_among_many, NEEDS_GPU)
{
    enum { PIECES = 5000 };
    static int global[2 * PIECES];
    static MPI_Aint places[PIECES];
    int local = test_rank, value = test_rank;
    buffer_t device = buffer_allocate(MEMORY_PLAIN, sizeof value);
    buffer_write(&device, &value);
    for (size_t i = 0; i < PIECES; i++) {
        places[i] = (MPI_Aint)&global[2 * i + i * i % 7 % 2];
        *(int *)places[i] = test_rank;
    }
    places[PIECES / 3] = (MPI_Aint)device.at;
    places[PIECES / 2] = (MPI_Aint)&local;
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(PIECES, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 1, MPI_COMM_WORLD);
    buffer_read(&device, &value);
    for (int i = 0; i < PIECES; i++)
        CHECK((i == PIECES / 3 ? value : *(int *)places[i]) == 1, "piece %d did not arrive", i);
    MPI_Type_free(&type);

    /* Two elements, of which only the second is the host's. */
    value = local = test_rank;
    buffer_write(&device, &value);
    type = committed(resized((MPI_Aint)&local - (MPI_Aint)device.at, MPI_INT));
    MPI_Bcast(device.at, 2, type, 1, MPI_COMM_WORLD);
    buffer_read(&device, &value);
    CHECK(value == 1 && local == 1, "the elements are %d and %d", value, local);
    MPI_Type_free(&type);
    buffer_free(&device);
}

static long address_space(void)
{
    char text[256] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file), "cannot read /proc/self/statm");
    fclose(file);
    return strtol(text, NULL, 10) * getpagesize();
}

enum { GAP = 256 << 20, WIDE_INTS = 3 };

/* Not commutative: each rank adds a digit. */
static void append_digits(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count * WIDE_INTS; i++) {
        size_t at = (size_t)(i % WIDE_INTS) * (GAP / sizeof(int)) + i / WIDE_INTS;
        int scale = 10;
        while (scale <= ((int *)to)[at])
            scale *= 10;
        ((int *)to)[at] += ((int *)from)[at] * scale;
    }
}

static int int_at(const buffer_t *buffer, size_t offset)
{
    int value;
    buffer_t part = buffer_part(buffer, offset, sizeof value);
    buffer_read(&part, &value);
    return value;
}

/* A persistent request holds its staging memory, so that can be measured. */
static void run_in_little_space(call_t call)
{
    call.form = PERSISTENT;
    call.comm = MPI_COMM_WORLD;
    long before = address_space();
    MPI_Request request = call_issue(&call);
    CHECK(address_space() - before < GAP, "the request takes %ld bytes", address_space() - before);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

SCENARIO(wide_gaps, NEEDS_GPU)
{
    CHECK(test_size == WIDE_INTS, "this needs %d ranks", WIDE_INTS);
    size_t bytes = (size_t)(WIDE_INTS - 1) * GAP + 2 * sizeof(int);
    buffer_t device = buffer_allocate(MEMORY_PLAIN, bytes);
    char *host = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(host != MAP_FAILED, "no memory");
    for (size_t i = 0; i < WIDE_INTS; i++)
        memcpy(host + i * GAP, (int[]){test_rank + 1, test_rank + 4}, 2 * sizeof(int));

    int counts[] = {1, 1, 1}, places[] = {0, GAP / sizeof(int), 2 * (GAP / sizeof(int))};
    run_in_little_space((call_t){
        .collective = ALLGATHERV, .send = {host, 1, MPI_INT}, .receive = {device.at, 0, MPI_INT, counts, places}});
    for (int i = 0; i < WIDE_INTS; i++)
        CHECK(int_at(&device, (size_t)i * GAP) == i + 1, "block %d is wrong", i);

    MPI_Datatype column = committed(resized(sizeof(int), repeated(WIDE_INTS, GAP, MPI_INT)));
    MPI_Op op;
    MPI_Op_create(append_digits, 0, &op);
    run_in_little_space(
        (call_t){.collective = ALLREDUCE, .send.at = host, .receive = {device.at, 2, column}, .op = op});
    for (size_t at = 0; at < bytes; at += GAP)
        CHECK(int_at(&device, at) == 123 && int_at(&device, at + sizeof(int)) == 456, "wrong digits at %zu", at);
    MPI_Op_free(&op);
    MPI_Type_free(&column);
    munmap(host, bytes);
    buffer_free(&device);
}
