/* gyre's place in Open MPI's progress engine, and waiting. */
#ifndef GYRE_COMPONENT_PROGRESS_H
#define GYRE_COMPONENT_PROGRESS_H

#include "component/module.h"

#include "coll/watch.h"

/* From now on, Open MPI's progress also advances gyre's calls. Cheap once it does. */
void gyre_progress_start(void);
void gyre_progress_stop(void);

/* Zeroed at the start of a wait. */
typedef struct {
    unsigned rounds;
    uint64_t since;
} gyre_wait_t;

/* One round of a wait inside a blocking call. */
void gyre_progress_wait(gyre_wait_t *wait);

/* Should a call be watched while it is in the previous module? Ranks without gyre would not answer. */
static inline bool gyre_progress_can_watch(const gyre_module_t *module, const gyre_call_t *call)
{
    gyre_reason_t never = module->group.never;
    return (gyre_call_on_device(call) || (module->first_tag && call->number)) && never != GYRE_REASON_NO_DRIVER &&
           never != GYRE_REASON_STRANGER && call->reason != GYRE_REASON_NESTED && !OMPI_COMM_IS_INTER(module->comm);
}

/* One look at such a call. The previous module cannot be made to return, so a time-out ends the job. */
void gyre_progress_look(gyre_watch_t *watch, gyre_module_t *module, const gyre_line_t *line, const gyre_call_t *call);

/* Watch the blocking call that this thread is about to make in the previous module; NULL when it is over. */
void gyre_progress_watch(gyre_module_t *module, const gyre_call_t *call);

/* request.c: advance the nonblocking calls. Returns how many completed. */
int gyre_requests_progress(void);

/* The MPI error class for a failed call, after saying what is not yet said. */
int gyre_error_of(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status);

/* The same for a failure that the other ranks know nothing of. They would wait for this rank for ever, or take whatever
 * it sent for its data, so unless the call has no other ranks this ends the job. */
int gyre_error_unshared(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status);

/* One or the other, for a call whose outcome is GYRE_FAILED. */
int gyre_error_from_engine(gyre_module_t *module, const gyre_call_t *call);

#endif
