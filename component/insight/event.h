/* A finished call, as everything that gives insight sees it. */
#pragma once

#include "component/common/comm.h"

#include "base/settings.h"
#include "coll/desc/call.h"

typedef enum { GYRE_PATH_NATIVE, GYRE_PATH_STAGED, GYRE_PATH_PASSED, GYRE_PATHS } gyre_path_t;

extern const char *const gyre_path_names[GYRE_PATHS];

typedef struct {
    gyre_mpi_comm_t *mpi;
    const gyre_call_t *call;
    gyre_path_t path;
    size_t bytes;          /* of this rank's larger buffer */
    uint64_t began, ended; /* both 0 if it was not timed */
} gyre_event_t;

/* Calls on host memory are not gyre's to run, so they are no fallbacks. */
static inline bool gyre_event_fell_back(const gyre_event_t *event)
{
    return event->path != GYRE_PATH_NATIVE && gyre_call_on_device(event->call);
}

static inline size_t gyre_call_bytes(const gyre_call_t *call)
{
    return gyre_max(call->buffer[GYRE_INPUT].bytes, call->buffer[GYRE_OUTPUT].bytes);
}
