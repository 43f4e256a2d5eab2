/* gyre's place in Open MPI's progress engine, and the watch over calls in the previous module. */
#pragma once

#include "component/coll/module.h"
#include "component/common/wait.h"

/* From now on, Open MPI's progress also advances the engine. Cheap once it does. */
void gyre_progress_start(void);
void gyre_progress_stop(void);

/* Give an admitted call to the engine, and wait for its outcome. */
gyre_outcome_t gyre_progress_run(gyre_module_t *module, gyre_call_t *call);

/* Ranks without gyre would not answer a probe, nor would those of a job without a CUDA driver. */
static inline bool gyre_progress_can_be_answered(const gyre_module_t *module)
{
    return module->engine.policy.never != GYRE_REASON_NO_DRIVER && module->engine.policy.never != GYRE_REASON_STRANGER;
}

/* Should a call be watched while it is in the previous module? */
static inline bool gyre_progress_can_watch(const gyre_module_t *module, const gyre_call_t *call)
{
    return (gyre_call_on_device(call) || (module->mpi.ranks == GYRE_RANKS_ALIKE && call->number)) &&
           gyre_progress_can_be_answered(module) && call->reason != GYRE_REASON_NESTED &&
           !OMPI_COMM_IS_INTER(module->mpi.comm);
}

/* One look at such a call. The previous module cannot be made to return, so a time-out ends the job. */
void gyre_progress_look(gyre_watchdog_t *watch, gyre_module_t *module, const gyre_queue_t *queue,
                        const gyre_call_t *call);

/* Watch the blocking call that this thread is about to make in the previous module. */
void gyre_progress_watch(gyre_module_t *module, const gyre_signature_t *sig, uint64_t number);
void gyre_progress_unwatch(void);
