/* A graph rings with no word to the host, so the proxy polls: without a pause while there is work, and then less and
 * less often. */
#include "component/stream/proxy.h"

#include "base/lock.h"
#include "base/log.h"
#include "component/pml/engine.h"
#include "component/stream/host.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

/* In nanoseconds. Between bursts it sleeps, and does not yield: on a core that it shares with a thread that spins in
 * cudaStreamSynchronize, only a sleeper gets back in before the time slice ends. */
enum {
    BURST = 50000,
    SHORTEST_NAP = 2000,
    LONGEST_NAP = 1000000,
    SLEEP = 50000000,          /* with no job anywhere, between two looks at the kernels and at Open MPI */
    EAGER_WHEN_IDLE = 2000000, /* after the last job */
    EAGER_WHEN_BUSY = 200000000,
    NAP_SHARE = 16, /* of the time for which nothing has happened */
};

typedef struct {
    bool stirred, busy, expects, needs_layer, has_served;
} survey_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;
static sem_t bell;
static atomic_bool started, stopping, rung;
static atomic_int knocking;

/* A kernel may be writing it. */
static uint64_t read_note(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static uint64_t *next_notice(const gyre_stream_comm_t *comm)
{
    gyre_notices_t *notices = &comm->mailbox->notices;
    return &notices->job[notices->taken % GYRE_NOTICES];
}

static gyre_job_t *take_job(const gyre_stream_comm_t *comm)
{
    gyre_mailbox_t *mailbox = comm->mailbox;
    uint64_t *notice = next_notice(comm), job = read_note(notice);
    if (job) {
        __atomic_store_n(notice, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&mailbox->notices.taken, mailbox->notices.taken + 1, __ATOMIC_RELEASE);
    } else if ((job = mailbox->bell)) {
        mailbox->bell = 0;
    }
    return (gyre_job_t *)(uintptr_t)job;
}

static void run_jobs(gyre_stream_comm_t *comm, survey_t *survey)
{
    gyre_job_t *job = NULL, *next = NULL;
    while ((job = take_job(comm))) {
        comm->jobs -= !job->replays;
        gyre_host_start(job);
        TAILQ_INSERT_TAIL(&comm->running, job, turn);
        comm->started += !gyre_job_is_message(job);
        survey->stirred = comm->has_served = true;
    }
    for (job = TAILQ_FIRST(&comm->running); job; job = next) {
        next = TAILQ_NEXT(job, turn);
        if (gyre_host_advance(job)) {
            TAILQ_REMOVE(&comm->running, job, turn);
            job->has_run = true;
            *gyre_job_done(job) = 1;
            survey->stirred = true;
        } else {
            survey->busy = true;
            survey->needs_layer |= gyre_host_needs_layer(job);
        }
    }
    survey->expects |= comm->jobs > 0;
    survey->has_served |= comm->has_served;
}

static void watch_message(gyre_job_t *job)
{
    char name[GYRE_CALL_NAME_BYTES], peer[32] = "any rank";
    gyre_delay_t delay;
    if (!gyre_wait_is_overdue(&job->wait, &delay))
        return;
    if (job->peer >= 0)
        snprintf(peer, sizeof peer, "rank %d", job->peer);
    gyre_warn("a message of %s on %s has waited %.0f s for %s, with tag %d%s", gyre_call_name(&job->call.sig, name),
              gyre_mpi_name(&job->comm->module->mpi), delay.seconds, peer, job->tag, delay.consequence);
    if (delay.ends_job)
        gyre_host_abort(job->comm, MPI_ERR_OTHER);
}

static gyre_signature_t read_signature(const uint64_t *words)
{
    gyre_signature_t sig;
    memcpy(&sig, (uint64_t[]){read_note(words), read_note(words + 1)}, sizeof sig);
    return sig;
}

/* Returns the step at which a kernel waits, or 0. */
static uint64_t read_notes(gyre_stream_comm_t *comm, gyre_signature_t *sig)
{
    enum { SIGNATURES_ARRIVE_US = 50000 };
    const gyre_notes_t *notes = &comm->mailbox->notes;
    uint64_t step = 0;
    for (int rank = 0; rank < GYRE_ENQUEUED_RANKS; rank++) {
        uint64_t awaited = read_note(&notes->awaited[rank]);
        step = awaited ? awaited : step;
        if (!read_note(&notes->differs[rank]))
            continue;
        usleep(SIGNATURES_ARRIVE_US);
        gyre_signature_t own = read_signature(notes->signature), other = read_signature(notes->theirs[rank]);
        gyre_host_dispute(comm, &own, other.form == GYRE_ENQUEUED ? &other : &own, rank);
    }
    *sig = read_signature(notes->signature);
    return step;
}

/* The watchdog asks who else waits on the communicator. Returns whether this rank does. */
static bool watch(gyre_stream_comm_t *comm)
{
    gyre_call_t call = {.buffer[GYRE_INPUT].memory.kind = GYRE_MEMORY_PLAIN, .culprit = -1};
    uint64_t wait = read_notes(comm, &call.sig);
    gyre_job_t *job = NULL;
    TAILQ_FOREACH (job, &comm->running, turn) {
        if (gyre_job_is_message(job)) {
            watch_message(job);
        } else {
            wait = comm->started << 32;
            call.sig = job->call.sig;
        }
    }
    if (wait != comm->watched) {
        gyre_watchdog_stop(&comm->watchdog);
        comm->watchdog = (gyre_watchdog_t){0};
    }
    if ((comm->watched = wait) && gyre_comm_watch(&comm->module->engine, &comm->watchdog, NULL, &call) != GYRE_OK) {
        gyre_call_complain(&call, gyre_mpi_name(&comm->module->mpi), "it timed out (coll_gyre_timeout)");
        gyre_host_abort(comm, MPI_ERR_OTHER);
    }
    return wait;
}

/* While a thread holds a worker, gyre's own callbacks stand aside: they would launch kernels for the program's other
 * calls. */
static void poll_open_mpi(bool with_gyre)
{
    static gyre_worker_t aside = {.lock = PTHREAD_MUTEX_INITIALIZER};
    if (!with_gyre)
        gyre_worker_lock(&aside);
    opal_progress();
    if (!with_gyre)
        gyre_worker_unlock(&aside);
}

static survey_t run_burst(uint64_t until)
{
    GYRE_LOCK(&lock);
    gyre_stream_comm_t *comm = NULL;
    survey_t survey = {0};
    bool waits = false;
    LIST_FOREACH (comm, &gyre_host_comms, link)
        waits |= watch(comm);
    do {
        survey = (survey_t){.stirred = survey.stirred, .expects = waits};
        LIST_FOREACH (comm, &gyre_host_comms, link)
            run_jobs(comm, &survey);
        if (survey.busy || waits)
            poll_open_mpi(survey.needs_layer);
    } while (gyre_clock_ns() < until && !knocking);
    /* A request can complete while Open MPI still holds back a fragment of it, such as its acknowledgement. */
    if (survey.has_served)
        poll_open_mpi(false);
    return survey;
}

static void rest(uint64_t ns)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    ns += (uint64_t)until.tv_nsec;
    until = (struct timespec){until.tv_sec + (time_t)(ns / GYRE_NS_PER_SECOND), (long)(ns % GYRE_NS_PER_SECOND)};
    sem_timedwait(&bell, &until);
}

static void *serve(void *unused)
{
    gyre_engine_is_proxy = true;
    prctl(PR_SET_TIMERSLACK, SHORTEST_NAP);
    uint64_t stirred_at = 0;
    for (bool eager = false; !stopping;) {
        survey_t survey = run_burst(eager ? gyre_clock_ns() + BURST : 0);
        uint64_t now = gyre_clock_ns();
        stirred_at = atomic_exchange(&rung, false) || survey.stirred ? now : stirred_at;
        eager = now - stirred_at < (survey.busy ? EAGER_WHEN_BUSY : EAGER_WHEN_IDLE);
        if (eager)
            nanosleep(&(struct timespec){0, SHORTEST_NAP}, NULL);
        else
            rest(gyre_min((now - stirred_at) / NAP_SHARE, survey.busy || survey.expects ? LONGEST_NAP : SLEEP));
    }
    return unused;
}

void gyre_proxy_wake(void)
{
    int posts = 0;
    rung = true;
    if (sem_getvalue(&bell, &posts) == 0 && posts == 0)
        sem_post(&bell);
}

static void knock(void)
{
    knocking++;
    pthread_mutex_lock(&lock);
    knocking--;
}

/* The program's signals are for the program's threads. */
static bool start(void)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sem_init(&bell, 0, 0);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    started = pthread_create(&thread, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_setname_np(thread, "gyre-proxy");
    return started;
}

bool gyre_proxy_add(gyre_stream_comm_t *comm)
{
    knock();
    bool serves = started || start();
    if (serves)
        LIST_INSERT_HEAD(&gyre_host_comms, comm, link);
    pthread_mutex_unlock(&lock);
    return serves;
}

/* Returns whether the proxy is done with the communicator. A receive that is matched still has to end. */
static bool wind_up(gyre_stream_comm_t *comm)
{
    gyre_job_t *job = NULL;
    TAILQ_FOREACH (job, &comm->running, turn) {
        if (job->call.sig.collective == GYRE_RECV && !job->cancelled && !REQUEST_COMPLETE(job->requests[0]))
            ompi_request_cancel(job->requests[0]);
        job->cancelled = true;
    }
    return TAILQ_EMPTY(&comm->running) && !comm->mailbox->bell && !read_note(next_notice(comm));
}

void gyre_proxy_remove(gyre_stream_comm_t *comm)
{
    if (!comm->link.le_prev)
        return;
    for (knock(); !wind_up(comm); knock()) {
        pthread_mutex_unlock(&lock);
        gyre_proxy_wake();
        usleep(LONGEST_NAP / 1000);
    }
    gyre_watchdog_stop(&comm->watchdog);
    LIST_REMOVE(comm, link);
    pthread_mutex_unlock(&lock);
}

void gyre_proxy_stop(void)
{
    if (!started)
        return;
    stopping = true;
    sem_post(&bell);
    pthread_join(thread, NULL);
    LIST_INIT(&gyre_host_comms);
    started = stopping = false;
}
