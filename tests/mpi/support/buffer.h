/* Memory of every kind that a program can hand to MPI. Device kinds belong to the current context. */
#pragma once

#include "kernels/driver.h"

typedef enum {
    MEMORY_HOST,
    MEMORY_PINNED,
    MEMORY_PLAIN, /* this one and those after it are device memory */
    MEMORY_POOL,
    MEMORY_VMM,
    MEMORY_MANAGED,
    MEMORY_KINDS
} memory_t;

extern const char *const memory_names[MEMORY_KINDS];

typedef struct {
    memory_t kind;
    char *at;
    size_t bytes;
} buffer_t;

buffer_t buffer_allocate(memory_t kind, size_t bytes);
void buffer_free(buffer_t *buffer);

/* A piece of a buffer, not to be freed. */
buffer_t buffer_part(const buffer_t *buffer, size_t offset, size_t bytes);

/* Copy the whole buffer from or to the host. The copy is complete on return. */
void buffer_write(const buffer_t *buffer, const void *from);
void buffer_read(const buffer_t *buffer, void *to);

static inline CUdeviceptr buffer_address(const buffer_t *buffer)
{
    return (CUdeviceptr)(uintptr_t)buffer->at;
}
