/* Operands whose reduction over up to 16 ranks has the same bits in any order: nothing rounds, and no zero is
 * negative. Integers wrap, so all their bits are random. */
#include "tests/mpi/trial/element.h"

/* For the small, exact values drawn here. */
static uint16_t to_half(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, exponent = bits >> 23 & 0xff, fraction = bits >> 13 & 0x3ff;
    return value == 0 ? 0 : (uint16_t)(sign | (exponent - 127 + 15) << 10 | fraction);
}

static void store(const field_t *field, char *element, float value)
{
    union {
        int64_t integer; /* little-endian: its first bytes are the narrower integers */
        uint16_t half;
        float single;
        double twice;
        long double extended;
    } as;
    memset(&as, 0, sizeof as);
    if (field->number < NUMBER_REAL)
        as.integer = (int64_t)value;
    else if (field->bytes == sizeof as.half)
        as.half = to_half(value);
    else if (field->bytes == sizeof as.single)
        as.single = value;
    else if (field->bytes == sizeof as.twice)
        as.twice = value;
    else
        as.extended = value;
    memcpy(element + field->offset, &as, field->bytes);
}

static float between(random_t *random, int least, int most)
{
    return (float)(least + random_below(random, most - least + 1));
}

static void draw_integer(const field_t *field, MPI_Op op, random_t *random, char *element)
{
    uint64_t bits = random_next(random);
    /* Keep the result from collapsing to one value when there are many ranks. */
    if (op == MPI_PROD)
        bits |= 1;
    else if (op == MPI_BAND)
        bits |= random_next(random);
    else if (op == MPI_BOR)
        bits &= random_next(random);
    if (field->number == NUMBER_LOGICAL)
        bits = 1;
    else if (op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR)
        bits = (uint64_t)1 << random_below(random, 8 * field->bytes);
    if ((op == MPI_LAND && random_one_in(random, 5)) || (op == MPI_LOR && !random_one_in(random, 5)) ||
        (op == MPI_LXOR && random_one_in(random, 2)))
        bits = 0;
    memcpy(element + field->offset, &bits, field->bytes);
}

static void draw_product(const field_t *fields, random_t *random, char *element)
{
    /* Powers of 2 + i are never purely real or imaginary, so no part is a zero whose sign depends on the order. */
    static const float turns[][2] = {{2, 1}, {-1, 2}, {-2, -1}, {1, -2}};
    static const float factors[] = {1, -1, 1, -1, 1, 2, -2, 0.5F};
    if (fields[0].number == NUMBER_COMPLEX) {
        const float *turn = turns[random_below(random, 4)];
        store(&fields[0], element, turn[0]);
        store(&fields[1], element, turn[1]);
    } else {
        store(&fields[0], element, factors[random_below(random, 8)]);
    }
}

void element_draw(const reduction_t *reduction, random_t *random, char *to)
{
    const field_t *fields = reduction->element->fields;
    MPI_Op op = reduction->operation->op;
    if (op == MPI_MINLOC || op == MPI_MAXLOC) {
        store(&fields[0], to, between(random, -2, 2)); /* few values, so that the index breaks ties */
        store(&fields[1], to, between(random, 0, 1000));
    } else if (op == MPI_PROD && fields[0].number >= NUMBER_REAL) {
        draw_product(fields, random, to);
    } else {
        for (const field_t *field = fields; field < fields + 2 && field->bytes; field++) {
            if (field->number >= NUMBER_REAL)
                store(field, to, between(random, -120, 120) / 4);
            else
                draw_integer(field, op, random, to);
        }
    }
}
