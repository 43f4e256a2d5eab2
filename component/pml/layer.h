/* gyre's layer above the PML, which takes over point-to-point calls on device memory. */
#pragma once

#include "component/common/modex.h"

/* When the component opens: what to publish, or NULL if this process will have no layer. */
const gyre_contact_t *gyre_layer_open(void);

/* Once the PML is chosen, and before any communicator exists. */
void gyre_layer_install(void);
void gyre_layer_close(void);

/* Does device memory work in point-to-point calls? */
bool gyre_layer_is_installed(void);
