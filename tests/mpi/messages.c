/* Rounds of random messages, against a serial model of MPI's matching and of their datatypes.
 *
 * usage: mpirun messages [--seed N] [--first N] [--rounds N] [--native] [--ofi]
 */
#include "tests/mpi/traffic/plan.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, ATTACHED_BYTES = 16 << 20 };

/* One of this rank's calls. */
typedef struct {
    MPI_Request request;
    MPI_Status status;
    int error;
} result_t;

static plan_t plan;
static result_t results[PLAN_MESSAGES][2];
static MPI_Comm comms[COMMS], comm;

static result_t *result_of(const message_t *message, int side)
{
    return &results[message - plan.messages][side];
}

static _Noreturn void blame(const message_t *m, const char *what, long found)
{
    const end_t *from = &m->ends[SEND], *to = &m->ends[RECEIVE];
    test_fail("%s %ld in message %td of %d bytes with tag %d on communicator %d\n"
              "  from rank %d: %s memory, shape %d, %d of %d bytes, form %d, mode %d\n"
              "  to rank %d: %s memory, shape %d, %d of %d bytes, form %d, probe %d, wildcards %d %d, cancelled %d",
              what, found, m - plan.messages, m->bytes, m->tag, plan.comm, m->ranks[SEND], memory_names[from->kind],
              from->shape, from->count, from->size, m->forms[SEND], m->mode, m->ranks[RECEIVE], memory_names[to->kind],
              to->shape, to->count, to->size, m->forms[RECEIVE], m->probe, m->any_source, m->any_tag, m->cancelled);
}

static int rank_in_comm(int rank)
{
    return plan.comm == COMM_INTER ? rank / 2 : plan.comm == COMM_REVERSED ? test_size - 1 - rank : rank;
}

static int source_of(const message_t *message)
{
    return message->any_source ? MPI_ANY_SOURCE : rank_in_comm(message->ranks[SEND]);
}

static int tag_of(const message_t *message)
{
    return message->any_tag ? MPI_ANY_TAG : message->tag;
}

static void check_status(const message_t *message, const MPI_Status *status)
{
    int bytes;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    if (status->MPI_SOURCE != rank_in_comm(message->ranks[SEND]))
        blame(message, "the wrong source", status->MPI_SOURCE);
    if (status->MPI_TAG != message->tag)
        blame(message, "the wrong tag", status->MPI_TAG);
    if (bytes != message->bytes)
        blame(message, "the wrong count", bytes);
}

static void free_type(MPI_Datatype type)
{
    if (type != MPI_BYTE)
        MPI_Type_free(&type);
}

static int start_send(const message_t *message, MPI_Datatype type, MPI_Request *request)
{
    static __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static __typeof__(MPI_Isend) *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    static __typeof__(MPI_Isend) *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    const end_t *end = &message->ends[SEND];
    int peer = rank_in_comm(message->ranks[RECEIVE]);
    if (message->forms[SEND] == CALL_BLOCKING)
        return blocking[message->mode](end_address(end), end->count, type, peer, message->tag, comm);
    return (message->forms[SEND] == CALL_PERSISTENT ? persistent : nonblocking)[message->mode](
        end_address(end), end->count, type, peer, message->tag, comm, request);
}

static MPI_Message probe_for(const message_t *message)
{
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status = {0};
    int found = 0, source = source_of(message), tag = tag_of(message);
    if (message->probe == PROBE_WAITS)
        MPI_Probe(source, tag, comm, &status);
    if (message->probe == PROBE_MATCHES)
        MPI_Mprobe(source, tag, comm, &handle, &status);
    while (message->probe == PROBE_POLLS && !found)
        MPI_Iprobe(source, tag, comm, &found, &status);
    while (message->probe == PROBE_POLLS_AND_MATCHES && !found)
        MPI_Improbe(source, tag, comm, &found, &handle, &status);
    if (message->probe != PROBE_NONE)
        check_status(message, &status);
    return handle;
}

static int start_receive(const message_t *message, MPI_Datatype type, MPI_Message handle, result_t *result)
{
    void *buffer = end_address(&message->ends[RECEIVE]);
    int count = message->ends[RECEIVE].count, source = source_of(message), tag = tag_of(message);
    call_form_t form = message->forms[RECEIVE];
    if (handle != MPI_MESSAGE_NULL)
        return form == CALL_BLOCKING ? MPI_Mrecv(buffer, count, type, &handle, &result->status)
                                     : MPI_Imrecv(buffer, count, type, &handle, &result->request);
    if (form == CALL_BLOCKING)
        return MPI_Recv(buffer, count, type, source, tag, comm, &result->status);
    return (form == CALL_PERSISTENT ? MPI_Recv_init : MPI_Irecv)(buffer, count, type, source, tag, comm,
                                                                 &result->request);
}

static void make_call(const message_t *message, int side)
{
    result_t *result = result_of(message, side);
    MPI_Message handle = side == RECEIVE ? probe_for(message) : MPI_MESSAGE_NULL;
    if (result->request == MPI_REQUEST_NULL) {
        MPI_Datatype type = end_type(&message->ends[side]);
        result->error =
            side == SEND ? start_send(message, type, &result->request) : start_receive(message, type, handle, result);
        free_type(type);
    }
    if (result->error && message->forms[side] != CALL_BLOCKING)
        blame(message, "no start, with error", result->error);
    if (message->forms[side] == CALL_PERSISTENT)
        MPI_Start(&result->request);
    if (message->forms[side] == CALL_FREED)
        MPI_Request_free(&result->request);
}

static void send_and_receive(const message_t *out, const message_t *in)
{
    const end_t *from = &out->ends[SEND], *to = &in->ends[RECEIVE];
    MPI_Datatype types[] = {end_type(from), end_type(to)};
    result_t *result = result_of(in, RECEIVE);
    result->error =
        MPI_Sendrecv(end_address(from), from->count, types[SEND], rank_in_comm(out->ranks[RECEIVE]), out->tag,
                     end_address(to), to->count, types[RECEIVE], source_of(in), tag_of(in), comm, &result->status);
    free_type(types[SEND]);
    free_type(types[RECEIVE]);
}

static void take_step(const step_t *step)
{
    int side = step->messages[SEND] ? SEND : RECEIVE;
    const message_t *message = step->messages[side];
    if (side == SEND && message->mode == MODE_READY)
        MPI_Barrier(MPI_COMM_WORLD);
    if (message->ranks[side] != test_rank)
        return;
    if (side == SEND && step->messages[RECEIVE])
        send_and_receive(message, step->messages[RECEIVE]);
    else
        make_call(message, side);
}

/* A Waitall may give up at an error, so truncated receives stay out of it. */
static void wait_for_all(void)
{
    MPI_Request requests[2 * PLAN_MESSAGES];
    MPI_Status statuses[2 * PLAN_MESSAGES];
    result_t *members[2 * PLAN_MESSAGES];
    int count = 0;
    for (int i = 0; i < 2 * plan.count; i++) {
        result_t *result = &results[i / 2][i % 2];
        if (result->request != MPI_REQUEST_NULL && plan.messages[i / 2].cancelled)
            MPI_Cancel(&result->request);
    }
    for (int i = 0; i < 2 * plan.count; i++) {
        result_t *result = &results[i / 2][i % 2];
        if (result->request == MPI_REQUEST_NULL)
            continue;
        if (plan.waiting == 0 || (i % 2 == RECEIVE && message_is_truncated(&plan.messages[i / 2]))) {
            result->error = MPI_Wait(&result->request, &result->status);
        } else if (plan.waiting == 1) {
            for (int over = 0; !over && !result->error;)
                result->error = MPI_Test(&result->request, &over, &result->status);
        } else {
            members[count] = result;
            requests[count++] = result->request;
        }
    }
    CHECK(MPI_Waitall(count, requests, statuses) == MPI_SUCCESS, "MPI_Waitall has failed");
    for (int i = 0; i < count; i++)
        *members[i] = (result_t){requests[i], statuses[i], MPI_SUCCESS};
}

static void verify(const message_t *message, int side)
{
    const result_t *result = result_of(message, side);
    bool truncated = side == RECEIVE && message_is_truncated(message);
    int class, flag;
    MPI_Error_class(result->error, &class);
    bool may_pass = message->ranks[SEND] == message->ranks[RECEIVE]; /* ob1 can overlook a truncation there */
    if (class != (truncated ? MPI_ERR_TRUNCATE : MPI_SUCCESS) && (class != MPI_SUCCESS || !may_pass))
        blame(message, side == SEND ? "a send's error class" : "a receive's error class", class);
    if (side == RECEIVE && message->forms[side] == CALL_FREED) {
        while (end_compare(&message->ends[side], false) >= 0)
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    } else if (side == RECEIVE && !truncated) {
        MPI_Test_cancelled(&result->status, &flag);
        if (flag != message->cancelled)
            blame(message, "cancelled is", flag);
        if (!flag)
            check_status(message, &result->status);
    }
    long wrong = end_compare(&message->ends[side], truncated);
    if (wrong >= 0)
        blame(message, side == SEND ? "a changed input at byte" : "a wrong result at byte", wrong);
}

static void run_pass(uint64_t key, bool last)
{
    for (int i = 0; i < 2 * plan.count; i++) {
        message_t *message = &plan.messages[i / 2];
        bool is_whole = !message->cancelled && (i % 2 == SEND || !message_is_truncated(message));
        results[i / 2][i % 2].error = MPI_SUCCESS;
        if (message->ranks[i % 2] == test_rank)
            end_fill(&message->ends[i % 2], random_from(key, i / 2).state, is_whole ? message->bytes : 0, i % 2);
    }
    for (int i = 0; i < plan.step_count; i++)
        take_step(&plan.steps[i]);
    if (last && plan.comm == COMM_FREED)
        MPI_Comm_free(&comm);
    wait_for_all();
    for (int i = 0; i < 2 * plan.count; i++)
        if (plan.messages[i / 2].ranks[i % 2] == test_rank)
            verify(&plan.messages[i / 2], i % 2);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void run_round(random_t random, limits_t limits)
{
    plan_draw(&plan, random, limits);
    if (plan.comm == COMM_FREED)
        MPI_Comm_dup(comms[COMM_WORLD], &comms[COMM_FREED]);
    comm = comms[plan.comm];
    ends_give_back();
    for (int i = 0; i < 2 * plan.count; i++) {
        results[i / 2][i % 2].request = MPI_REQUEST_NULL;
        if (plan.messages[i / 2].ranks[i % 2] == test_rank)
            end_place(&plan.messages[i / 2].ends[i % 2]);
    }
    for (int pass = 1; pass <= plan.passes; pass++)
        run_pass(random_next(&random), pass == plan.passes);
    for (int i = 0; i < 2 * plan.count; i++)
        if (results[i / 2][i % 2].request != MPI_REQUEST_NULL)
            MPI_Request_free(&results[i / 2][i % 2].request);
}

static void make_comms(void)
{
    MPI_Comm half;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[COMM_WORLD]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -test_rank, &comms[COMM_REVERSED]);
    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, 0, &half);
    if (test_size > 1)
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - test_rank % 2, 0, &comms[COMM_INTER]);
    else
        MPI_Comm_dup(half, &comms[COMM_INTER]);
    MPI_Comm_free(&half);
    for (comm_kind_t kind = 0; kind < COMM_FREED; kind++)
        MPI_Comm_set_errhandler(comms[kind], MPI_ERRORS_RETURN);
}

int main(int argc, char **argv)
{
    enum { SEED, FIRST, ROUNDS, NATIVE, OFI, OPTIONS };
    static const struct option options[] = {{"seed", required_argument, NULL, SEED},
                                            {"first", required_argument, NULL, FIRST},
                                            {"rounds", required_argument, NULL, ROUNDS},
                                            {"native", no_argument, NULL, NATIVE},
                                            {"ofi", no_argument, NULL, OFI},
                                            {0}};
    long values[OPTIONS] = {[ROUNDS] = 100};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option >= OPTIONS)
            return EXIT_USAGE;
        values[option] = optarg ? strtol(optarg, NULL, 10) : 1;
    }
    test_start(MPI_THREAD_SINGLE);
    test_use_gpu();
    void *attached = test_allocate(ATTACHED_BYTES);
    MPI_Buffer_attach(attached, ATTACHED_BYTES);
    ends_open();
    make_comms();
    for (long round = values[FIRST]; round < values[FIRST] + values[ROUNDS]; round++) {
        test_doing("--seed %ld --first %ld --rounds 1", values[SEED], round);
        run_round(random_from(values[SEED], round), (limits_t){values[NATIVE], values[OFI]});
    }
    for (comm_kind_t kind = 0; kind < COMM_FREED; kind++)
        MPI_Comm_free(&comms[kind]);
    MPI_Buffer_detach((void *)&attached, &(int){0});
    free(attached);
    ends_close();
    test_finish();
    return EXIT_SUCCESS;
}
