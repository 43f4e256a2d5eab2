/* Persistent calls. Making the request is the ordered call: it votes, and if the call may run natively the request gets
 * a line of its own, so that requests can be started in any order. The previous module's request is made then too,
 * since a start that has to fall back is too late for that. */
#include "component/describe.h"
#include "component/progress.h"
#include "component/record.h"
#include "component/request.h"

int gyre_request_restart(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        gyre_request_t *request = (gyre_request_t *)requests[i];
        if (!request->super.super.req_persistent)
            return MPI_ERR_REQUEST;
        gyre_request_take_over(request);
        request->began = gyre_record_begin();
        request->call.obstacle = request->lasting_obstacle;
        request->call.waited_ns = 0;
        gyre_call_locate(&request->call);
        gyre_request_start(request, request->line != NULL);
    }
    return MPI_SUCCESS;
}

static gyre_status_t vote(gyre_module_t *module, const gyre_arguments_t *arguments, gyre_call_t *call)
{
    call->opens = true;
    gyre_call_locate(call);
    call->reason = gyre_describe_abstention(arguments, call);
    gyre_wait_t wait = {0};
    if (!call->reason && gyre_group_admit(&module->group, call)) {
        gyre_progress_start();
        gyre_engine_submit(&module->group, NULL, call);
        while (atomic_load_explicit(&call->outcome, memory_order_acquire) <= GYRE_RUNNING)
            gyre_progress_wait(&wait);
    }
    call->opens = false;
    while (module->deferred && gyre_previous_depth == 0)
        gyre_progress_wait(&wait);
    if (call->outcome == GYRE_FAILED)
        return call->status;
    return call->obstacle >= GYRE_FIRST_FAULT ? gyre_fault_status(call->obstacle) : GYRE_OK;
}

int gyre_call_persistent(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_info_t *info,
                         ompi_request_t **handle)
{
    gyre_call_t call;
    gyre_cards_match(&module->group);
    bool described = gyre_describe(arguments, GYRE_PERSISTENT, &call);
    gyre_reason_t lasting_obstacle = call.obstacle;
    gyre_status_t status = described ? vote(module, arguments, &call) : GYRE_ERR_MEMORY;
    bool plain = !call.opened && !gyre_call_on_device(&call) && !gyre_recording && !gyre_chain_applies(module, &call);
    if (status != GYRE_OK || plain) {
        gyre_describe_forget(&call);
        return status == GYRE_OK ? gyre_previous_persistent(module, arguments, info, handle)
                                 : gyre_error_of(module, &call, status);
    }
    gyre_request_t *request = gyre_request_new(module, arguments, &call);
    if (!request)
        return MPI_ERR_NO_MEM;
    request->lasting_obstacle = lasting_obstacle;
    request->line = call.opened;
    int result = gyre_request_make_inner(request, info);
    if (result == MPI_SUCCESS)
        *handle = &request->super.super;
    else
        gyre_request_destroy(request);
    return result;
}
