/* The core as a whole: devices, peers, mappings, scratch, the network, progress and statistics. They belong to the
 * process, and serve whatever moves device memory. docs/architecture.md lists the locks. */
#pragma once

#include "topo/machine.h"

/* Once gyre_settings and gyre_process are filled in; and when no call is left. They may come round again. */
void gyre_core_open(void);
void gyre_core_close(void);

/* From Open MPI's progress. */
void gyre_core_progress(void);

/* The model of this node, loaded at the first call. NULL if there is none. Safe on any thread. */
const gyre_machine_t *gyre_core_machine(void);
