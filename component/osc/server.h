/* A window's rank as a target. Under the window's lock. */
#pragma once

#include "component/osc/window.h"

/* Serves the orders that have arrived, and returns their number. */
int gyre_server_advance(gyre_win_t *window);
