/* Give memory back without stalling the program. Safe on any thread. */
#pragma once

#include <stdbool.h>

/* From now on, hooks in the driver do most of it on the program's own threads. */
void gyre_reclaim_start(void);

/* Where the context is idle, close stale mappings and load the kernels that had to wait. Cheap if there are none. */
void gyre_reclaim_attend(bool at_once);

/* Four times a second, on the progress thread. Returns whether anything is left to look after. */
bool gyre_reclaim_tick(bool in_use);
