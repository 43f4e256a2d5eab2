/* Host memory for the PML to receive into, in place of a device buffer. It must hold all that the buffer does, since
 * the sender may pass host memory, but mostly it gets only a token. Safe on any thread. */
#pragma once

#include "p2p/copy.h"

bool gyre_landing_take(gyre_host_buffer_t *landing, gyre_device_t *device, size_t bytes);

/* `got_data`: much of it was written. */
void gyre_landing_give_back(gyre_host_buffer_t *landing, bool got_data);

void gyre_landings_close(void);
