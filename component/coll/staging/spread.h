/* A user's operation on packed elements, for staged reductions of types that are mostly gaps. Open MPI then sees only
 * the data. The user's function gets a few elements at a time, spread out as their type says. */
#pragma once

#include "component/coll/args/arguments.h"

typedef struct gyre_spread gyre_spread_t;

/* Replaces the type and the operation of `arguments`. `elements` is one of the program's buffers. The caller frees
 * *spread even after an error. */
gyre_status_t gyre_spread_new(gyre_arguments_t *arguments, const void *elements, gyre_spread_t **spread);

/* Accepts NULL. */
void gyre_spread_free(gyre_spread_t *spread);
