/* Wait for gyre's messages, then let Open MPI end the requests as it always does. */
#include "component/pml/wait.h"

#include "base/log.h"
#include "component/common/wait.h"
#include "component/pml/engine.h"
#include "p2p/launcher.h"

static ompi_request_fns_t previous;
static atomic_bool taken;

static void complain(const gyre_message_t *message, const gyre_delay_t *delay)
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
              delay->seconds, cause, peer, delay->consequence);
    gyre_delay_conclude(delay, envelope->comm);
}

static void wait_for_message(gyre_message_t *message)
{
    enum { ROUNDS_PER_LOOK = 1024 };
    gyre_wait_t wait = {0};
    gyre_delay_t delay;
    for (unsigned round = 1; !REQUEST_COMPLETE(&message->super); round++) {
        gyre_progress_wait(&wait);
        if (round % ROUNDS_PER_LOOK == 0 && gyre_wait_is_overdue(&wait, &delay))
            complain(message, &delay);
    }
    atomic_thread_fence(memory_order_acquire);
}

static gyre_message_t *on_device(ompi_request_t *request)
{
    gyre_message_t *message = gyre_message_of(request);
    return message && message->on_device ? message : NULL;
}

static void wait_for_messages(size_t count, ompi_request_t **requests)
{
    size_t first = 0;
    while (first < count && !on_device(requests[first]))
        first++;
    bool entered = first < count && gyre_launcher_enter();
    for (size_t i = first; i < count; i++)
        if (on_device(requests[i]))
            wait_for_message(on_device(requests[i]));
    if (entered)
        gyre_launcher_leave();
}

static int wait_for_one(ompi_request_t **request, ompi_status_public_t *status)
{
    wait_for_messages(1, request);
    return previous.req_wait(request, status);
}

static int wait_for_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    for (size_t i = 0; i < count; i++)
        if (on_device(requests[i]))
            gyre_engine_hold_for(on_device(requests[i]));
    wait_for_messages(count, requests);
    return previous.req_wait_all(count, requests, statuses);
}

void gyre_wait_open(void)
{
    previous = ompi_request_functions;
}

void gyre_wait_take_over(void)
{
    if (atomic_load_explicit(&taken, memory_order_relaxed) || atomic_exchange(&taken, true))
        return;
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
