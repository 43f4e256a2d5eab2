/* Receive orders, carry them out through host memory, and reply. */
#include "component/osc/server.h"

#include "base/log.h"

enum { ORDERS_PER_POLL = 64 };

typedef struct gyre_sent_reply {
    STAILQ_ENTRY(gyre_sent_reply) link;
    gyre_host_buffer_t host;
    ompi_request_t *send;
} sent_reply_t;

/* Leaves the result in `given`; all predefined operations commute. */
static int combine(const gyre_rma_order_t *order, ompi_op_t *op, char *old, char *given)
{
    ompi_datatype_t *element = (ompi_datatype_t *)ompi_datatype_basicDatatypes[order->element];
    size_t count = order->given_bytes / element->super.size, room = count * (size_t)gyre_extent_of(element);
    if (room == order->given_bytes) {
        ompi_op_reduce(op, old, given, count, element);
        return MPI_SUCCESS;
    }
    char *arrays = malloc(2 * room);
    if (!arrays)
        return MPI_ERR_NO_MEM;
    gyre_elements_convert(element, count, arrays, old, false);
    gyre_elements_convert(element, count, arrays + room, given, false);
    ompi_op_reduce(op, arrays, arrays + room, count, element);
    gyre_elements_convert(element, count, arrays + room, given, true);
    free(arrays);
    return MPI_SUCCESS;
}

static int access_memory(const gyre_rma_order_t *order, ompi_datatype_t *type, gyre_host_buffer_t body,
                         gyre_host_buffer_t *reply)
{
    gyre_rma_side_t memory;
    ompi_op_t *op = PMPI_Op_f2c(order->op);
    size_t old_bytes = gyre_max(order->fetched_bytes, op == MPI_REPLACE ? 0 : order->given_bytes);
    int error = gyre_rma_side_describe(&memory, order->kind, GYRE_OUTPUT,
                                       &(gyre_rma_operand_t){(void *)(uintptr_t)order->address, order->count, type});
    if (error || !gyre_host_buffer_take(reply, old_bytes ? memory.device : NULL, sizeof(gyre_rma_reply_t) + old_bytes))
        return error ? error : MPI_ERR_NO_MEM;
    if ((error = gyre_rma_side_copy(&memory, old_bytes, *reply, sizeof(gyre_rma_reply_t), false)) ||
        !order->given_bytes)
        return error;
    char *old = reply->memory + sizeof(gyre_rma_reply_t), *given = body.memory + order->description_bytes;
    if (order->kind == GYRE_COMPARE_AND_SWAP && memcmp(old, given + order->given_bytes, order->given_bytes) != 0)
        return MPI_SUCCESS;
    if (op != MPI_REPLACE)
        error = combine(order, op, old, given);
    return error ? error : gyre_rma_side_copy(&memory, order->given_bytes, body, order->description_bytes, true);
}

static int carry_out(gyre_win_t *window, gyre_host_buffer_t body, gyre_host_buffer_t *reply)
{
    const gyre_rma_order_t *order = &window->inbox.order;
    if (!order->description_bytes)
        return access_memory(order, MPI_BYTE, body, reply);
    ompi_datatype_t *type = ompi_datatype_create_from_packed_description(
        &(void *){body.memory}, ompi_comm_peer_lookup(window->comm, window->source));
    if (!type)
        return MPI_ERR_TYPE;
    int error = access_memory(order, type, body, reply);
    OMPI_DATATYPE_RELEASE(type);
    return error;
}

static void *or_abort(gyre_win_t *window, void *memory)
{
    if (!memory)
        gyre_warn("out of host memory for another rank's one-sided call, so the job cannot go on");
    gyre_win_require(window, !memory);
    return memory;
}

static void serve(gyre_win_t *window, gyre_host_buffer_t body)
{
    const gyre_rma_order_t *order = &window->inbox.order;
    sent_reply_t *sent = or_abort(window, calloc(1, sizeof *sent));
    gyre_rma_reply_t reply = {0};
    if (order->kind == GYRE_SEND)
        reply.counter =
            atomic_fetch_add(&window->ranks[window->rank].target.board->counter[order->address], order->count);
    else
        reply.error = carry_out(window, body, &sent->host);
    if (!sent->host.memory)
        sent->host.memory = or_abort(window, malloc(sizeof reply));
    memcpy(sent->host.memory, &reply, sizeof reply);
    gyre_win_send(window, sent->host.memory, sizeof reply + (reply.error ? 0 : order->fetched_bytes), window->source,
                  GYRE_TAG_REPLY, &sent->send);
    STAILQ_INSERT_TAIL(&window->replies, sent, link);
}

static void handle_arrival(gyre_win_t *window)
{
    gyre_host_buffer_t *body = &window->long_body;
    size_t bytes = window->inbox.order.body_bytes;
    if (bytes > GYRE_SHORT_BODY && !body->memory) {
        gyre_host_buffer_take(body, window->ranks[window->rank].target.device, bytes);
        gyre_win_receive(window, or_abort(window, body->memory), bytes, window->source, GYRE_TAG_BODY,
                         &window->receive);
        return;
    }
    serve(window, body->memory ? *body : (gyre_host_buffer_t){.memory = window->inbox.body, .bytes = bytes});
    gyre_host_buffer_give_back(body);
    gyre_win_receive(window, &window->inbox, sizeof window->inbox, MPI_ANY_SOURCE, GYRE_TAG_ORDER, &window->receive);
}

int gyre_server_advance(gyre_win_t *window)
{
    int count = 0;
    for (; count < ORDERS_PER_POLL && gyre_win_test(window, &window->receive, &window->source); count++)
        handle_arrival(window);
    for (sent_reply_t *sent; (sent = STAILQ_FIRST(&window->replies)) && gyre_win_test(window, &sent->send, NULL);) {
        STAILQ_REMOVE_HEAD(&window->replies, link);
        gyre_host_buffer_give_back(&sent->host);
        free(sent);
    }
    return count;
}
