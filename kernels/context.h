/* Borrow one of the program's contexts on this thread, and wait for its earlier work. Safe on any thread. */
#pragma once

#include "base/status.h"
#include "kernels/driver.h"

typedef struct {
    bool pushed;
    bool relaxed;
    int capture_mode;
} gyre_visit_t;

/* Makes the context current, and keeps gyre's calls from spoiling a stream capture. Leave only after a success. */
gyre_status_t gyre_context_enter(CUcontext context, gyre_visit_t *visit);
void gyre_context_leave(gyre_visit_t *visit);

/* Logs a failure at `level`, with what gyre was doing. */
gyre_status_t gyre_cuda_check(CUresult result, int level, const char *doing);

/* Of the current context. While a capture forbids asking, it counts as idle. */
CUresult gyre_legacy_stream_query(void);

/* The work that was on a context's legacy default stream when a call was made. Zeroed, it is complete. */
typedef struct {
    CUcontext context;
    bool pending;
    CUevent event; /* without one, later work on that stream is waited for too */
} gyre_order_t;

gyre_status_t gyre_order_mark(CUcontext context, gyre_order_t *order);

/* GYRE_PENDING until that work is done. */
gyre_status_t gyre_order_poll(gyre_order_t *order);
