/* Random derived datatypes, each with its own record of where its elements lie. */
#pragma once

#include "tests/mpi/trial/element.h"

typedef struct {
    const char *name;
    MPI_Datatype type; /* not committed; the element's own type if the shape is plain */
    int length;        /* elements in one instance */
    size_t *offsets;   /* of each of them, in bytes */
    size_t extent;     /* from one instance to the next */
    size_t span;       /* to the end of an instance's last element */
} shape_t;

shape_t shape_plain(const element_t *element);

/* A shape of `length` elements. */
shape_t shape_draw(const element_t *element, int length, random_t *random);

/* One column of a matrix. Instances are neighbouring columns, so they interleave. */
shape_t shape_column(const element_t *element, int rows, int columns);

void shape_destroy(shape_t *shape, const element_t *element);
