/* How much this process holds of each resource that could leak. */
#pragma once

typedef struct {
    long device; /* bytes in use on the current context's GPU, by any process */
    long resident, heap;
    long descriptors, mappings; /* mappings of files */
} levels_t;

levels_t levels_read(void);

/* Only `device`. */
long levels_device(void);

/* The part of `device` that the driver has set aside for managed buffers to come. Nobody else may use the GPU
 * meanwhile. */
long levels_managed_reserve(void);

/* The entries of a folder. */
long levels_count(const char *path);
