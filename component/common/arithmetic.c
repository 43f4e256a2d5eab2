/* Make Open MPI's integer reductions on the host agree with the kernels.
 *
 * A rank with host memory cannot know that its partial result goes to a rank with device memory, so this holds for
 * every call, whatever its memory.
 */
#include "component/common/repairs.h"

#include "base/numbers.h"
#include "component/common/datatype.h"

#include "ompi/mca/op/base/functions.h"

enum { PROBE_COUNT = 127 }; /* reaches the loop for each width of vector */

/* op/avx saturates 8-bit and 16-bit sums. Open MPI's plain loops wrap, but would slow host programs down. */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes */
#define ADD_WHILE_THEY_FIT(type, width)                                                                                \
    _Pragma("GCC unroll 2") for (size_t end = bytes - bytes % (width); at < end; at += (width))                        \
    {                                                                                                                  \
        typedef type __attribute__((vector_size(width), aligned(1), may_alias)) vector_t;                              \
        *(vector_t *)(sum + at) = *(const vector_t *)(a + at) + *(const vector_t *)(b + at);                           \
    }

#define DEFINE_ADD(name, attributes, width)                                                                            \
    static attributes void name(const char *a, const char *b, char *sum, size_t bytes, size_t element_bytes)           \
    {                                                                                                                  \
        size_t at = 0;                                                                                                 \
        if (element_bytes == 1) {                                                                                      \
            ADD_WHILE_THEY_FIT(uint8_t, width) ADD_WHILE_THEY_FIT(uint8_t, 16) ADD_WHILE_THEY_FIT(uint8_t, 1)          \
        } else {                                                                                                       \
            ADD_WHILE_THEY_FIT(uint16_t, width) ADD_WHILE_THEY_FIT(uint16_t, 16) ADD_WHILE_THEY_FIT(uint16_t, 2)       \
        }                                                                                                              \
    }

#define DEFINE_SUM(name, element_bytes)                                                                                \
    static void name##_apart(const void *a, const void *b, void *sum, int *count, ompi_datatype_t **type,              \
                             ompi_op_base_module_t *module)                                                            \
    {                                                                                                                  \
        (void)type;                                                                                                    \
        (void)module;                                                                                                  \
        add(a, b, sum, (size_t)count[0] * element_bytes, element_bytes);                                               \
    }                                                                                                                  \
    static void name(const void *a, void *sum, int *count, ompi_datatype_t **type, ompi_op_base_module_t *module)      \
    {                                                                                                                  \
        name##_apart(a, sum, sum, count, type, module);                                                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_ADD(add_anywhere, , 16)
#ifdef __x86_64__
DEFINE_ADD(add_with_avx2, __attribute__((target("avx2"))), 32)
DEFINE_ADD(add_with_avx512, __attribute__((target("avx512bw"))), 64)
#endif

static __typeof__(add_anywhere) *add = add_anywhere;

DEFINE_SUM(sum_8, sizeof(uint8_t))
DEFINE_SUM(sum_16, sizeof(uint16_t))

static void choose_widest_vectors(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw"))
        add = add_with_avx512;
    else if (__builtin_cpu_supports("avx2"))
        add = add_with_avx2;
#endif
}

/* Open MPI has each function twice: with the result in its second operand, and apart from both. */
typedef struct {
    ompi_op_base_handler_fn_t in_place;
    ompi_op_base_3buff_handler_fn_t apart;
} functions_t;

typedef struct {
    uint64_t a[PROBE_COUNT], b[PROBE_COUNT];
} operands_t;

static void try_out(functions_t functions, ompi_op_t *op, int slot, ompi_datatype_t *type, const operands_t *operands,
                    operands_t *results)
{
    *results = *operands;
    functions.in_place(operands->a, results->b, &(int){PROBE_COUNT}, &type, op->o_func.intrinsic.modules[slot]);
    functions.apart(operands->a, operands->b, results->a, &(int){PROBE_COUNT}, &type,
                    op->o_3buff_intrinsic.modules[slot]);
}

/* Which functions a component gets wrong depends on its release and on the CPU, so each is tried against the plain
 * loop that it replaced. */
static void repair(ompi_op_t *op, ompi_datatype_t *type, const operands_t *operands)
{
    int slot = ompi_op_ddt_map[type->id];
    functions_t chosen = {op->o_func.intrinsic.fns[slot], op->o_3buff_intrinsic.fns[slot]};
    functions_t right = {ompi_op_base_functions[op->o_f_to_c_index][slot],
                         ompi_op_base_3buff_functions[op->o_f_to_c_index][slot]};
    if (chosen.in_place == right.in_place && chosen.apart == right.apart)
        return;
    operands_t found, wanted;
    try_out(chosen, op, slot, type, operands, &found);
    try_out(right, op, slot, type, operands, &wanted);
    if (memcmp(&found, &wanted, sizeof found) == 0)
        return;
    if (op == MPI_SUM && type->super.size <= sizeof(uint16_t))
        right = type->super.size == 1 ? (functions_t){sum_8, sum_8_apart} : (functions_t){sum_16, sum_16_apart};
    op->o_func.intrinsic.fns[slot] = right.in_place;
    op->o_3buff_intrinsic.fns[slot] = right.apart;
}

void gyre_arithmetic_repair(void)
{
    ompi_op_t *const ops[] = {MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                              MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    ompi_datatype_t *const types[] = {MPI_INT8_T,   MPI_UINT8_T, MPI_INT16_T,  MPI_UINT16_T, MPI_INT32_T,
                                      MPI_UINT32_T, MPI_INT64_T, MPI_UINT64_T, MPI_LONG,     MPI_UNSIGNED_LONG};
    choose_widest_vectors();
    operands_t operands;
    uint64_t noise = GYRE_HASH_SEED;
    for (size_t i = 0; i < PROBE_COUNT; i++) {
        operands.a[i] = noise = gyre_hash(noise, &i, sizeof i);
        operands.b[i] = noise = gyre_hash(noise, &i, sizeof i);
    }
    for (size_t o = 0; o < sizeof ops / sizeof(ompi_op_t *); o++)
        for (size_t t = 0; t < sizeof types / sizeof(ompi_datatype_t *); t++)
            repair(ops[o], types[t], &operands);
}

/* Open MPI takes MPI_OFFSET and the smallest Fortran kind for unsigned, and before 5.0 MPI_UNSIGNED_LONG for signed.
 * The first two share their functions with other types, and coll/ucc has its own, so it is the type that changes. */
ompi_datatype_t *gyre_arithmetic_comparable(ompi_datatype_t *type)
{
    if (type != MPI_OFFSET && type != MPI_UNSIGNED_LONG && !gyre_ompi_is_f90_byte(type))
        return type;
    switch (gyre_type_of(type)) {
    case GYRE_TYPE_INT8:
        return MPI_INT8_T;
    case GYRE_TYPE_INT64:
        return MPI_INT64_T;
    case GYRE_TYPE_UINT64:
        return MPI_UINT64_T;
    default:
        return type;
    }
}
