/* Build derived datatypes with each of MPI's constructors. */
#include "tests/mpi/trial/shape.h"

#include "tests/mpi/support/harness.h"

#include <stdlib.h>

static shape_t start(const char *name, int length)
{
    return (shape_t){.name = name, .length = length, .offsets = test_allocate(length * sizeof(size_t))};
}

static void place_runs(shape_t *shape, const element_t *element, size_t first, int run, long stride)
{
    for (int i = 0; i < shape->length; i++)
        shape->offsets[i] = first + (i / run) * stride + (size_t)(i % run) * element->extent;
}

/* Fixes the extent, which is by default the span and `padding`. */
static shape_t finish(shape_t shape, const element_t *element, size_t padding)
{
    for (int i = 0; i < shape.length; i++)
        if (shape.offsets[i] + element->extent > shape.span)
            shape.span = shape.offsets[i] + element->extent;
    if (!shape.extent)
        shape.extent = shape.span + padding;
    MPI_Aint lower, extent;
    MPI_Type_get_extent(shape.type, &lower, &extent);
    if (extent != (MPI_Aint)shape.extent) {
        MPI_Datatype inner = shape.type;
        MPI_Type_create_resized(inner, 0, (MPI_Aint)shape.extent, &shape.type);
        MPI_Type_free(&inner);
    }
    return shape;
}

shape_t shape_plain(const element_t *element)
{
    shape_t shape = start("plain", 1);
    shape.type = element->type;
    return finish(shape, element, 0);
}

shape_t shape_column(const element_t *element, int rows, int columns)
{
    shape_t shape = start("column", rows);
    place_runs(&shape, element, 0, 1, (long)columns * element->extent);
    MPI_Type_vector(rows, 1, columns, element->type, &shape.type);
    shape.extent = element->extent;
    return finish(shape, element, 0);
}

static shape_t contiguous(const element_t *element, int length)
{
    shape_t shape = start("contiguous", length);
    place_runs(&shape, element, 0, length, 0);
    MPI_Type_contiguous(length, element->type, &shape.type);
    return shape;
}

static shape_t vector(const element_t *element, int length, int run, int gap)
{
    shape_t shape = start("vector", length);
    place_runs(&shape, element, 0, run, (long)(run + gap) * element->extent);
    MPI_Type_vector(length / run, run, run + gap, element->type, &shape.type);
    return shape;
}

/* Its stride is negative, and leaves the elements unaligned. */
static shape_t backwards(const element_t *element, int length, int run, int gap)
{
    shape_t shape = start("backwards", length);
    MPI_Aint stride = (MPI_Aint)run * element->extent + gap, first = (length / run - 1) * stride;
    place_runs(&shape, element, first, run, -stride);
    MPI_Datatype inner;
    MPI_Type_create_hvector(length / run, run, -stride, element->type, &inner);
    MPI_Type_create_struct(1, (int[]){1}, &first, &inner, &shape.type);
    MPI_Type_free(&inner);
    return shape;
}

static shape_t subarray(const element_t *element, int length, int run, int gap)
{
    shape_t shape = start("subarray", length);
    long row = (long)(run + gap) * element->extent;
    place_runs(&shape, element, row + element->extent, run, row);
    MPI_Type_create_subarray(2, (int[]){length / run + 1, run + gap}, (int[]){length / run, run}, (int[]){1, 1},
                             MPI_ORDER_C, element->type, &shape.type);
    return shape;
}

/* Runs in random order, with random gaps. */
static shape_t indexed(const element_t *element, int length, int run, random_t *random)
{
    shape_t shape = start("indexed", length);
    int runs = length / run, *starts = test_allocate(runs * sizeof *starts);
    random_order(random, starts, runs);
    for (int i = 0; i < runs; i++)
        starts[i] = starts[i] * (run + 1) + random_below(random, 2);
    for (int i = 0; i < length; i++)
        shape.offsets[i] = (size_t)(starts[i / run] + i % run) * element->extent;
    MPI_Type_create_indexed_block(runs, run, starts, element->type, &shape.type);
    free(starts);
    return shape;
}

shape_t shape_draw(const element_t *element, int length, random_t *random)
{
    int run = 1 + random_below(random, 12), gap = 1 + random_below(random, 3);
    while (length % run)
        run--;
    size_t padding = random_one_in(random, 3) ? element->extent : 0;
    switch (random_below(random, 6)) {
    case 0:
        return finish(contiguous(element, length), element, padding);
    case 1:
        return finish(backwards(element, length, run, gap), element, padding);
    case 2:
        return finish(subarray(element, length, run, gap), element, padding);
    case 3:
        return finish(indexed(element, length, run, random), element, padding);
    default:
        return finish(vector(element, length, run, gap), element, padding);
    }
}

void shape_destroy(shape_t *shape, const element_t *element)
{
    if (shape->type != element->type)
        MPI_Type_free(&shape->type);
    free(shape->offsets);
}
