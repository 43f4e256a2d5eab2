/* The list of workers that have something to do. */
#include "base/progress.h"

#include <stdlib.h>

/* Open MPI delivers only some messages in each poll, so a look at every worker each time would be quadratic. */
enum { WORKERS_PER_POLL = 128 };

typedef struct deferred {
    STAILQ_ENTRY(deferred) link;
    void (*run)(void *argument);
    void *argument;
} deferred_t;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, gyre_worker) workers = TAILQ_HEAD_INITIALIZER(workers);
static atomic_int listed_count;
static atomic_bool attended;

static _Thread_local struct {
    int held;
    STAILQ_HEAD(, deferred) deferred;
} thread;

void gyre_worker_lock(gyre_worker_t *worker)
{
    if (gyre_worker_trylock(worker))
        return;
    worker->knocking++;
    pthread_mutex_lock(&worker->lock);
    worker->knocking--;
    thread.held++;
}

bool gyre_worker_trylock(gyre_worker_t *worker)
{
    bool locked = !worker->knocking && pthread_mutex_trylock(&worker->lock) == 0;
    thread.held += locked;
    return locked;
}

void gyre_worker_unlock(gyre_worker_t *worker)
{
    pthread_mutex_unlock(&worker->lock);
    thread.held--;
    for (deferred_t *first; !thread.held && (first = STAILQ_FIRST(&thread.deferred)); free(first)) {
        STAILQ_REMOVE_HEAD(&thread.deferred, link);
        first->run(first->argument);
    }
}

void gyre_worker_list(gyre_worker_t *worker, bool listed)
{
    if (worker->listed == listed)
        return;
    pthread_mutex_lock(&list_lock);
    if (listed)
        TAILQ_INSERT_TAIL(&workers, worker, link);
    else
        TAILQ_REMOVE(&workers, worker, link);
    listed_count += listed ? 1 : -1;
    pthread_mutex_unlock(&list_lock);
    worker->listed = listed;
}

bool gyre_worker_is_held(void)
{
    return thread.held > 0;
}

bool gyre_worker_defer(void (*run)(void *argument), void *argument)
{
    deferred_t *deferred = malloc(sizeof *deferred);
    if (!deferred)
        return false;
    *deferred = (deferred_t){.run = run, .argument = argument};
    if (STAILQ_EMPTY(&thread.deferred))
        STAILQ_INIT(&thread.deferred);
    STAILQ_INSERT_TAIL(&thread.deferred, deferred, link);
    return true;
}

/* The worker whose turn it is, locked; NULL if another thread is at it. */
static gyre_worker_t *take_turn(void)
{
    pthread_mutex_lock(&list_lock);
    gyre_worker_t *worker = TAILQ_FIRST(&workers);
    if (worker) {
        TAILQ_REMOVE(&workers, worker, link);
        TAILQ_INSERT_TAIL(&workers, worker, link);
        worker = gyre_worker_trylock(worker) ? worker : NULL;
    }
    pthread_mutex_unlock(&list_lock);
    return worker;
}

unsigned gyre_progress_poll(bool inside_mpi)
{
    int count = listed_count;
    if (count == 0 || thread.held)
        return 0;
    if (inside_mpi)
        atomic_store_explicit(&attended, true, memory_order_relaxed);
    unsigned work = count > WORKERS_PER_POLL ? GYRE_WORK_ANYWHERE : 0;
    for (int turn = 0; turn < count && turn < WORKERS_PER_POLL; turn++) {
        gyre_worker_t *worker = take_turn();
        unsigned left = worker ? worker->advance(worker, inside_mpi) : GYRE_WORK_ANYWHERE;
        if (worker) {
            gyre_worker_list(worker, left != 0);
            gyre_worker_unlock(worker);
        }
        work |= left;
    }
    return work;
}

bool gyre_progress_has_work(void)
{
    return listed_count > 0;
}

bool gyre_progress_was_attended(void)
{
    return atomic_exchange_explicit(&attended, false, memory_order_relaxed);
}
