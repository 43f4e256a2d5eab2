/* The keeper: a thread that advances nonblocking calls while the program computes, and gives idle memory back.
 *
 * It is started by the first call on device memory, so a host-only job has none. It sleeps while there is nothing to
 * do, and never calls Open MPI.
 */
#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "coll/line.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define HOUSEKEEPING_SECONDS 0.25

enum {
    NAP_NS = 20000,           /* between polls on a core that the program needs */
    LONGEST_NAP_NS = 1000000, /* naps grow to this while a call waits for a late rank */
    LOOK_NS = 2000,           /* between polls on a spare core */
    LINGER_NS = 1000000,      /* awake after the last call, since waking a thread costs its caller 5 us */
    EAGER_NS = 20000000,
};

static sem_t *bell; /* in the segment, where neighbours can ring it too */
static pthread_t thread;
static atomic_bool started, stopping, called, polling, keeping_house;
static _Atomic unsigned rousings;

/* Ranks that are not bound each see all cores, and must share them. */
static bool has_spare_core(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        return false;
    return CPU_COUNT(&cores) >= 2 * gyre_process.node_ranks;
}

static void pass_time(bool spare_core, uint64_t since_roused)
{
    if (spare_core && since_roused < EAGER_NS) {
        for (uint64_t until = gyre_clock_ns() + LOOK_NS; gyre_clock_ns() < until;)
            sched_yield();
        return;
    }
    uint64_t nap = NAP_NS + since_roused / 64;
    nanosleep(&(struct timespec){.tv_nsec = nap < LONGEST_NAP_NS ? (long)nap : LONGEST_NAP_NS}, NULL);
}

/* Returns when there is nothing to advance, or when housekeeping is due. */
static bool poll_for_a_while(bool spare_core, uint64_t *roused_at)
{
    static unsigned rousings_seen;
    uint64_t began = gyre_clock_ns(), busy_at = began;
    while (gyre_seconds_since(began) < HOUSEKEEPING_SECONDS) {
        uint64_t now = gyre_clock_ns();
        if (rousings_seen != rousings) {
            rousings_seen = rousings;
            *roused_at = busy_at = now;
        }
        gyre_demand_t demand = gyre_engine_background();
        if (sem_trywait(bell) == 0)
            gyre_house_attend(true);
        if (demand != GYRE_NOTHING_TO_DO)
            busy_at = now;
        else if (!spare_core || now - busy_at > LINGER_NS)
            return false;
        pass_time(spare_core, now - *roused_at);
    }
    return true;
}

/* Returns false when it is time to stop. Sets *advance if someone has called. */
static bool rest(bool *advance)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    uint64_t nanoseconds = (uint64_t)until.tv_nsec + (uint64_t)(HOUSEKEEPING_SECONDS * GYRE_NS_PER_SECOND);
    until.tv_sec += (time_t)(nanoseconds / GYRE_NS_PER_SECOND);
    until.tv_nsec = (long)(nanoseconds % GYRE_NS_PER_SECOND);
    if (!*advance && !called && !stopping && (keeping_house ? sem_timedwait(bell, &until) : sem_wait(bell)) == 0) {
        while (sem_trywait(bell) == 0) {
        }
        if (!called && !stopping)
            gyre_house_attend(true);
    }
    *advance |= atomic_exchange(&called, false);
    return !stopping;
}

static void *keep(void *unused)
{
    prctl(PR_SET_NAME, "gyre");
    prctl(PR_SET_TIMERSLACK, 1000UL);
    bool spare_core = has_spare_core(), advance = false;
    uint64_t roused_at = 0, kept_at = gyre_clock_ns();
    while (rest(&advance)) {
        if (advance) {
            polling = true;
            advance = poll_for_a_while(spare_core, &roused_at);
            polling = false;
            /* A call made just now saw this thread awake, and did not ring. */
            advance = advance || gyre_engine_background() != GYRE_NOTHING_TO_DO;
        }
        if (keeping_house && gyre_seconds_since(kept_at) >= HOUSEKEEPING_SECONDS) {
            keeping_house = false;
            if (gyre_engine_keep_house())
                keeping_house = true;
            kept_at = gyre_clock_ns();
        }
    }
    return unused;
}

void gyre_keeper_start(void)
{
    static sem_t private_bell;
    if (started || !gyre_settings.progress_thread)
        return;
    gyre_segment_t *segment = gyre_segment_own();
    if (!segment)
        sem_init(&private_bell, false, 0);
    bell = segment ? &segment->head->bell : &private_bell;
    sigset_t all, before; /* signals are for the program's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    started = pthread_create(&thread, NULL, keep, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started)
        gyre_log(GYRE_LOG_PATHS, "cannot start a thread: nonblocking calls advance only inside MPI calls");
}

bool gyre_keeper_runs(void)
{
    return atomic_load_explicit(&started, memory_order_acquire);
}

void gyre_keeper_rouse(gyre_chore_t chore)
{
    if (chore == GYRE_KEEPER_ADVANCE)
        rousings++;
    if (!gyre_keeper_runs() || (keeping_house && (chore == GYRE_KEEPER_KEEP_HOUSE || polling)))
        return;
    if (chore == GYRE_KEEPER_ADVANCE)
        called = true;
    keeping_house = true;
    sem_post(bell);
}

void gyre_keeper_stop(void)
{
    if (!started)
        return;
    stopping = true;
    sem_post(bell);
    pthread_join(thread, NULL);
    started = stopping = called = keeping_house = false;
}
