/* The tables of element types and operations. */
#include "tests/mpi/trial/element.h"

#include "tests/mpi/support/harness.h"

#include <float.h>
#include <mpi-ext.h>

#define SCALAR(handle, kind)                                                                                           \
    {                                                                                                                  \
        .name = #handle, .type = (handle), .fields = { {NUMBER_##kind} }                                               \
    }
#define TWIN(handle, kind)                                                                                             \
    {                                                                                                                  \
        .name = #handle, .type = (handle), .fields = { {NUMBER_##kind}, {NUMBER_##kind, .offset = -1} }                \
    }
#define WITH_INT(handle, kind, value)                                                                                  \
    {                                                                                                                  \
        .name = #handle, .type = (handle), .fields = {                                                                 \
            {NUMBER_##kind, 0, sizeof(value)},                                                                         \
            {NUMBER_INTEGER, sizeof(value) < sizeof(int) ? sizeof(int) : sizeof(value), sizeof(int)}                   \
        }                                                                                                              \
    }

enum { SPACED_WORDS, BYTE_AND_DOUBLE };

/* A field's missing size or offset is found from the type's size. */
element_t elements[] = {
    [SPACED_WORDS] = {.name = "spaced_words", .fields = {{NUMBER_INTEGER, 0, 4}, {NUMBER_INTEGER, 8, 4}}},
    [BYTE_AND_DOUBLE] = {.name = "byte_and_double", .fields = {{NUMBER_INTEGER, 0, 1}, {NUMBER_REAL, 8, 8}}},
    SCALAR(MPI_CHAR, INTEGER),
    SCALAR(MPI_SIGNED_CHAR, INTEGER),
    SCALAR(MPI_UNSIGNED_CHAR, INTEGER),
    SCALAR(MPI_BYTE, INTEGER),
    SCALAR(MPI_WCHAR, INTEGER),
    SCALAR(MPI_PACKED, INTEGER),
    SCALAR(MPI_SHORT, INTEGER),
    SCALAR(MPI_UNSIGNED_SHORT, INTEGER),
    SCALAR(MPI_INT, INTEGER),
    SCALAR(MPI_UNSIGNED, INTEGER),
    SCALAR(MPI_LONG, INTEGER),
    SCALAR(MPI_UNSIGNED_LONG, INTEGER),
    SCALAR(MPI_LONG_LONG, INTEGER),
    SCALAR(MPI_UNSIGNED_LONG_LONG, INTEGER),
    SCALAR(MPI_INT8_T, INTEGER),
    SCALAR(MPI_UINT8_T, INTEGER),
    SCALAR(MPI_INT16_T, INTEGER),
    SCALAR(MPI_UINT16_T, INTEGER),
    SCALAR(MPI_INT32_T, INTEGER),
    SCALAR(MPI_UINT32_T, INTEGER),
    SCALAR(MPI_INT64_T, INTEGER),
    SCALAR(MPI_UINT64_T, INTEGER),
    SCALAR(MPI_AINT, INTEGER),
    SCALAR(MPI_OFFSET, INTEGER),
    SCALAR(MPI_COUNT, INTEGER),
    SCALAR(MPI_FLOAT, REAL),
    SCALAR(MPI_DOUBLE, REAL),
    SCALAR(MPI_LONG_DOUBLE, REAL),
    SCALAR(MPI_C_BOOL, LOGICAL),
    SCALAR(MPI_CXX_BOOL, LOGICAL),
    TWIN(MPI_C_FLOAT_COMPLEX, COMPLEX),
    TWIN(MPI_C_DOUBLE_COMPLEX, COMPLEX),
    TWIN(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX),
    TWIN(MPI_CXX_FLOAT_COMPLEX, COMPLEX),
    TWIN(MPI_CXX_DOUBLE_COMPLEX, COMPLEX),
    TWIN(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX),
    WITH_INT(MPI_FLOAT_INT, REAL, float),
    WITH_INT(MPI_DOUBLE_INT, REAL, double),
    WITH_INT(MPI_LONG_DOUBLE_INT, REAL, long double),
    WITH_INT(MPI_SHORT_INT, INTEGER, short),
    WITH_INT(MPI_LONG_INT, INTEGER, long),
    TWIN(MPI_2INT, INTEGER),
    SCALAR(MPI_CHARACTER, INTEGER),
    SCALAR(MPI_INTEGER, INTEGER),
    SCALAR(MPI_INTEGER1, INTEGER),
    SCALAR(MPI_INTEGER2, INTEGER),
    SCALAR(MPI_INTEGER4, INTEGER),
    SCALAR(MPI_INTEGER8, INTEGER),
    SCALAR(MPI_REAL, REAL),
    SCALAR(MPI_DOUBLE_PRECISION, REAL),
    SCALAR(MPI_REAL4, REAL),
    SCALAR(MPI_REAL8, REAL),
    SCALAR(MPI_LOGICAL, LOGICAL),
    SCALAR(MPI_LOGICAL1, LOGICAL),
    SCALAR(MPI_LOGICAL2, LOGICAL),
    SCALAR(MPI_LOGICAL4, LOGICAL),
    SCALAR(MPI_LOGICAL8, LOGICAL),
    TWIN(MPI_COMPLEX, COMPLEX),
    TWIN(MPI_DOUBLE_COMPLEX, COMPLEX),
    TWIN(MPI_COMPLEX8, COMPLEX),
    TWIN(MPI_COMPLEX16, COMPLEX),
    TWIN(MPI_2INTEGER, INTEGER),
    TWIN(MPI_2REAL, REAL),
    TWIN(MPI_2DOUBLE_PRECISION, REAL),
/* Open MPI 5.0.7 copies these as long double, which drops 6 bytes of each 16. */
#if defined(MPI_REAL16) && OMPI_MAJOR_VERSION < 5
    SCALAR(MPI_REAL16, REAL),
#endif
#if defined(MPI_COMPLEX32) && OMPI_MAJOR_VERSION < 5
    TWIN(MPI_COMPLEX32, COMPLEX),
#endif
#ifdef MPIX_C_FLOAT16
    SCALAR(MPIX_C_FLOAT16, REAL),
#endif
};
int element_count = TEST_LENGTH(elements);

enum { USER_COMMUTATIVE, USER_ORDERED };

#define PREDEFINED(handle)                                                                                             \
    {                                                                                                                  \
#handle, handle, true                                                                                          \
    }

static operation_t operations[] = {
    [USER_COMMUTATIVE] = {.name = "commutative"},
    [USER_ORDERED] = {.name = "ordered"},
    PREDEFINED(MPI_SUM),
    PREDEFINED(MPI_PROD),
    PREDEFINED(MPI_MIN),
    PREDEFINED(MPI_MAX),
    PREDEFINED(MPI_LAND),
    PREDEFINED(MPI_LOR),
    PREDEFINED(MPI_LXOR),
    PREDEFINED(MPI_BAND),
    PREDEFINED(MPI_BOR),
    PREDEFINED(MPI_BXOR),
    PREDEFINED(MPI_MINLOC),
    PREDEFINED(MPI_MAXLOC),
};

reduction_t reductions[TEST_LENGTH(elements) * TEST_LENGTH(operations)];
int reduction_count;

static uint32_t add_and_one(uint32_t left, uint32_t right)
{
    return left + right + 1;
}

/* A word is the map x -> high * x + low, modulo 2^16. Composing such maps is associative but not commutative. */
static uint32_t compose(uint32_t left, uint32_t right)
{
    uint32_t factor = (left >> 16) | 1;
    return (factor * ((right >> 16) | 1)) << 16 | ((factor * right + left) & UINT16_MAX);
}

/* User operations take MPI_UINT32_T, or the first and third of every three words. */
static void apply(uint32_t (*combine)(uint32_t, uint32_t), const uint32_t *in, uint32_t *inout, size_t count,
                  MPI_Datatype type)
{
    bool spaced = type != MPI_UINT32_T;
    for (size_t i = 0; i < (spaced ? 3 * count : count); i++)
        if (!spaced || i % 3 != 1)
            inout[i] = combine(in[i], inout[i]);
}

static void user_commutative(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply(add_and_one, in, inout, *count, *type);
}

static void user_ordered(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply(compose, in, inout, *count, *type);
}

static void measure(element_t *element)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(element->type, &lower, &extent);
    MPI_Type_size(element->type, &element->size);
    element->extent = (int)extent;
    field_t *first = &element->fields[0], *second = &element->fields[1];
    if (second->offset < 0)
        first->bytes = second->bytes = second->offset = element->size / 2;
    else if (first->bytes == 0)
        first->bytes = element->size;
    element->alignment = first->bytes > second->bytes ? first->bytes : second->bytes;
}

static bool accepts(const element_t *element, const operation_t *operation)
{
    if (!operation->predefined)
        return element->type == MPI_UINT32_T || element == &elements[SPACED_WORDS];
    char in, inout;
    return MPI_Reduce_local(&in, &inout, 0, element->type, operation->op) == MPI_SUCCESS;
}

static void find_reductions(void)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int e = 0; e < element_count; e++)
        for (int o = 0; o < TEST_LENGTH(operations); o++)
            if (accepts(&elements[e], &operations[o]))
                reductions[reduction_count++] = (reduction_t){&elements[e], &operations[o]};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
}

void elements_create(void)
{
    MPI_Type_vector(2, 1, 2, MPI_UINT32_T, &elements[SPACED_WORDS].type);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_BYTE, MPI_DOUBLE},
                           &elements[BYTE_AND_DOUBLE].type);
    for (int i = 0; i < element_count; i++) {
        elements[i].predefined = i > BYTE_AND_DOUBLE;
        if (!elements[i].predefined)
            MPI_Type_commit(&elements[i].type);
        measure(&elements[i]);
    }
    MPI_Op_create(user_commutative, true, &operations[USER_COMMUTATIVE].op);
    MPI_Op_create(user_ordered, false, &operations[USER_ORDERED].op);
    find_reductions();
}

void elements_destroy(void)
{
    MPI_Type_free(&elements[SPACED_WORDS].type);
    MPI_Type_free(&elements[BYTE_AND_DOUBLE].type);
    MPI_Op_free(&operations[USER_COMMUTATIVE].op);
    MPI_Op_free(&operations[USER_ORDERED].op);
}

static bool is_long_double(const field_t *field)
{
    return field->bytes > (int)sizeof(double);
}

bool element_has_long_double(const element_t *element)
{
    return is_long_double(&element->fields[0]);
}

void element_copy(const element_t *element, char *to, const char *from)
{
    for (const field_t *field = element->fields; field < element->fields + 2; field++)
        memcpy(to + field->offset, from + field->offset, field->bytes);
}

void element_copy_padding(const element_t *element, char *to, const char *from)
{
    enum { X87_DIGITS = 64, X87_BYTES = 10 };
    for (const field_t *field = element->fields; field < element->fields + 2; field++)
        if (LDBL_MANT_DIG == X87_DIGITS && is_long_double(field))
            memcpy(to + field->offset + X87_BYTES, from + field->offset + X87_BYTES, field->bytes - X87_BYTES);
}
