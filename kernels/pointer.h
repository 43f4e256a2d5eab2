/* What kind of memory is at an address. Needs no context, never initialises CUDA, and is safe on any thread. */
#pragma once

#include "kernels/cuda_api.h"

#include <stdbool.h>

typedef enum {
    GYRE_MEMORY_HOST,
    GYRE_MEMORY_PLAIN,   /* device memory that other processes can map */
    GYRE_MEMORY_HIDDEN,  /* pool, VMM or managed memory */
    GYRE_MEMORY_VIRTUAL, /* VMM memory that they can map after all, as only virtual.h finds out */
} gyre_memory_kind_t;

typedef struct {
    gyre_memory_kind_t kind;
    bool managed;
    int ordinal;
    CUcontext context; /* NULL for pool and VMM memory */
    uint64_t base;     /* of the allocation */
    size_t bytes;
    uint64_t id; /* never reused within the process; 0 if CUDA does not know the address */
} gyre_memory_t;

/* False as long as the program has not initialised CUDA, when all memory is host memory. */
bool gyre_pointer_cuda_is_up(void);

/* Only once CUDA is up. If the driver will not say, as after a fault, the kind is GYRE_MEMORY_HOST. */
CUresult gyre_pointer_classify(uint64_t address, gyre_memory_t *memory);

/* Asks the system instead. It is slow, and for when the driver would not say. */
bool gyre_pointer_host_can_read(uint64_t address);

/* Is the allocation that once had this id still there? After an error it is neither live nor known to be gone. */
CUresult gyre_pointer_query_live(uint64_t address, uint64_t id, bool *live);

/* How many of `bytes` bytes from `address` on lie in `memory`, or in VMM mappings that continue it. */
size_t gyre_pointer_room(const gyre_memory_t *memory, uint64_t address, size_t bytes);

/* A context that can use this device memory, or NULL. Creates none. For managed memory it is the calling thread's:
 * every GPU can use that, and the program may have allocated it before it chose one. */
CUcontext gyre_pointer_context(const gyre_memory_t *memory);

/* The calling thread's context, or NULL. */
CUcontext gyre_pointer_current_context(void);
