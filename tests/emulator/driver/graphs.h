/* A graph is tasks in a row. */
#pragma once

#include "tests/emulator/driver/queues.h"

/* Of copies of these tasks. */
CUresult gyre_emu_graph_new(CUcontext context, const gyre_emu_tasks_t *tasks, CUgraph *graph);

/* The last node of a stream's capture, or NULL. */
CUgraphNode gyre_emu_last_captured(const gyre_emu_stream_t *stream);
