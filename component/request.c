/* Make, advance and complete requests. */
#include "component/request.h"

#include "component/describe.h"
#include "component/progress.h"
#include "component/record.h"

#include <pthread.h>

/* Recursive, because the previous module may run Open MPI's progress, in which MPI_Comm_idup makes its calls. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static gyre_request_t *active, **active_end = &active; /* in the order of their start */
static atomic_int active_count;
static bool walking;

static int free_request(ompi_request_t **handle)
{
    gyre_request_take_over((gyre_request_t *)*handle);
    if (!REQUEST_COMPLETE(*handle))
        return MPI_ERR_REQUEST;
    gyre_request_destroy((gyre_request_t *)*handle);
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
    base->req_start = gyre_request_restart;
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
    OMPI_REQUEST_INIT(&request->super.super, call->ask.form == GYRE_PERSISTENT);
    request->super.super.req_mpi_object.comm = module->comm;
    request->module = module;
    request->call = *call;
    gyre_progress_start();
    return request;
}

void gyre_request_destroy(gyre_request_t *request)
{
    if (request->inner)
        ompi_request_free(&request->inner);
    if (request->line)
        gyre_engine_close_line(request->line);
    gyre_chain_free(request->chain);
    gyre_stage_close(&request->stage);
    gyre_describe_forget(&request->call);
    gyre_keep_release(&request->kept);
    OMPI_REQUEST_FINI(&request->super.super);
    OBJ_RELEASE(request);
}

int gyre_request_make_inner(gyre_request_t *request, ompi_info_t *info)
{
    gyre_module_t *module = request->module;
    const gyre_call_t *call = &request->call;
    const gyre_arguments_t *arguments = &request->kept.arguments;
    bool persistent = call->ask.form == GYRE_PERSISTENT;
    request->staged = !gyre_stage_is_needless(module, call);
    if (request->staged) {
        gyre_status_t status = gyre_stage_open(&request->stage, arguments, call, persistent);
        if (status == GYRE_OK && !persistent)
            status = gyre_stage_in(&request->stage, call);
        if (status != GYRE_OK)
            return gyre_error_unshared(module, call, status);
        arguments = &request->stage.arguments;
    }
    if (gyre_chain_applies(module, call)) {
        request->chain = gyre_chain_new(module, arguments, persistent);
        return request->chain ? MPI_SUCCESS : gyre_error_unshared(module, call, GYRE_ERR_MEMORY);
    }
    gyre_arguments_t copy;
    arguments = gyre_previous_hide_unused(arguments, call, &copy);
    return persistent ? gyre_previous_persistent(module, arguments, info, &request->inner)
                      : gyre_previous_nonblocking(module, arguments, &request->inner);
}

static void start_on_host(gyre_request_t *request)
{
    const gyre_call_t *call = &request->call;
    gyre_status_t status = call->obstacle >= GYRE_FIRST_FAULT ? gyre_fault_status(call->obstacle) : GYRE_OK;
    if (status == GYRE_OK && call->ask.form == GYRE_PERSISTENT && request->staged)
        status = gyre_stage_in(&request->stage, call);
    if (status != GYRE_OK)
        request->result = gyre_error_unshared(request->module, call, status);
    else if (call->ask.form == GYRE_NONBLOCKING)
        request->result = gyre_request_make_inner(request, NULL);
    else if (request->inner && request->inner->req_start) /* one with nothing to do has none */
        request->result = request->inner->req_start(1, &request->inner);
    request->on_host = request->result == MPI_SUCCESS;
}

static bool is_over_on_host(gyre_request_t *request)
{
    if (request->chain) {
        gyre_status_t status = gyre_chain_advance(request->chain);
        if (status > GYRE_PENDING)
            request->result = gyre_error_unshared(request->module, &request->call, status);
        return status != GYRE_PENDING;
    }
    if (!REQUEST_COMPLETE(request->inner))
        return false;
    atomic_thread_fence(memory_order_acquire);
    request->result = request->inner->req_status.MPI_ERROR;
    if (request->inner->req_persistent)
        request->inner->req_state = OMPI_REQUEST_INACTIVE;
    else
        ompi_request_free(&request->inner);
    return true;
}

static void leave_line(gyre_request_t *request)
{
    if (request->in_line)
        request->module->deferred--;
    request->in_line = false;
}

/* Only a communicator's oldest, since the later ones wait for the same ranks. */
static void watch(gyre_request_t *request, uint64_t pass)
{
    gyre_module_t *module = request->module;
    if (module->watched_in_pass == pass || !gyre_progress_can_watch(module, &request->call))
        return;
    module->watched_in_pass = pass;
    gyre_progress_look(&request->watch, module, request->line, &request->call);
}

/* Returns whether it is over. */
static bool advance(gyre_request_t *request, uint64_t pass)
{
    if (request->on_host) {
        if (is_over_on_host(request))
            return true;
        watch(request, pass);
        return false;
    }
    gyre_outcome_t outcome = atomic_load_explicit(&request->call.outcome, memory_order_acquire);
    bool held = request->in_line && request->module->held_in_pass == pass;
    if (outcome == GYRE_UNDECIDED ||
        (outcome == GYRE_HANDED_BACK && (held || gyre_call_poll_order(&request->call) == GYRE_PENDING))) {
        if (request->in_line)
            request->module->held_in_pass = pass;
        return false;
    }
    if (outcome == GYRE_HANDED_BACK)
        start_on_host(request);
    leave_line(request);
    if (outcome == GYRE_FAILED)
        request->result = gyre_error_from_engine(request->module, &request->call);
    return request->on_host ? is_over_on_host(request) : outcome != GYRE_RUNNING;
}

static void complete(gyre_request_t *request)
{
    gyre_call_t *call = &request->call;
    gyre_engine_unwatch(&request->watch, &request->module->group);
    bool copies_out = request->on_host && request->staged && request->result == MPI_SUCCESS;
    gyre_status_t status = copies_out ? gyre_stage_out(&request->stage, call) : GYRE_OK;
    if (call->ask.form == GYRE_NONBLOCKING)
        gyre_stage_close(&request->stage);
    gyre_path_t path = !request->on_host ? GYRE_PATH_NATIVE : request->staged ? GYRE_PATH_STAGED : GYRE_PATH_PASSED;
    if (status != GYRE_OK)
        request->result = gyre_error_of(request->module, call, status);
    if (request->result == MPI_SUCCESS)
        gyre_record_end(request->module, call, path, request->began);
    if (gyre_profiled)
        gyre_record_leave(call, request->range);
    gyre_engine_tidy(false);
    gyre_ompi_set_result(&request->super.super, request->result);
    if (request->kept.arguments.receive.types && request->super.super.req_complete_cb)
        gyre_ompi_lend_types(&request->super, request->kept.arguments.send.types,
                             request->kept.arguments.receive.types);
    atomic_store_explicit(&request->settled, true, memory_order_release);
    ompi_request_complete(&request->super.super, true);
}

/* Unlinks the requests that are over, and returns them as a list. */
static gyre_request_t *walk(void)
{
    static uint64_t passes;
    gyre_request_t *over = NULL, **over_end = &over;
    passes++;
    for (gyre_request_t **link = &active, *request; (request = *link);) {
        if (!advance(request, passes)) {
            link = &request->next;
            continue;
        }
        *link = request->next;
        if (!*link)
            active_end = link;
        active_count--;
        request->next = NULL;
        *over_end = request;
        over_end = &request->next;
    }
    return over;
}

int gyre_requests_progress(void)
{
    if (atomic_load_explicit(&active_count, memory_order_relaxed) == 0 || pthread_mutex_trylock(&lock) != 0)
        return 0;
    gyre_request_t *over = NULL;
    if (!walking) {
        walking = true;
        over = walk();
        walking = false;
    }
    pthread_mutex_unlock(&lock);
    int count = 0;
    for (gyre_request_t *next; over; over = next, count++) {
        next = over->next;
        complete(over);
    }
    return count;
}

void gyre_request_start(gyre_request_t *request, bool admitted)
{
    if (gyre_profiled)
        request->range = gyre_record_enter(request->module, &request->call);
    request->super.super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.super.req_complete = REQUEST_PENDING;
    request->super.super.req_status.MPI_ERROR = MPI_SUCCESS;
    request->on_host = false;
    request->watch = (gyre_watch_t){0};
    request->result = MPI_SUCCESS;
    request->next = NULL;
    request->in_line = request->call.ask.form == GYRE_NONBLOCKING;
    if (request->in_line)
        request->module->deferred++;
    if (admitted)
        gyre_engine_submit(&request->module->group, request->line, &request->call);
    else
        request->call.outcome = GYRE_HANDED_BACK;
    bool handed_back = request->call.outcome == GYRE_HANDED_BACK;
    pthread_mutex_lock(&lock);
    *active_end = request;
    active_end = &request->next;
    active_count++;
    pthread_mutex_unlock(&lock);
    if (handed_back)
        gyre_requests_progress();
}
