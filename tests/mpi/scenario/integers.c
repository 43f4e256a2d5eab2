/* Every integer type and operation, on extreme values, against a serial loop. */
#include "tests/mpi/scenario/scenario.h"

#include <stdlib.h>
#include <string.h>

enum { COUNT = 64 + 32 + 16 + 7 }; /* every width of vector has its turn, and so has the loop after them */

typedef struct {
    const char *name;
    MPI_Datatype type;
    bool is_signed, is_fortran; /* Fortran's integers have no logical operations */
} integer_t;

typedef struct {
    const char *name;
    MPI_Op op;
} operation_t;

/* Who calls what. The ranks of an intercommunicator are the even and the odd ones of MPI_COMM_WORLD. */
typedef struct {
    MPI_Comm comm;
    memory_t memory;
    const collective_t *collectives;
    int collective_count, form_count;
} setting_t;

typedef struct {
    const integer_t *integer;
    MPI_Op op;
    int bytes;
} reduction_t;

/* Cut to the type's width, and extended again as its sign demands. */
static uint64_t narrow(const reduction_t *reduction, uint64_t value)
{
    int spare = 64 - 8 * reduction->bytes;
    return reduction->integer->is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}

/* Each pair of extremes meets on the first two ranks. */
static uint64_t operand(const reduction_t *reduction, int rank, int index)
{
    uint64_t top = (uint64_t)1 << (8 * reduction->bytes - 1);
    const uint64_t extremes[] = {0, 1, 5, top - 1, top, top + top / 2 + 8, top - top / 4 + 4, -(uint64_t)2, UINT64_MAX};
    int count = TEST_LENGTH(extremes);
    return narrow(reduction, extremes[(rank % 2 ? index / count + rank : index + rank * (index / 31)) % count]);
}

static uint64_t combine(const reduction_t *reduction, uint64_t a, uint64_t b)
{
    MPI_Op op = reduction->op;
    bool less = reduction->integer->is_signed ? (int64_t)a < (int64_t)b : a < b;
    if (op == MPI_MIN || op == MPI_MAX)
        return less == (op == MPI_MIN) ? a : b;
    if (op == MPI_SUM || op == MPI_PROD)
        return narrow(reduction, op == MPI_SUM ? a + b : a * b);
    if (op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR)
        return op == MPI_BAND ? a & b : op == MPI_BOR ? a | b : a ^ b;
    return op == MPI_LAND ? a && b : op == MPI_LOR ? a || b : !a != !b;
}

static void write_operands(const reduction_t *reduction, const buffer_t *buffer, int rank)
{
    char *values = test_allocate(buffer->bytes);
    for (size_t i = 0; i < buffer->bytes / reduction->bytes; i++)
        memcpy(values + i * reduction->bytes, &(uint64_t){operand(reduction, rank, (int)i)}, reduction->bytes);
    buffer_write(buffer, values);
    free(values);
}

/* The result is made of the operands of ranks first, first + step, ... below end, from this index on. */
typedef struct {
    int first, step, end, index;
} origin_t;

static origin_t origin_of(collective_t collective, bool inter)
{
    origin_t origin = {inter ? 1 - test_rank % 2 : 0, 1 + inter, test_size, 0};
    if (collective == REDUCE_LOCAL)
        origin.end = 2;
    else if (collective == SCAN || collective == EXSCAN)
        origin.end = test_rank + (collective == SCAN);
    else if (collective == REDUCE)
        origin.end = test_rank == 0 ? test_size : 0;
    else if (collective != ALLREDUCE)
        origin.index = test_rank / origin.step * COUNT;
    return origin;
}

static void expect(const reduction_t *reduction, const buffer_t *output, origin_t origin)
{
    char values[COUNT * sizeof(uint64_t)];
    buffer_read(output, values);
    for (int i = 0; origin.first < origin.end && i < COUNT; i++) {
        uint64_t found = 0, wanted = operand(reduction, origin.first, origin.index + i);
        for (int rank = origin.first + origin.step; rank < origin.end; rank += origin.step)
            wanted = combine(reduction, wanted, operand(reduction, rank, origin.index + i));
        memcpy(&found, values + (size_t)i * reduction->bytes, reduction->bytes);
        found = narrow(reduction, found);
        CHECK(found == wanted, "element %d is %#llx, not %#llx", i, (unsigned long long)found,
              (unsigned long long)wanted);
    }
}

static void reduce(const reduction_t *reduction, call_t call, const buffer_t *room)
{
    int inter, counts[TEST_MAX_RANKS];
    MPI_Comm_test_inter(call.comm, &inter);
    for (int rank = 0; rank < test_size; rank++)
        counts[rank] = COUNT;
    size_t block = (size_t)COUNT * reduction->bytes;
    buffer_t output = buffer_part(room, 0, block), input = buffer_part(room, block, block * test_size);
    write_operands(reduction, &input, call.collective == REDUCE_LOCAL ? 0 : test_rank);
    write_operands(reduction, &output, 1);
    call.send.at = input.at;
    call.receive = (operand_t){.at = output.at, .count = COUNT, .type = reduction->integer->type, .counts = counts};
    call.op = reduction->op;
    call.root = !inter || test_rank % 2 ? 0 : test_rank ? MPI_PROC_NULL : MPI_ROOT;
    call_complete(&call);
    expect(reduction, &output, origin_of(call.collective, inter));
}

/* The collectives take turns, unless GYRE_TEST_FULL is set. */
static void reduce_type(const setting_t *setting, const integer_t *integer, const buffer_t *room, int turn)
{
    static const operation_t operations[] = {
        {"sum", MPI_SUM}, {"prod", MPI_PROD}, {"min", MPI_MIN},   {"max", MPI_MAX}, {"band", MPI_BAND},
        {"bor", MPI_BOR}, {"bxor", MPI_BXOR}, {"land", MPI_LAND}, {"lor", MPI_LOR}, {"lxor", MPI_LXOR}};
    const int logical_operations = 3, calls = (int)scenario_size(1, setting->collective_count) * setting->form_count;
    for (int o = 0; o < TEST_LENGTH(operations) - integer->is_fortran * logical_operations; o++) {
        reduction_t reduction = {integer, operations[o].op, 0};
        MPI_Type_size(integer->type, &reduction.bytes);
        for (int i = 0; i < calls; i++) {
            form_t form = i % setting->form_count;
            int choice = (turn + o + (int)form + i / setting->form_count) % setting->collective_count;
            call_t call = {.collective = setting->collectives[choice], .form = form, .comm = setting->comm};
            test_doing("%s %s, %s of %s", form_names[form], collective_names[call.collective], operations[o].name,
                       integer->name);
            reduce(&reduction, call, room);
        }
    }
}

static MPI_Datatype of_range(int digits)
{
    MPI_Datatype type;
    MPI_Type_create_f90_integer(digits, &type);
    return type;
}

static MPI_Datatype of_size(int class, int bytes)
{
    MPI_Datatype type;
    MPI_Type_match_size(class, bytes, &type);
    return type;
}

/* clang-format off */
#define SIGNED(type) {#type, type, true, false}
#define UNSIGNED(type) {#type, type, false, false}
#define FORTRAN(type) {#type, type, true, true}

static void reduce_all(setting_t setting)
{
    const integer_t integers[] = {
        SIGNED(MPI_SIGNED_CHAR), SIGNED(MPI_SHORT), SIGNED(MPI_INT), SIGNED(MPI_LONG), SIGNED(MPI_LONG_LONG),
        SIGNED(MPI_INT8_T), SIGNED(MPI_INT16_T), SIGNED(MPI_INT32_T), SIGNED(MPI_INT64_T),
        UNSIGNED(MPI_UNSIGNED_CHAR), UNSIGNED(MPI_UNSIGNED_SHORT), UNSIGNED(MPI_UNSIGNED), UNSIGNED(MPI_UNSIGNED_LONG),
        UNSIGNED(MPI_UNSIGNED_LONG_LONG),
        UNSIGNED(MPI_UINT8_T), UNSIGNED(MPI_UINT16_T), UNSIGNED(MPI_UINT32_T), UNSIGNED(MPI_UINT64_T),
        SIGNED(MPI_AINT), SIGNED(MPI_OFFSET), SIGNED(MPI_COUNT),
        FORTRAN(MPI_INTEGER), FORTRAN(MPI_INTEGER1), FORTRAN(MPI_INTEGER2), FORTRAN(MPI_INTEGER4), FORTRAN(MPI_INTEGER8),
        FORTRAN(of_range(1)), FORTRAN(of_range(2)), FORTRAN(of_range(4)), FORTRAN(of_range(9)), FORTRAN(of_range(18)),
        FORTRAN(of_size(MPI_TYPECLASS_INTEGER, 1)), FORTRAN(of_size(MPI_TYPECLASS_INTEGER, 8))};
    /* clang-format on */
    buffer_t room = buffer_allocate(setting.memory, (size_t)(test_size + 1) * COUNT * sizeof(uint64_t));
    for (int i = 0; i < TEST_LENGTH(integers); i++)
        reduce_type(&setting, &integers[i], &room, i);
    buffer_free(&room);
    MPI_Comm_free(&setting.comm);
}

/* The first three do not vote on a cold communicator, and the last four work between two groups. */
static const collective_t collectives[] = {SCAN, EXSCAN, REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK};

SCENARIO(integers_warm, NEEDS_GPU)
{
    reduce_all((setting_t){scenario_warm_world(), MEMORY_PLAIN, collectives, TEST_LENGTH(collectives), FORMS});
}

/* The ranks with host memory never learn of the others' device memory. */
SCENARIO(integers_cold_beside_host_memory, NEEDS_GPU)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    reduce_all((setting_t){comm, test_rank % 2 ? MEMORY_HOST : MEMORY_PLAIN, collectives, 3, PERSISTENT});
}

SCENARIO(integers_between_groups, NEEDS_GPU)
{
    MPI_Comm half, comm;
    CHECK(test_size % 2 == 0, "this needs an even number of ranks");
    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - test_rank % 2, 0, &comm);
    MPI_Comm_free(&half);
    reduce_all((setting_t){comm, MEMORY_PLAIN, collectives + 2, 4, FORMS});
}

SCENARIO(integers_local, NEEDS_GPU)
{
    for (int i = 0; i < 2; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        reduce_all((setting_t){comm, i ? MEMORY_PLAIN : MEMORY_HOST, (collective_t[]){REDUCE_LOCAL}, 1, 1});
    }
}

/* A complex sum is the sum of the parts. */
static void sum_parts(MPI_Comm comm, MPI_Datatype type, size_t part_bytes)
{
    union {
        float singles[2 * COUNT];
        double doubles[2 * COUNT];
    } parts;
    int bytes;
    MPI_Type_size(type, &bytes);
    for (int i = 0; i < 2 * COUNT; i++)
        if (part_bytes == sizeof(float))
            parts.singles[i] = (float)(i * (test_rank + 1));
        else
            parts.doubles[i] = i * (test_rank + 1);
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, part_bytes * 2 * COUNT);
    buffer_write(&buffer, &parts);
    MPI_Allreduce(MPI_IN_PLACE, buffer.at, (int)buffer.bytes / bytes, type, MPI_SUM, comm);
    buffer_read(&buffer, &parts);
    for (int i = 0; i < 2 * COUNT; i++) {
        int wanted = i * test_size * (test_size + 1) / 2;
        double found = part_bytes == sizeof(float) ? parts.singles[i] : parts.doubles[i];
        CHECK(found == wanted, "part %d of a type of %d bytes is %g, not %d", i, bytes, found, wanted);
    }
    buffer_free(&buffer);
}

SCENARIO(fortran_kinds_of_reals, NEEDS_GPU)
{
    MPI_Comm comm = scenario_warm_world();
    for (int bytes = sizeof(float); bytes <= (int)sizeof(double); bytes *= 2) {
        int digits = bytes == sizeof(float) ? 6 : 15;
        MPI_Datatype types[4] = {of_size(MPI_TYPECLASS_REAL, bytes), of_size(MPI_TYPECLASS_COMPLEX, 2 * bytes)};
        MPI_Type_create_f90_real(digits, MPI_UNDEFINED, &types[2]);
        MPI_Type_create_f90_complex(digits, MPI_UNDEFINED, &types[3]);
        for (int i = 0; i < TEST_LENGTH(types); i++)
            sum_parts(comm, types[i], bytes);
    }
    MPI_Comm_free(&comm);
}
