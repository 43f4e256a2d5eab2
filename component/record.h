/* Keep account of the calls: the verbose lines, and the report at the end. Safe on any thread. */
#ifndef GYRE_COMPONENT_RECORD_H
#define GYRE_COMPONENT_RECORD_H

#include "component/module.h"

#include "base/clock.h"
#include "base/settings.h"

typedef enum { GYRE_PATH_NATIVE, GYRE_PATH_STAGED, GYRE_PATH_PASSED, GYRE_PATHS } gyre_path_t;

extern bool gyre_recording;

void gyre_record_open(void);
void gyre_record_close(int rank);

void gyre_record_call(gyre_module_t *module, const gyre_call_t *call, gyre_path_t path, uint64_t began);

/* Around each call. Both cost one test while nothing is recorded. */
static inline uint64_t gyre_record_begin(void)
{
    return gyre_settings.timed ? gyre_clock_ns() : 0;
}

static inline void gyre_record_end(gyre_module_t *module, const gyre_call_t *call, gyre_path_t path, uint64_t began)
{
    if (gyre_recording && call->reason != GYRE_REASON_NESTED)
        gyre_record_call(module, call, path, began);
}

#endif
