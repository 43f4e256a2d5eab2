/* A device's recent launches, kept as CUDA graphs. Programs repeat their calls, and the driver starts a graph that it
 * has run before with a third of a launch's work.
 *
 * The caller holds the device's lock for launching or for arming, and has entered the device's context.
 */
#pragma once

#include "kernels/launch.h"

/* All that the device will ever have, since making one may wait for the program's kernels. If that fails it has none.
 */
void gyre_graphs_make(gyre_device_t *device);

/* A graph that runs this launch. It, or its trailer, writes GYRE_LAST_GRAPH. NULL if there is none to be had. */
CUgraphExec gyre_graph_find(gyre_device_t *device, const gyre_launch_t *launch, bool trailed);

/* Those of a dead device have gone with its context, which need not be entered. */
void gyre_graphs_free(gyre_device_t *device);

/* Gives another launch to a kernel's node in one of the program's captures. After a failure it has the old one. */
bool gyre_graph_replace(const gyre_device_t *device, CUgraphNode captured, const gyre_launch_t *launch);
