/* The element types and operations that the property test draws, and values whose reduction is exact in any order. */
#pragma once

#include "tests/mpi/support/random.h"

#include <mpi.h>

typedef enum {
    NUMBER_INTEGER,
    NUMBER_LOGICAL,
    NUMBER_REAL,
    NUMBER_COMPLEX, /* the two fields are its parts */
} number_t;

typedef struct {
    number_t number;
    int offset, bytes;
} field_t;

/* One or two fields. The bytes of the extent outside them are gaps, which no call may change. */
typedef struct {
    const char *name;
    MPI_Datatype type;
    field_t fields[2];
    int extent, size, alignment;
    bool predefined;
} element_t;

typedef struct {
    const char *name;
    MPI_Op op;
    bool predefined;
} operation_t;

typedef struct {
    const element_t *element;
    const operation_t *operation;
} reduction_t;

extern element_t elements[];
extern int element_count;

/* Every pair of a type and an operation that Open MPI accepts on host memory. */
extern reduction_t reductions[];
extern int reduction_count;

void elements_create(void);
void elements_destroy(void);

bool element_has_long_double(const element_t *element);

/* Writes the fields of one operand. */
void element_draw(const reduction_t *reduction, random_t *random, char *to);

void element_copy(const element_t *element, char *to, const char *from);

/* Copies the bytes that pad a long double, which arithmetic leaves undefined. */
void element_copy_padding(const element_t *element, char *to, const char *from);
