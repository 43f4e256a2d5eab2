/* One description of the ten calls that move data, and of the buffers at either end. */
#pragma once

#include "component/common/buffer.h"

enum { GYRE_ALL_TARGETS = -1 };

/* A call that lacks one has a count of 0. */
typedef struct {
    const void *address;
    size_t count;
    ompi_datatype_t *type;
} gyre_rma_operand_t;

typedef struct {
    gyre_collective_t kind;
    gyre_rma_operand_t origin, compare, result; /* a get's buffer is its result */
    int target;
    ptrdiff_t displacement;
    int target_count;
    ompi_datatype_t *target_type;
    ompi_op_t *op;
    ompi_request_t **request; /* NULL unless the call is request-based */
} gyre_access_t;

static inline size_t gyre_rma_operand_bytes(const gyre_rma_operand_t *operand)
{
    return operand->count ? operand->count * operand->type->super.size : 0;
}

/* An operand, described. */
typedef struct {
    gyre_call_t call;
    gyre_device_t *device; /* NULL for host memory */
    int slot;
} gyre_rma_side_t;

/* These two return an MPI error class. */
static inline int gyre_rma_side_describe(gyre_rma_side_t *side, gyre_collective_t kind, int slot,
                                         const gyre_rma_operand_t *operand)
{
    side->slot = slot;
    return gyre_describe_buffer(&side->call, &side->device, kind, GYRE_BLOCKING, slot, operand->address, operand->count,
                                operand->count ? operand->type : MPI_BYTE, NULL);
}

/* Its first `bytes` packed bytes, which `host` has from `offset` on. */
static inline int gyre_rma_side_copy(const gyre_rma_side_t *side, size_t bytes, gyre_host_buffer_t host, size_t offset,
                                     bool inward)
{
    host.memory += offset;
    return gyre_buffer_copy(&side->call.buffer[side->slot], side->device, bytes, &host, inward);
}

/* Between the packed form of a predefined type and an array of it, which may start at the same address. They differ
 * only for pairs such as MPI_SHORT_INT: a value, padding, an int, and more padding. */
static inline void gyre_elements_convert(const ompi_datatype_t *type, size_t count, char *array, char *packed,
                                         bool packs)
{
    size_t size = type->super.size, extent = (size_t)gyre_extent_of(type), value = size - sizeof(int);
    size_t index = (size_t)type->super.true_ub - sizeof(int);
    for (size_t i = 0; size != extent && packs && i < count; i++) {
        memmove(packed + i * size, array + i * extent, value);
        memmove(packed + i * size + value, array + i * extent + index, sizeof(int));
    }
    for (size_t i = count; size != extent && !packs && i-- > 0;) {
        memmove(array + i * extent + index, packed + i * size + value, sizeof(int));
        memmove(array + i * extent, packed + i * size, value);
    }
}
