/* Make, advance and complete requests. */
#include "component/coll/request.h"

#include "component/coll/args/describe.h"
#include "component/coll/errors.h"
#include "component/coll/progress.h"
#include "component/insight/record.h"

#include <pthread.h>

/* libnbc looks at all its requests in each progress call, so it gets only a window of a communicator's nonblocking
 * calls. The oldest is always among them, and needs none of the later ones. But a program may count on a later one to
 * end before another rank has started the oldest, as a tiny broadcast does in Open MPI, so a full window still admits
 * a call now and then. */
enum { WINDOW = 64, FULL_WINDOW_NS = 1000000 };

enum { REQUESTS_PER_POLL = 2 * WINDOW }; /* they take turns, so that a poll costs the same however many there are */

TAILQ_HEAD(request_list, gyre_request);

/* Guards `arrivals`. Nothing is called under it. */
static pthread_mutex_t arrivals_lock = PTHREAD_MUTEX_INITIALIZER;
static struct request_list arrivals = TAILQ_HEAD_INITIALIZER(arrivals);

/* Guards `polled`, the communicators' backlogs and the requests in both. It is only ever tried, because the previous
 * module may run Open MPI's progress under it, in which MPI_Comm_idup starts further calls. */
static pthread_mutex_t advancing = PTHREAD_MUTEX_INITIALIZER;
static struct request_list polled = TAILQ_HEAD_INITIALIZER(polled);
static gyre_request_t *next_turn; /* among them; NULL at the end of a pass */

static atomic_int active_count;
static atomic_bool registered;

static bool is_ordered(const gyre_request_t *request)
{
    return request->call.sig.form == GYRE_NONBLOCKING;
}

static void begin_polling(gyre_request_t *request)
{
    request->state = GYRE_REQUEST_DECIDING;
    TAILQ_INSERT_TAIL(&polled, request, link);
}

static void take_arrivals(void)
{
    pthread_mutex_lock(&arrivals_lock);
    for (gyre_request_t *request; (request = TAILQ_FIRST(&arrivals));) {
        TAILQ_REMOVE(&arrivals, request, link);
        request->state = GYRE_REQUEST_QUEUED;
        if (is_ordered(request))
            STAILQ_INSERT_TAIL(&request->module->backlog, request, in_backlog);
        if (!is_ordered(request) || request == STAILQ_FIRST(&request->module->backlog))
            begin_polling(request);
    }
    pthread_mutex_unlock(&arrivals_lock);
}

static void leave_backlog(gyre_request_t *request)
{
    gyre_module_t *module = request->module;
    if (!is_ordered(request))
        return;
    STAILQ_REMOVE_HEAD(&module->backlog, in_backlog);
    if (!STAILQ_EMPTY(&module->backlog))
        begin_polling(STAILQ_FIRST(&module->backlog));
    module->deferred--;
}

/* Persistent requests start in any order, so none of them can be made to wait for another. */
static bool enter_window(const gyre_request_t *request)
{
    gyre_module_t *module = request->module;
    if (!is_ordered(request))
        return true;
    if (module->in_window + 1 >= WINDOW) {
        uint64_t now = gyre_clock_ns();
        if (module->in_window >= WINDOW && now - module->window_filled_at < FULL_WINDOW_NS)
            return false;
        module->window_filled_at = now;
    }
    module->in_window++;
    return true;
}

/* The state that follows, or the same one if the request has to wait. */
static gyre_request_state_t step(gyre_request_t *request)
{
    gyre_call_t *call = &request->call;
    gyre_outcome_t outcome = atomic_load_explicit(&call->outcome, memory_order_acquire);
    switch (request->state) {
    case GYRE_REQUEST_DECIDING:
        if (outcome == GYRE_UNDECIDED)
            break;
        if (outcome == GYRE_HANDED_BACK)
            return GYRE_REQUEST_HANDED_BACK;
        leave_backlog(request);
        return GYRE_REQUEST_NATIVE;
    case GYRE_REQUEST_NATIVE:
        if (outcome == GYRE_RUNNING)
            break;
        request->result = outcome == GYRE_DONE ? MPI_SUCCESS : gyre_error_from_engine(request->module, call);
        request->path = GYRE_PATH_NATIVE;
        return GYRE_REQUEST_OVER;
    case GYRE_REQUEST_HANDED_BACK:
        if (gyre_call_poll_order(call) == GYRE_PENDING)
            break;
        if (gyre_neighbours_apply(request->module, call->sig.collective)) {
            gyre_neighbours_start(&request->neighbours);
            leave_backlog(request);
            return GYRE_REQUEST_EXCHANGING;
        }
        if (!enter_window(request))
            break;
        request->result = gyre_fallback_start(&request->fallback);
        request->path = request->fallback.staged ? GYRE_PATH_STAGED : GYRE_PATH_PASSED;
        leave_backlog(request);
        return GYRE_REQUEST_ON_HOST;
    case GYRE_REQUEST_ON_HOST:
        if (request->result == MPI_SUCCESS && !gyre_fallback_test(&request->fallback, &request->result))
            break;
        request->module->in_window -= is_ordered(request);
        return GYRE_REQUEST_OVER;
    case GYRE_REQUEST_EXCHANGING:
        if (!gyre_neighbours_test(&request->neighbours))
            break;
        request->result = request->neighbours.result;
        request->path = request->neighbours.path;
        return GYRE_REQUEST_OVER;
    case GYRE_REQUEST_NEW:
    case GYRE_REQUEST_QUEUED:
    case GYRE_REQUEST_OVER:
        break;
    }
    return request->state;
}

/* Takes a polled request as far as it can go, which may be into `over`. */
static void advance(gyre_request_t *request, struct request_list *over)
{
    for (gyre_request_state_t state; (state = step(request)) != request->state;)
        request->state = state;
    if (request == next_turn)
        next_turn = TAILQ_NEXT(request, link);
    if (request->state == GYRE_REQUEST_OVER) {
        TAILQ_REMOVE(&polled, request, link);
        TAILQ_INSERT_TAIL(over, request, link);
    }
}

/* Only a communicator's oldest, since the later ones wait for the same ranks. */
static void watch(gyre_request_t *request, uint64_t pass)
{
    gyre_module_t *module = request->module;
    if (module->watched_in_pass == pass || !gyre_progress_can_watch(module, &request->call))
        return;
    module->watched_in_pass = pass;
    gyre_progress_look(&request->watch, module, request->queue, &request->call);
}

static void complete(gyre_request_t *request)
{
    gyre_watchdog_stop(&request->watch);
    if (request->result == MPI_SUCCESS)
        gyre_record_end(&request->module->mpi, &request->call, request->path, request->began);
    if (gyre_profiled)
        gyre_record_leave(&request->call, request->range);
    gyre_ompi_set_result(&request->super.super, request->result);
    if (request->kept.arguments.receive.types && request->super.super.req_complete_cb)
        gyre_ompi_lend_types(&request->super, request->kept.arguments.send.types,
                             request->kept.arguments.receive.types);
    active_count--;
    atomic_store_explicit(&request->settled, true, memory_order_release);
    ompi_request_complete(&request->super.super, true);
}

/* With no lock held: Open MPI's callbacks may free a request, or start another. */
static int complete_all(struct request_list *over)
{
    int count = 0;
    for (gyre_request_t *request = TAILQ_FIRST(over), *next; request; request = next, count++) {
        next = TAILQ_NEXT(request, link);
        complete(request);
    }
    return count;
}

/* Not under a worker, where Open MPI may run its progress too: completing a request takes the probe's. */
static bool try_to_advance(void)
{
    return !gyre_worker_is_held() && pthread_mutex_trylock(&advancing) == 0;
}

static int progress(void)
{
    static uint64_t passes;
    if (atomic_load_explicit(&active_count, memory_order_relaxed) == 0 || !try_to_advance())
        return 0;
    struct request_list over = TAILQ_HEAD_INITIALIZER(over);
    take_arrivals();
    if (!next_turn) {
        next_turn = TAILQ_FIRST(&polled);
        passes++;
    }
    for (int left = REQUESTS_PER_POLL; next_turn && left > 0; left--) {
        gyre_request_t *request = next_turn;
        advance(request, &over);
        if (request->state == GYRE_REQUEST_ON_HOST)
            watch(request, passes);
    }
    pthread_mutex_unlock(&advancing);
    return complete_all(&over);
}

/* Other ranks may be waiting for a new call's first messages. This looks at no request but it and those ahead of it. */
static void set_off(gyre_request_t *request)
{
    if (!try_to_advance())
        return;
    struct request_list over = TAILQ_HEAD_INITIALIZER(over);
    take_arrivals();
    if (is_ordered(request)) {
        for (gyre_request_t *first, *last = NULL; (first = STAILQ_FIRST(&request->module->backlog)) && first != last;)
            advance(last = first, &over);
    } else if (request->state != GYRE_REQUEST_OVER) {
        advance(request, &over);
    }
    pthread_mutex_unlock(&advancing);
    complete_all(&over);
}

void gyre_request_start(gyre_request_t *request, bool admitted)
{
    if (gyre_profiled)
        request->range = gyre_record_enter(&request->module->mpi, &request->call);
    request->super.super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.super.req_complete = REQUEST_PENDING;
    request->super.super.req_status.MPI_ERROR = MPI_SUCCESS;
    request->state = GYRE_REQUEST_NEW;
    request->watch = (gyre_watchdog_t){0};
    if (is_ordered(request))
        request->module->deferred++;
    if (admitted)
        gyre_comm_submit(&request->module->engine, request->queue, &request->call);
    else
        request->call.outcome = GYRE_HANDED_BACK;
    bool handed_back = request->call.outcome == GYRE_HANDED_BACK;
    active_count++;
    pthread_mutex_lock(&arrivals_lock);
    TAILQ_INSERT_TAIL(&arrivals, request, link);
    pthread_mutex_unlock(&arrivals_lock);
    if (handed_back)
        set_off(request);
}

/* Any thread may have completed the request. Open MPI hands it over with fences, which ThreadSanitizer cannot see, so
 * whoever frees or restarts it also acquires what that thread released. */
static gyre_request_t *take_over(ompi_request_t *handle)
{
    gyre_request_t *request = (gyre_request_t *)handle;
    (void)atomic_load_explicit(&request->settled, memory_order_acquire);
    return request;
}

static int restart_requests(size_t count, ompi_request_t **handles)
{
    for (size_t i = 0; i < count; i++) {
        if (!handles[i]->req_persistent)
            return MPI_ERR_REQUEST;
        gyre_request_t *request = take_over(handles[i]);
        request->began = gyre_record_begin();
        request->call.obstacle = request->lasting_obstacle;
        request->call.waited_ns = request->call.number = 0;
        gyre_call_locate(&request->call);
        gyre_request_start(request, request->queue != NULL);
    }
    return MPI_SUCCESS;
}

static int free_request(ompi_request_t **handle)
{
    gyre_request_t *request = take_over(*handle);
    if (!REQUEST_COMPLETE(*handle))
        return MPI_ERR_REQUEST;
    if (request->queue)
        gyre_comm_close_queue(request->queue);
    gyre_fallback_close(&request->fallback);
    gyre_describe_forget(&request->call);
    gyre_keep_release(&request->kept);
    OMPI_REQUEST_FINI(&request->super.super);
    OBJ_RELEASE(request);
    *handle = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

static int cancel_request(ompi_request_t *request, int complete)
{
    (void)request;
    (void)complete;
    return MPI_ERR_REQUEST;
}

static void construct(gyre_request_t *request)
{
    memset(&request->module, 0, sizeof *request - offsetof(gyre_request_t, module));
    ompi_request_t *base = &request->super.super;
    base->req_type = OMPI_REQUEST_COLL;
    base->req_status = ompi_status_empty;
    base->req_start = restart_requests;
    base->req_free = free_request;
    base->req_cancel = cancel_request;
}

static OBJ_CLASS_INSTANCE(gyre_request_t, ompi_coll_base_nbc_request_t, construct, NULL);

gyre_request_t *gyre_request_new(gyre_module_t *module, const gyre_arguments_t *arguments, gyre_call_t *call)
{
    gyre_request_t *request = OBJ_NEW(gyre_request_t);
    if (!request || !gyre_keep(&request->kept, arguments)) {
        if (request)
            OBJ_RELEASE(request);
        gyre_error_unshared(module, call, GYRE_ERR_MEMORY);
        gyre_describe_forget(call);
        return NULL;
    }
    OMPI_REQUEST_INIT(&request->super.super, call->sig.form == GYRE_PERSISTENT);
    request->super.super.req_mpi_object.comm = module->mpi.comm;
    request->module = module;
    request->call = *call;
    request->fallback =
        (gyre_fallback_t){.module = module, .arguments = &request->kept.arguments, .call = &request->call};
    request->neighbours =
        (gyre_neighbours_t){.module = module, .arguments = &request->kept.arguments, .call = &request->call};
    gyre_progress_start(); /* first, so that a call completes in the round in which the engine ends it */
    if (!atomic_load_explicit(&registered, memory_order_relaxed) && !atomic_exchange(&registered, true))
        opal_progress_register(progress);
    return request;
}

void gyre_requests_stop(void)
{
    if (atomic_exchange(&registered, false))
        opal_progress_unregister(progress);
}
