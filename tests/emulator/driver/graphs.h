/* A graph is tasks in a row. */
#ifndef GYRE_TESTS_EMULATOR_GRAPHS_H
#define GYRE_TESTS_EMULATOR_GRAPHS_H

#include "tests/emulator/driver/queues.h"

/* Of copies of these tasks. */
CUresult gyre_emu_graph_new(CUcontext context, const gyre_emu_tasks_t *tasks, CUgraph *graph);

#endif
