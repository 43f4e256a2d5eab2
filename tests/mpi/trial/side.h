/* One buffer of a call: its blocks, their datatypes and places, its memory, and the bytes that it should hold. */
#pragma once

#include "tests/mpi/support/buffer.h"
#include "tests/mpi/support/call.h"
#include "tests/mpi/support/harness.h"
#include "tests/mpi/trial/shape.h"

typedef enum {
    LAYOUT_REGULAR, /* one count, blocks side by side */
    LAYOUT_VARYING, /* a count and a displacement for each block */
    LAYOUT_TYPED,   /* and a datatype */
} layout_t;

/* What MPI and the other ranks dictate. */
typedef struct {
    const element_t *element;
    bool significant;
    layout_t layout;
    int blocks;
    int lengths[TEST_MAX_RANKS]; /* in elements */
    int grain;                   /* divides every length */
} contents_t;

/* What this rank may choose for itself. */
typedef struct {
    bool derived, scattered; /* scattered: unaligned, and with blocks in any order */
    bool bottom;             /* may be passed as MPI_BOTTOM */
    int alignment;
    memory_t memory;
    bool fresh; /* an allocation of its own, not a piece of one that is used again and again */
} style_t;

typedef struct {
    contents_t contents;
    style_t style;
    int shape_count;
    shape_t shapes[TEST_MAX_RANKS];
    size_t origin, starts[TEST_MAX_RANKS]; /* a block begins at origin + start */
    buffer_t buffer;
    char *image;
    operand_t operand; /* points into the arrays below, so a side must not move */
    int counts[TEST_MAX_RANKS], displacements[TEST_MAX_RANKS];
    MPI_Aint wide_displacements[TEST_MAX_RANKS];
    MPI_Datatype types[TEST_MAX_RANKS];
} side_t;

void side_create(side_t *side, const contents_t *contents, style_t style, random_t *random);
void side_destroy(side_t *side);

/* The offset of an element in the buffer and the image. */
size_t side_locate(const side_t *side, int block, int index);

/* Copies the elements, and not the gaps, between the images of two sides with the same contents. */
void side_copy(side_t *to, const side_t *from);

/* Fails the test unless `actual` is the image. */
void side_compare(const side_t *side, const char *actual, const char *name);

void side_describe(const side_t *side, char *text, size_t room);

/* Sets the size of the allocations that are used again and again. Zero frees them. */
void sides_reserve(size_t bytes);
