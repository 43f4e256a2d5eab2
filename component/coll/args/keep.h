/* Arguments that outlive the call that passed them: their arrays are copied, and their objects retained. */
#pragma once

#include "component/coll/args/arguments.h"

typedef struct {
    gyre_arguments_t arguments;
    int blocks[2]; /* on each side */
    void *arrays;
} gyre_kept_t;

/* False if out of memory; then there is nothing to release. */
bool gyre_keep(gyre_kept_t *kept, const gyre_arguments_t *arguments);

/* May free the communicator. */
void gyre_keep_release(gyre_kept_t *kept);
