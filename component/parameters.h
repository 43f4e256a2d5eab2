/* The coll_gyre_* parameters, which fill gyre_settings. */
#pragma once

#include "component/common/modex.h"

/* A bad value gets a message, and the default. */
void gyre_parameters_register(const mca_base_component_t *component);

const gyre_fingerprint_t *gyre_parameters_fingerprint(void);
