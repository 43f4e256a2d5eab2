/* gyre's layer above the PML, which takes over point-to-point calls on device memory. */
#pragma once

#include "component/pml/message.h"

/* When the component opens: what to publish, or NULL if this process will have no layer. */
const gyre_contact_t *gyre_layer_open(void);

/* Once the PML is chosen, and before any communicator exists. */
void gyre_layer_install(void);
void gyre_layer_close(void);

/* Start an enqueued receive, or a message that is part of a collective and has a tag of gyre's own, whether the layer
 * is installed or not. The collective's receives share a launch. Returns an error of Open MPI's or MPI's. */
int gyre_layer_post(const gyre_envelope_t *envelope, ompi_request_t **request);

/* Does device memory work in point-to-point calls? */
bool gyre_layer_is_installed(void);
