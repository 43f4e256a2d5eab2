/* Progress. A worker is anything with calls in flight, such as a communicator, and has a lock of its own.
 *
 * Under a worker's lock Open MPI may be called, and may call gyre back. So a thread that holds one polls nothing, and
 * defers whatever needs another.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

/* What is left to do, as bits: some of it on any thread, and some only on one that is inside an MPI call. */
enum { GYRE_WORK_ANYWHERE = 1, GYRE_WORK_IN_MPI = 2 };

typedef struct gyre_worker {
    unsigned (*advance)(struct gyre_worker *worker, bool inside_mpi); /* under the lock; never waits */
    pthread_mutex_t lock;
    atomic_int knocking; /* threads that wait for the lock; pollers let them in */
    bool listed;
    TAILQ_ENTRY(gyre_worker) link;
} gyre_worker_t;

void gyre_worker_lock(gyre_worker_t *worker);
bool gyre_worker_trylock(gyre_worker_t *worker);
void gyre_worker_unlock(gyre_worker_t *worker);

/* Under its lock. A listed worker is polled until it has nothing to do. One that is not may be freed. */
void gyre_worker_list(gyre_worker_t *worker, bool listed);

bool gyre_worker_is_held(void); /* any, by this thread */

/* Run this, in order, as soon as the thread holds none. False if out of memory. */
bool gyre_worker_defer(void (*run)(void *argument), void *argument);

/* Advance the next few listed workers, but for those that another thread is at. Returns what they have left. */
unsigned gyre_progress_poll(bool inside_mpi);

bool gyre_progress_has_work(void);

/* Has a thread polled inside MPI since this was last asked? For the progress thread, which can then stand back. */
bool gyre_progress_was_attended(void);
