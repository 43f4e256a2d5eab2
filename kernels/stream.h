/* Work for one of the program's own streams, which may be captured into a graph. Its context is current. */
#pragma once

#include "kernels/device.h"

#include <stdint.h>

/* May kernels of gyre's carry calls out in this device's streams? Arms it, which may wait. NULL has none. */
bool gyre_stream_may_launch(gyre_device_t *device);

/* The stream waits until a word of pinned memory is `awaited`, and then writes it. No SM is taken meanwhile. */
gyre_status_t gyre_stream_exchange(CUstream stream, const _Atomic uint64_t *word, uint64_t awaited, uint64_t written);
gyre_status_t gyre_stream_await(CUstream stream, const _Atomic uint64_t *word, uint64_t awaited);
gyre_status_t gyre_stream_write(CUstream stream, const _Atomic uint64_t *word, uint64_t written);

/* The graph that the stream is being captured into, or NULL. */
gyre_status_t gyre_stream_graph(CUstream stream, CUgraph *graph);

/* The one node that the next work would follow in a capture. Zeroed if there is no capture, or no such node. */
typedef struct {
    uint64_t capture;
    CUgraphNode node;
} gyre_captured_t;

gyre_captured_t gyre_stream_last_node(CUstream stream);

/* Says whether any graph may still replay something. Safe on any thread. */
typedef struct gyre_hold gyre_hold_t;

/* Makes *hold if it is NULL. */
gyre_status_t gyre_hold_for(CUgraph graph, gyre_hold_t **hold);

/* These accept NULL. */
bool gyre_hold_lasts(const gyre_hold_t *hold);
void gyre_hold_release(gyre_hold_t *hold);
