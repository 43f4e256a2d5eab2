/* Packed host copies of a staged call's blocks, for calls that Open MPI gets wrong as they are: derived types (its
 * copy within a rank can lose the end, and 32-byte elements overflow a buffer), alltoallw (on one rank it scales the
 * displacements), and nonblocking exchanges in place (which hang on a count of 0). Also for buffers that are mostly
 * gaps.
 *
 * Counts and the sizes of types stay the same, since Open MPI picks algorithms by them and other ranks may not stage.
 */
#pragma once

#include "component/coll/args/arguments.h"

typedef struct gyre_repack gyre_repack_t;

/* Can the call be repacked at all? Its displacements must still fit. */
bool gyre_repack_is_possible(const gyre_arguments_t *arguments, gyre_form_t form);

/* Does a call in place get a send buffer of its own? */
bool gyre_repack_unfolds(const gyre_arguments_t *arguments, gyre_form_t form);

/* If the call needs it, makes a repack and points `arguments` at it. Otherwise leaves both alone. The send and the
 * receive buffer are each host memory, or else the caller keeps their blocks side by side at `packed`, which needs a
 * repack. The caller frees *repack even after an error. */
gyre_status_t gyre_repack_new(gyre_arguments_t *arguments, gyre_form_t form, void *const packed[2],
                              gyre_repack_t **repack);

/* These accept NULL. */
void gyre_repack_in(const gyre_repack_t *repack);
void gyre_repack_out(const gyre_repack_t *repack);
void gyre_repack_free(gyre_repack_t *repack);
