/* Wait for gyre's messages, then let Open MPI end the requests as it always does. */
#include "component/pml/wait.h"

#include "base/log.h"
#include "base/settings.h"
#include "component/common/wait.h"
#include "component/pml/engine.h"

static ompi_request_fns_t previous;
static atomic_bool taken;

static void complain(const gyre_message_t *message, double seconds, const char *consequence)
{
    const gyre_envelope_t *envelope = &message->envelope;
    gyre_signature_t sig = {.collective = envelope->sends ? GYRE_SEND : GYRE_RECV, .form = envelope->form};
    char name[GYRE_CALL_NAME_BYTES], peer[GYRE_OMPI_HOST_NAME_BYTES + 32] = "any rank", tag[32] = "any tag";
    gyre_mpi_comm_t mpi;
    gyre_mpi_comm_init(&mpi, envelope->comm);
    if (envelope->peer != MPI_ANY_SOURCE)
        snprintf(peer, sizeof peer, "rank %d on %s", envelope->peer, mpi.oob.host(&mpi.oob, envelope->peer));
    if (envelope->tag != MPI_ANY_TAG)
        snprintf(tag, sizeof tag, "tag %d", envelope->tag);
    const char *cause = envelope->sends                          ? "it has not been received by"
                        : message->match != GYRE_MESSAGE_MATCHED ? "no such message has come from"
                                                                 : "the message is matched, but waits for a GPU or for";
    gyre_warn("%s with %s on %s has waited %.0f s: %s %s%s", gyre_call_name(&sig, name), tag, gyre_mpi_name(&mpi),
              seconds, cause, peer, consequence);
}

/* The other end may still use the buffer, so a time-out cannot hand it back. */
static void wait_for_message(gyre_message_t *message)
{
    enum { ROUNDS_PER_LOOK = 1024 };
    gyre_wait_t wait = {0};
    bool warned = gyre_settings.warn_after <= 0;
    for (unsigned round = 1; !REQUEST_COMPLETE(&message->super); round++) {
        gyre_progress_wait(&wait);
        double seconds = round % ROUNDS_PER_LOOK ? 0 : gyre_seconds_since(wait.since);
        if (gyre_settings.timeout > 0 && seconds >= gyre_settings.timeout) {
            complain(message, seconds, ", so the job ends (coll_gyre_timeout)");
            ompi_mpi_abort(message->envelope.comm, MPI_ERR_OTHER);
        }
        if (!warned && (warned = seconds >= gyre_settings.warn_after))
            complain(message, seconds, "");
    }
    atomic_thread_fence(memory_order_acquire);
}

static gyre_message_t *on_device(ompi_request_t *request)
{
    gyre_message_t *message = gyre_message_of(request);
    return message && message->on_device ? message : NULL;
}

static int wait_for_one(ompi_request_t **request, ompi_status_public_t *status)
{
    if (on_device(*request))
        wait_for_message(on_device(*request));
    return previous.req_wait(request, status);
}

static int wait_for_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    for (size_t i = 0; i < count; i++)
        if (on_device(requests[i]))
            gyre_engine_hold_for(on_device(requests[i]));
    for (size_t i = 0; i < count; i++)
        if (on_device(requests[i]))
            wait_for_message(on_device(requests[i]));
    return previous.req_wait_all(count, requests, statuses);
}

void gyre_wait_take_over(void)
{
    if (atomic_load_explicit(&taken, memory_order_relaxed) || atomic_exchange(&taken, true))
        return;
    previous = ompi_request_functions;
    __atomic_store_n(&ompi_request_functions.req_wait, wait_for_one, __ATOMIC_RELEASE);
    __atomic_store_n(&ompi_request_functions.req_wait_all, wait_for_all, __ATOMIC_RELEASE);
}

void gyre_wait_give_back(void)
{
    if (ompi_request_functions.req_wait == wait_for_one)
        ompi_request_functions.req_wait = previous.req_wait;
    if (ompi_request_functions.req_wait_all == wait_for_all)
        ompi_request_functions.req_wait_all = previous.req_wait_all;
    taken = false;
}
