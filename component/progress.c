/* The progress callback, and how a blocking call waits. */
#include "component/progress.h"

#include "base/clock.h"
#include "coll/watch.h"

#include <sched.h>

enum {
    ROUNDS_PER_PROGRESS = 32,   /* Open MPI's progress takes longer than a look at the boards, and may yield */
    POLLS_BEFORE_LOOKING = 256, /* a call that is over by then pays nothing for its watch */
    YIELD_AFTER_NS = 100000,    /* from then on, whoever is awaited may need this core */
};

static atomic_bool registered;

static _Thread_local struct {
    gyre_module_t *module;
    gyre_ask_t ask;
    uint64_t number;
    unsigned polls;
    gyre_watch_t watch;
} watched;

void gyre_progress_watch(gyre_module_t *module, const gyre_ask_t *ask, uint64_t number)
{
    gyre_progress_start();
    watched.module = module;
    watched.ask = *ask;
    watched.number = number;
    watched.polls = 0;
}

void gyre_progress_unwatch(void)
{
    if (watched.polls >= POLLS_BEFORE_LOOKING) {
        gyre_engine_unwatch(&watched.watch, &watched.module->group);
        watched.watch = (gyre_watch_t){0};
    }
    watched.module = NULL;
}

void gyre_progress_look(gyre_watch_t *watch, gyre_module_t *module, const gyre_line_t *line, const gyre_call_t *call)
{
    static atomic_bool ending; /* which may run the progress engine */
    if (gyre_engine_watch(watch, &module->group, line, call) != GYRE_OK && !atomic_exchange(&ending, true))
        ompi_mpi_abort(module->comm, gyre_error_of(module, call, GYRE_ERR_TIMEOUT));
}

static int progress(void)
{
    int events = gyre_engine_progress();
    if (watched.module && ++watched.polls >= POLLS_BEFORE_LOOKING) {
        watched.polls = POLLS_BEFORE_LOOKING;
        gyre_progress_look(&watched.watch, watched.module, NULL,
                           &(gyre_call_t){.ask = watched.ask, .number = watched.number, .culprit = -1});
    }
    return events;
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

void gyre_progress_wait(gyre_wait_t *wait)
{
    if (++wait->rounds % ROUNDS_PER_PROGRESS != 0 && gyre_engine_works_alone()) {
        gyre_engine_progress();
        gyre_relax();
        return;
    }
    opal_progress();
    uint64_t now = gyre_clock_ns();
    if (!wait->since)
        wait->since = now;
    if (now - wait->since > YIELD_AFTER_NS)
        sched_yield();
}

gyre_outcome_t gyre_progress_run(gyre_module_t *module, gyre_call_t *call)
{
    gyre_progress_start();
    gyre_engine_submit(&module->group, NULL, call);
    gyre_outcome_t outcome = GYRE_UNDECIDED;
    for (gyre_wait_t wait = {0};
         (outcome = atomic_load_explicit(&call->outcome, memory_order_acquire)) <= GYRE_RUNNING;)
        gyre_progress_wait(&wait);
    return outcome;
}
