/* Read Open MPI's own description of a datatype: a list of strided items, some of which are loops over further items.
 * It is as short as the type is regular, and so is all that is made from it here. These fail for lack of memory. */
#pragma once

#include "component/common/compat.h"

#include "kernels/layout.h"

/* Fills in the layout's runs, which the caller frees. */
bool gyre_typemap_runs(const ompi_datatype_t *type, gyre_layout_t *layout);

/* The caller frees windows->window. */
bool gyre_typemap_windows(const ompi_datatype_t *type, gyre_windows_t *windows);
