/* Enqueued messages between the GPUs of a node: slots that run out, every kind of receiver, and ranks that leave early.
 */
#include "tests/mpi/stream/support.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH = 20000, FILLER = 0xa5 };

static void shift(const lane_t *lane, const buffer_t *from, const buffer_t *to)
{
    MPI_Request requests[2];
    MPIX_Irecv_enqueue(to->at, (int)to->bytes, MPI_BYTE, lane_previous(lane), 0, lane->comm, &requests[0]);
    MPIX_Isend_enqueue(from->at, (int)from->bytes, MPI_BYTE, lane_next(lane), 0, lane->comm, &requests[1]);
    MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE);
    CUDA(cuStreamSynchronize(lane->stream));
}

/* After this, each rank has all its slots at the next. */
static lane_t open_with_slots(void)
{
    lane_t lane = lane_open(MPI_COMM_WORLD);
    buffer_t from = buffer_allocate(MEMORY_PLAIN, LENGTH), to = buffer_allocate(MEMORY_PLAIN, LENGTH);
    floats_write(&from, lane.rank + 1, 0);
    shift(&lane, &from, &to);
    floats_expect(&to, lane_previous(&lane) + 1, 0);
    buffer_free(&from);
    buffer_free(&to);
    scenario_meet();
    return lane;
}

static char byte_of(int rank, int round, size_t i)
{
    return (char)((size_t)(rank * 31 + round * 7) + i % 251 + i / 4099);
}

static size_t length_of(int message)
{
    return (size_t)message * 7919 % LENGTH;
}

static void enqueue_flood(const lane_t *lane, int count, const buffer_t *from, const buffer_t *to)
{
    MPI_Request *requests = test_allocate(2 * (size_t)count * sizeof(MPI_Request));
    for (int i = 0; i < count; i++)
        MPIX_Isend_enqueue(from->at + (size_t)i * LENGTH + i % 3, (int)length_of(i), MPI_BYTE, lane_next(lane), i % 2,
                           lane->comm, &requests[count + i]);
    for (int i = 0; i < count; i++)
        MPIX_Irecv_enqueue(to->at + (size_t)i * LENGTH + i % 2, LENGTH - 1, MPI_BYTE,
                           i % 5 ? lane_previous(lane) : MPI_ANY_SOURCE, i % 3 ? i % 2 : MPI_ANY_TAG, lane->comm,
                           &requests[count - 1 - i]);
    MPIX_Waitall_enqueue(2 * count, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

/* More messages than there are slots or notices, of any length and alignment, which are waited for last first. */
SCENARIO(slots_run_out, NEEDS_GPU)
{
    enum { MESSAGES = 300, ROUNDS = 4 };
    lane_t lane = open_with_slots();
    size_t bytes = (size_t)(MESSAGES + 1) * LENGTH;
    buffer_t from = buffer_allocate(MEMORY_PLAIN, bytes), to = buffer_allocate(MEMORY_POOL, bytes);
    char *host = test_allocate(bytes);
    capture_begin(&lane);
    enqueue_flood(&lane, MESSAGES, &from, &to);
    CUgraphExec graph = capture_end(&lane);
    for (int round = 0; round < ROUNDS; round++) {
        buffer_write(&to, memset(host, FILLER, bytes));
        for (size_t i = 0; i < bytes; i++)
            host[i] = byte_of(lane.rank, round, i);
        buffer_write(&from, host);
        round % 2 ? enqueue_flood(&lane, MESSAGES, &from, &to) : CUDA(cuGraphLaunch(graph, lane.stream));
        CUDA(cuStreamSynchronize(lane.stream));
        buffer_read(&to, host);
        for (size_t i = 0; i < (size_t)MESSAGES * LENGTH; i++) {
            size_t message = i / LENGTH, at = i % LENGTH - message % 2, source = message * LENGTH + message % 3 + at;
            int expected = at < length_of((int)message) ? byte_of(lane_previous(&lane), round, source) : (char)FILLER;
            CHECK(host[i] == expected, "round %d: byte %zu of message %zu is %d, not %d", round, at, message, host[i],
                  expected);
        }
    }
    free(host);
    CUDA(cuGraphExecDestroy(graph));
    lane_close(&lane);
}

/* Each send ends before its receive is posted, which a long one does only if it has found slots. So they must come back
 * after every kind of receive. */
SCENARIO(slots_come_back, NEEDS_GPU)
{
    enum { ROUNDS = 80 }; /* more than there are slots */
    lane_t lane = open_with_slots();
    buffer_t from = buffer_allocate(MEMORY_PLAIN, 100000), to[MEMORY_KINDS];
    int floats = floats_in(&from), source = lane_previous(&lane);
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        to[kind] = buffer_allocate(kind, from.bytes);
    for (int round = 0; round < ROUNDS; round++) {
        const buffer_t *into = &to[round / 3 % MEMORY_KINDS];
        MPI_Message message;
        MPI_Status status;
        int count = 0;
        floats_write(&from, lane.rank + 1, (size_t)round);
        MPIX_Send_enqueue(from.at, floats, MPI_FLOAT, lane_next(&lane), round, lane.comm);
        CUDA(cuStreamSynchronize(lane.stream));
        scenario_meet();
        if (round % 3 == 0) {
            MPIX_Recv_enqueue(into->at, floats, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, lane.comm, &status);
            CUDA(cuStreamSynchronize(lane.stream));
        } else if (round % 3 == 1) {
            MPI_Recv(into->at, floats, MPI_FLOAT, source, round, lane.comm, &status);
        } else {
            MPI_Mprobe(MPI_ANY_SOURCE, round, lane.comm, &message, &status);
            MPI_Mrecv(into->at, floats, MPI_FLOAT, &message, MPI_STATUS_IGNORE);
        }
        MPI_Get_count(&status, MPI_FLOAT, &count);
        CHECK(count == floats && status.MPI_SOURCE == source && status.MPI_TAG == round,
              "round %d: the status has %d floats, source %d and tag %d", round, count, status.MPI_SOURCE,
              status.MPI_TAG);
        floats_expect(into, source + 1, (size_t)round);
        scenario_meet();
    }
    lane_close(&lane);
}

static void send_floats(const lane_t *lane, size_t salt)
{
    buffer_t from = buffer_allocate(MEMORY_PLAIN, LENGTH);
    floats_write(&from, lane->rank + 1, salt);
    MPIX_Send_enqueue(from.at, floats_in(&from), MPI_FLOAT, lane_next(lane), 0, lane->comm);
    CUDA(cuStreamSynchronize(lane->stream));
    buffer_free(&from);
}

static void expect_error(int class, int error)
{
    MPI_Error_class(error, &error);
    CHECK(error == class, "the receive gives error %d, not %d", error, class);
}

SCENARIO(eager_truncated, NEEDS_GPU)
{
    lane_t lane = open_with_slots();
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < 4; i++) {
        buffer_t whole = buffer_allocate(i % 2 ? MEMORY_PLAIN : MEMORY_HOST, LENGTH);
        buffer_t to = buffer_part(&whole, 0, i < 2 ? 8 : 8000), rest = buffer_part(&whole, to.bytes, 8000);
        floats_write(&rest, -1, 0);
        send_floats(&lane, i);
        expect_error(MPI_ERR_TRUNCATE,
                     MPI_Recv(to.at, floats_in(&to), MPI_FLOAT, lane_previous(&lane), 0, lane.comm, MPI_STATUS_IGNORE));
        floats_expect(&to, lane_previous(&lane) + 1, i);
        floats_expect(&rest, -1, 0);
        buffer_free(&whole);
    }
    lane_close(&lane);
}

/* Rank 1 frees the communicator under a plain receive. Rank 0 frees it before its last message is received. */
SCENARIO(free_before_the_end, NEEDS_GPU)
{
    buffer_t to = buffer_allocate(MEMORY_PLAIN, LENGTH);
    for (int early = 1; early >= 0; early--) {
        lane_t lane = open_with_slots();
        MPI_Request request = MPI_REQUEST_NULL;
        if (test_rank == 1 && early == 1)
            MPI_Irecv(to.at, floats_in(&to), MPI_FLOAT, 0, 0, lane.comm, &request);
        if (test_rank == 0 && early == 0)
            send_floats(&lane, 0);
        if (test_rank == early)
            lane_close(&lane);
        scenario_meet();
        test_sleep(50);
        if (test_rank == 0 && early == 1)
            send_floats(&lane, 1);
        if (test_rank == 1 && early == 0)
            MPIX_Recv_enqueue(to.at, floats_in(&to), MPI_FLOAT, 0, 0, lane.comm, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CUDA(cuCtxSynchronize());
        if (test_rank == 1)
            floats_expect(&to, 1, (size_t)early);
        if (test_rank != early)
            lane_close(&lane);
    }
}

/* A message outlives its sender's device. With its receiver's it is lost, which the receive says. */
SCENARIO(reset_under_messages, NEEDS_GPU)
{
    lane_t lane = open_with_slots();
    buffer_t to = buffer_allocate(MEMORY_PLAIN, LENGTH), host = buffer_allocate(MEMORY_HOST, LENGTH);
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_RETURN);
    if (test_rank == 0) {
        send_floats(&lane, 0);
        send_floats(&lane, 1);
        CUDA(cuDevicePrimaryCtxReset(test_device));
    }
    scenario_meet();
    if (test_rank != 1)
        return;
    MPIX_Recv_enqueue(to.at, floats_in(&to), MPI_FLOAT, 0, 0, lane.comm, MPI_STATUS_IGNORE);
    CUDA(cuStreamSynchronize(lane.stream));
    floats_expect(&to, 1, 0);
    CUDA(cuDevicePrimaryCtxReset(test_device));
    expect_error(MPI_ERR_OTHER, MPI_Recv(host.at, floats_in(&host), MPI_FLOAT, 0, 0, lane.comm, MPI_STATUS_IGNORE));
}

/* Rank 1's cudaFree waits for the proxy, which serves a plain send. So the proxy must leave the plain receive alone. */
SCENARIO(free_beside_a_plain_receive, NEEDS_GPU)
{
    lane_t lane = open_with_slots();
    buffer_t data = buffer_allocate(MEMORY_PLAIN, LENGTH), other = buffer_allocate(MEMORY_PLAIN, LENGTH);
    buffer_t host = buffer_allocate(MEMORY_HOST, LENGTH);
    floats_write(&data, test_rank + 1, 1);
    scenario_meet();
    if (test_rank == 0) {
        test_sleep(200);
        send_floats(&lane, 0);
        MPI_Send(data.at, floats_in(&data), MPI_FLOAT, 1, 1, lane.comm);
    } else if (test_rank == 1) {
        MPI_Request request;
        MPI_Irecv(host.at, floats_in(&host), MPI_FLOAT, 0, 0, lane.comm, &request);
        MPIX_Recv_enqueue(data.at, floats_in(&data), MPI_FLOAT, 0, 1, lane.comm, MPI_STATUS_IGNORE);
        buffer_free(&other);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CUDA(cuStreamSynchronize(lane.stream));
        floats_expect(&host, 1, 0);
        floats_expect(&data, 1, 1);
    }
    lane_close(&lane);
}
