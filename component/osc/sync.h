/* Fences, general active target synchronisation, locks and flushes, in a window of gyre's own. */
#pragma once

#include "component/osc/window.h"

void gyre_sync_install(ompi_osc_base_module_t *module);

/* Takes the lock that MPI_Win_lock_all has put off, if so. */
void gyre_sync_before_access(gyre_win_t *window, int target);

/* Returns an MPI error class, but only after it has met the other ranks. */
int gyre_sync_fence(gyre_win_t *window, const char *call);
