/* The engine's lock, and the list of lines that have calls. */
#include "base/clock.h"
#include "base/settings.h"
#include "coll/line.h"

#include <pthread.h>

gyre_process_t gyre_process;

/* Recursive, because the courier may run Open MPI's progress, which may free a communicator. */
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static atomic_int knocking; /* threads that wait for the lock; pollers let them in */
static bool advancing;

static TAILQ_HEAD(, gyre_line) busy_lines = TAILQ_HEAD_INITIALIZER(busy_lines);
static gyre_line_t *next_turn; /* among them; NULL for the first */
static atomic_bool has_work, works_alone;
static _Atomic unsigned visits; /* by threads inside MPI */
static bool used_device;
static int ended;

void gyre_engine_lock(void)
{
    if (pthread_mutex_trylock(&mutex) == 0)
        return;
    knocking++;
    pthread_mutex_lock(&mutex);
    knocking--;
}

static bool try_lock(void)
{
    return atomic_load_explicit(&knocking, memory_order_relaxed) == 0 && pthread_mutex_trylock(&mutex) == 0;
}

void gyre_engine_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* Outside MPI, a line stops short of all that needs the courier. */
static bool can_advance(const gyre_line_t *line, bool inside_mpi)
{
    return line->call && (inside_mpi || !(line->needs_courier || line->group->many_nodes));
}

static void advance(gyre_line_t *line, bool inside_mpi)
{
    line->inside_mpi = inside_mpi;
    while (can_advance(line, inside_mpi)) {
        const gyre_call_t *call = line->call;
        gyre_status_t status = line->phase(line);
        bool waiting = status == GYRE_PENDING;
        if (waiting && inside_mpi && !line->broken)
            status = gyre_watch_poll(&line->job.watch, line->group, line, call);
        if (status > GYRE_PENDING)
            gyre_line_break(line, status);
        else if (waiting)
            return;
        ended += line->call != call;
    }
}

/* One busy line, or else the next few in turn. Open MPI delivers only some messages in each poll, so a look at every
 * line each time would make the cost quadratic. */
static void advance_lines(gyre_line_t *only, bool inside_mpi)
{
    enum { LINES_PER_POLL = 128 };
    if (advancing)
        return;
    advancing = true;
    bool courier = false, network = false;
    gyre_line_t *line = only ? only : next_turn ? next_turn : TAILQ_FIRST(&busy_lines), *next = NULL;
    for (int left = only ? 1 : LINES_PER_POLL; line && left > 0; line = next, left--) {
        advance(line, inside_mpi);
        next = TAILQ_NEXT(line, in_busy);
        if (!only || line == next_turn)
            next_turn = next;
        if (!(line->busy = line->call != NULL))
            TAILQ_REMOVE(&busy_lines, line, in_busy);
        courier |= line->needs_courier;
        network |= line->state->net != NULL;
    }
    if (inside_mpi)
        gyre_rolls_hang_up();
    if (inside_mpi && network)
        gyre_net_progress();
    bool busy = !TAILQ_EMPTY(&busy_lines);
    atomic_store_explicit(&has_work, busy || gyre_rolls_are_open(), memory_order_relaxed);
    atomic_store_explicit(&works_alone, busy && !courier, memory_order_relaxed);
    advancing = false;
}

bool gyre_engine_works_alone(void)
{
    return atomic_load_explicit(&works_alone, memory_order_relaxed);
}

bool gyre_group_admit(gyre_group_t *group, gyre_call_t *call)
{
    call->number = gyre_group_count(group);
    /* Behind a vote in flight, the answer has to wait for its result. */
    if (atomic_load_explicit(&group->queued, memory_order_acquire) > 0)
        return true;
    return call->must_vote = gyre_policy_votes(group, call);
}

static void enqueue(gyre_line_t *line, gyre_call_t *call)
{
    if (line->serial) {
        call->must_vote = true;
        call->number = ++line->entered;
    } else {
        line->group->queued++;
    }
    call->next = NULL;
    if (line->call) {
        line->last_call->next = call;
    } else {
        line->call = call;
        line->phase = gyre_begin;
    }
    line->last_call = call;
    if (!line->busy)
        TAILQ_INSERT_TAIL(&busy_lines, line, in_busy);
    line->busy = true;
}

/* Ranks mostly enter within microseconds of each other. Waiting that long gets the kernel launched from the call
 * itself, which is far sooner than the keeper could wake. */
static void linger(gyre_line_t *line, const gyre_call_t *call)
{
    enum { LINGER_NS = 8000 };
    uint64_t until = gyre_clock_ns() + LINGER_NS;
    while (line->call == call && call->outcome == GYRE_UNDECIDED && line->phase != gyre_begin &&
           can_advance(line, false) && gyre_clock_ns() < until) {
        gyre_relax();
        advance_lines(line, false);
    }
}

void gyre_engine_submit(gyre_group_t *group, gyre_line_t *line, gyre_call_t *call)
{
    atomic_store_explicit(&call->outcome, GYRE_UNDECIDED, memory_order_relaxed);
    bool background = call->ask.form != GYRE_BLOCKING && !call->opens, on_device = gyre_call_on_device(call);
    gyre_engine_lock();
    if (!line && gyre_group_state(group))
        line = group->state->line;
    if (line) {
        used_device |= on_device;
        enqueue(line, call);
        advance_lines(line, true);
        if (background && on_device)
            linger(line, call);
        background = background && line->call && group->warm && !group->many_nodes;
        if (on_device || background)
            gyre_keeper_start();
    } else {
        call->status = GYRE_ERR_MEMORY;
        call->unshared = true;
        call->outcome = GYRE_FAILED;
    }
    gyre_engine_unlock();
    if (on_device || background)
        gyre_keeper_rouse(background ? GYRE_KEEPER_ADVANCE : GYRE_KEEPER_KEEP_HOUSE);
}

int gyre_engine_progress(void)
{
    if (!gyre_settings.progress_thread)
        gyre_house_attend(false);
    if (!atomic_load_explicit(&has_work, memory_order_relaxed))
        return 0;
    atomic_store_explicit(&visits, atomic_load_explicit(&visits, memory_order_relaxed) + 1, memory_order_relaxed);
    if (!try_lock())
        return 0;
    ended = 0;
    advance_lines(NULL, true);
    int count = ended;
    gyre_engine_unlock();
    return count;
}

gyre_demand_t gyre_engine_background(void)
{
    static unsigned visits_seen;
    unsigned seen = visits_seen;
    visits_seen = atomic_load_explicit(&visits, memory_order_relaxed);
    if (!atomic_load_explicit(&has_work, memory_order_relaxed))
        return GYRE_NOTHING_TO_DO;
    if (seen != visits_seen || !try_lock())
        return GYRE_ATTENDED;
    advance_lines(NULL, false);
    bool more = false;
    for (const gyre_line_t *line = TAILQ_FIRST(&busy_lines); line && !more; line = TAILQ_NEXT(line, in_busy))
        more = can_advance(line, false);
    gyre_engine_unlock();
    return more ? GYRE_ADVANCING : GYRE_NOTHING_TO_DO;
}

bool gyre_engine_was_busy(void)
{
    bool busy = used_device || !TAILQ_EMPTY(&busy_lines);
    used_device = false;
    return busy;
}

gyre_status_t gyre_engine_watch(gyre_watch_t *watch, gyre_group_t *group, const gyre_line_t *line,
                                const gyre_call_t *call)
{
    if (!gyre_watch_is_due(watch) || !try_lock())
        return GYRE_OK;
    bool nested = advancing;
    advancing = true;
    gyre_status_t status = nested ? GYRE_OK : gyre_watch_poll(watch, group, line, call);
    advancing = nested;
    gyre_engine_unlock();
    return status;
}

void gyre_engine_unwatch(gyre_watch_t *watch, gyre_group_t *group)
{
    if (!watch->listening)
        return;
    gyre_engine_lock();
    gyre_watch_stop(watch, group);
    gyre_rolls_hang_up();
    gyre_engine_unlock();
}

void gyre_engine_close_line(gyre_line_t *line)
{
    gyre_engine_lock();
    gyre_line_free(line);
    gyre_engine_unlock();
}

void gyre_group_close(gyre_group_t *group)
{
    if (!group->state)
        return;
    gyre_engine_lock();
    gyre_group_state_free(group);
    gyre_engine_unlock();
}

gyre_totals_t gyre_engine_totals(void)
{
    gyre_engine_lock();
    gyre_totals_t totals = gyre_totals;
    gyre_net_traffic_t traffic = gyre_net_traffic();
    gyre_engine_unlock();
    totals.verbs = traffic.verbs;
    totals.pml = traffic.pml;
    return totals;
}
