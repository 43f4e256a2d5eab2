/* The progress callback, and the wait for the engine. */
#include "component/coll/progress.h"

#include "btl/core.h"
#include "component/coll/errors.h"

enum {
    ROUNDS_PER_PROGRESS = 32,   /* Open MPI's progress takes longer than a look at the sync blocks, and may yield */
    POLLS_BEFORE_LOOKING = 256, /* a call that is over by then pays nothing for its watch */
};

static atomic_bool registered;

static _Thread_local struct {
    gyre_module_t *module;
    gyre_signature_t sig;
    uint64_t number;
    unsigned polls;
    gyre_watchdog_t watch;
} watched;

void gyre_progress_watch(gyre_module_t *module, const gyre_signature_t *sig, uint64_t number)
{
    gyre_progress_start();
    watched.module = module;
    watched.sig = *sig;
    watched.number = number;
    watched.polls = 0;
}

void gyre_progress_unwatch(void)
{
    if (watched.polls >= POLLS_BEFORE_LOOKING) {
        gyre_watchdog_stop(&watched.watch);
        watched.watch = (gyre_watchdog_t){0};
    }
    watched.module = NULL;
}

void gyre_progress_look(gyre_watchdog_t *watch, gyre_module_t *module, const gyre_queue_t *queue,
                        const gyre_call_t *call)
{
    static atomic_bool ending; /* which may run the progress engine */
    if (gyre_comm_watch(&module->engine, watch, queue, call) != GYRE_OK && !atomic_exchange(&ending, true))
        ompi_mpi_abort(module->mpi.comm, gyre_error_of(module, call, GYRE_ERR_TIMEOUT));
}

static int progress(void)
{
    gyre_core_progress();
    if (watched.module && ++watched.polls >= POLLS_BEFORE_LOOKING) {
        watched.polls = POLLS_BEFORE_LOOKING;
        gyre_progress_look(&watched.watch, watched.module, NULL,
                           &(gyre_call_t){.sig = watched.sig, .number = watched.number, .culprit = -1});
    }
    return 0;
}

void gyre_progress_start(void)
{
    if (!atomic_load_explicit(&registered, memory_order_relaxed) && !atomic_exchange(&registered, true))
        opal_progress_register(progress);
}

void gyre_progress_stop(void)
{
    if (atomic_exchange(&registered, false))
        opal_progress_unregister(progress);
}

gyre_outcome_t gyre_progress_run(gyre_module_t *module, gyre_call_t *call)
{
    gyre_progress_start();
    gyre_comm_submit(&module->engine, NULL, call);
    gyre_wait_t wait = {0};
    for (unsigned round = 1; call->outcome <= GYRE_RUNNING; round++) {
        unsigned work = gyre_comm_progress(&module->engine);
        if (work & GYRE_WORK_IN_MPI || (work && round % ROUNDS_PER_PROGRESS == 0))
            gyre_progress_wait(&wait);
        else if (work)
            gyre_relax();
    }
    return call->outcome;
}
