/* Open MPI's datatypes and operations in the kernels' terms. */
#pragma once

#include "component/common/compat.h"

#include "kernels/layout.h"

/* GYRE_REDOP_NONE for a user's own. */
gyre_redop_t gyre_redop_of(const ompi_op_t *op);

/* GYRE_TYPE_NONE for what the kernels cannot combine. */
gyre_type_t gyre_type_of(const ompi_datatype_t *type);

/* For a pair with padding in it: the layout that keeps the padding in place, as the kernels want it. Otherwise NULL. */
const gyre_layout_t *gyre_layout_of_pair(gyre_type_t type);

/* Lives as long as the type. NULL if out of memory. */
const gyre_layout_t *gyre_layout_of(ompi_datatype_t *type);

/* A committed type of `bytes` bytes in a row, which start at `offset`. NULL if out of memory. */
ompi_datatype_t *gyre_datatype_of_bytes(size_t bytes, ptrdiff_t offset);

/* A pointer that goes with one of gyre's own types, for callbacks that get nothing else. */
bool gyre_datatype_set_note(ompi_datatype_t *type, void *note);
void *gyre_datatype_note(ompi_datatype_t *type);

/* With MPI Sessions, Open MPI may start again afterwards, with new attributes. */
void gyre_layouts_close(void);
