/* A graph is tasks in a row. */
#pragma once

#include "tests/emulator/driver/queues.h"

/* Of copies of these tasks. */
CUresult gyre_emu_graph_new(CUcontext context, const gyre_emu_tasks_t *tasks, CUgraph *graph);
