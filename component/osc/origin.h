/* The calls that move data in a window of gyre's own. Safe on any thread. */
#pragma once

#include "component/osc/window.h"

/* Returns an MPI error class. */
int gyre_origin_access(gyre_win_t *window, const gyre_access_t *access);
