/* Keep account of the calls: the door to component/insight/. Safe on any thread, but for opening and closing. */
#ifndef GYRE_COMPONENT_RECORD_H
#define GYRE_COMPONENT_RECORD_H

#include "component/insight/event.h"

#include "base/clock.h"
#include "base/settings.h"

extern atomic_bool gyre_recording; /* an MPI_T tool may set it at any time */
extern bool gyre_profiled;         /* through NVTX */

void gyre_record_register(void);
void gyre_record_open(int rank);
void gyre_record_notice(const ompi_communicator_t *comm); /* each new one, whether gyre takes it or not */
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

/* While gyre_profiled: the range of a described call, which ends whether the call succeeds or not. */
uint64_t gyre_record_enter(gyre_module_t *module, const gyre_call_t *call);
void gyre_record_leave(const gyre_call_t *call, uint64_t range);

/* Must even a call on host memory that does not vote be described? */
static inline bool gyre_wants_every_call(const gyre_module_t *module)
{
    return gyre_recording || gyre_settings.reproducible || module->deferred;
}

#endif
