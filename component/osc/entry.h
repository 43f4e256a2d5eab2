/* The entry points that move data, for gyre's own module and for a wrapped one. */
#pragma once

#include "component/common/compat.h"

void gyre_osc_entries_install(ompi_osc_base_module_t *module);
