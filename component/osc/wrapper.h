/* Device buffers at the origin, for a window in host memory that one of Open MPI's modules serves. Safe on any thread.
 *
 * All return an MPI error class.
 */
#pragma once

#include "component/osc/access.h"

/* Remembers the window's module, and takes over the calls that complete accesses. */
int gyre_wrapper_install(ompi_win_t *win);

int gyre_wrapper_access(ompi_win_t *win, const gyre_access_t *access);

/* Says so if this is device memory that such a module would crash on. */
int gyre_wrapper_check_memory(const void *base);
