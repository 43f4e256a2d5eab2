/* The datatype of a buffer's packed copy. */
#pragma once

#include "component/common/compat.h"

/* A committed type with the same basic elements in the same order, but with no gaps, so that external32 converts it
 * alike. NULL if out of memory. The caller drops it with OMPI_DATATYPE_RELEASE. */
ompi_datatype_t *gyre_datatype_compact(ompi_datatype_t *type);
