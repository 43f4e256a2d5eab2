/* Enqueued calls beside the rest of a program's life: idleness, cudaFree, plain calls, and freeing things early. */
#include "tests/mpi/stream/support.h"
#include "tests/mpi/support/spinner.h"

#include <malloc.h>

/* Run with a short coll_gyre_idle_release. */
SCENARIO(replay_after_idleness, NEEDS_GPU)
{
    lane_t lane = lane_open(MPI_COMM_WORLD);
    sum_t sum = sum_create(lane.comm, MEMORY_PLAIN, 100000);
    buffer_t passed = buffer_allocate(MEMORY_PLAIN, sum.input.bytes);
    capture_begin(&lane);
    sum_enqueue(&sum);
    pass_on(&lane, &sum.input, &passed);
    CUgraphExec graph = capture_end(&lane);
    for (int round = 0; round < 2; round++) {
        sum_twice(lane.comm, MEMORY_POOL, 1000, BLOCKING);
        test_sleep(round * 600);
        sum_fill(&sum);
        CUDA(cuGraphLaunch(graph, lane.stream));
        CUDA(cuStreamSynchronize(lane.stream));
        expect_passed(&lane, &sum, &passed);
    }
    CUDA(cuGraphExecDestroy(graph));
    lane_close(&lane);
}

/* The last rank enqueues only once the others have returned from their calls, and are about to free memory. */
SCENARIO(free_while_pending, NEEDS_GPU)
{
    lane_t lane = lane_open(MPI_COMM_WORLD);
    sum_t sum = sum_create(lane.comm, MEMORY_PLAIN, 30000);
    buffer_t passed = buffer_allocate(MEMORY_PLAIN, sum.input.bytes), other = buffer_allocate(MEMORY_PLAIN, TEST_MIB);
    bool late = test_rank == test_size - 1;
    sum_fill(&sum);
    if (late) {
        scenario_meet();
        test_sleep(100);
    }
    sum_enqueue(&sum);
    pass_on(&lane, &sum.input, &passed);
    MPI_Comm_free(&lane.comm);
    MPIX_Stream_free(&lane.handle);
    if (!late) {
        CHECK(gyre_cuda.cuStreamQuery(lane.stream) == CUDA_ERROR_NOT_READY, "the calls have not waited for a rank");
        scenario_meet();
    }
    buffer_free(&other);
    CUDA(cuStreamSynchronize(lane.stream));
    sum.comm = MPI_COMM_WORLD;
    expect_passed(&lane, &sum, &passed);
}

SCENARIO(free_beside_a_kernel, NEEDS_GPU)
{
    spinner_t spinner = spinner_create();
    lane_t lane = lane_open(MPI_COMM_WORLD);
    spinner_start(&spinner);
    lane_close(&lane);
    spinner_stop(&spinner);
    scenario_meet();
    spinner_destroy(&spinner);
}

/* Their jobs go as they complete, and then the communicator can go too. */
SCENARIO(freed_sends, NEEDS_GPU)
{
    lane_t lane = lane_open(MPI_COMM_WORLD);
    sum_t sum = sum_create(lane.comm, MEMORY_PLAIN, 64);
    MPI_Fint handle = MPI_Comm_c2f(lane.comm);
    size_t before = 0;
    for (int round = 0; round < 120; round++) {
        before = round == 20 ? mallinfo2().uordblks : before;
        sum_fill(&sum);
        send_and_forget(&lane, &sum.input);
        MPIX_Recv_enqueue(sum.output.at, 64, MPI_FLOAT, MPI_ANY_SOURCE, 0, lane.comm, MPI_STATUS_IGNORE);
        CUDA(cuStreamSynchronize(lane.stream));
        floats_expect(&sum.output, lane_previous(&lane) + 1, sum.salt);
    }
    size_t after = mallinfo2().uordblks;
    CHECK(after < before + 50 * TEST_KIB, "100 sends have left %zu bytes on the heap", after - before);
    lane_close(&lane);
    lane = lane_open(MPI_COMM_WORLD);
    CHECK(MPI_Comm_c2f(lane.comm) <= handle, "the freed communicator is still there");
    lane_close(&lane);
}

/* Rank 1 fills its way to rank 0, so that Open MPI has to hold the acknowledgement back. It then stays outside MPI. */
SCENARIO(acknowledgement_held_back, NEEDS_GPU)
{
    enum { FILLERS = 600 };
    lane_t lane = lane_open(MPI_COMM_WORLD);
    MPI_Request requests[FILLERS];
    int word = test_rank;
    for (int round = 0; round < 20; round++) /* until shared memory has its fast boxes */
        scenario_meet();
    if (test_rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 2, lane.comm, MPI_STATUS_IGNORE);
        MPI_Issend(&word, 1, MPI_INT, 1, 0, lane.comm, requests);
        test_await_mark("received");
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        test_leave_mark("acknowledged");
        for (int i = 0; i < FILLERS; i++)
            MPI_Recv(NULL, 0, MPI_INT, 1, 1, lane.comm, MPI_STATUS_IGNORE);
    } else if (test_rank == 1) {
        MPI_Send(NULL, 0, MPI_INT, 0, 2, lane.comm);
        MPI_Probe(0, 0, lane.comm, MPI_STATUS_IGNORE);
        for (int i = 0; i < FILLERS; i++)
            MPI_Isend(NULL, 0, MPI_INT, 0, 1, lane.comm, &requests[i]);
        MPIX_Recv_enqueue(&word, 1, MPI_INT, 0, 0, lane.comm, MPI_STATUS_IGNORE);
        CUDA(cuStreamSynchronize(lane.stream));
        CHECK(word == 0, "the message has not arrived");
        test_leave_mark("received");
        test_await_mark("acknowledged");
        MPI_Waitall(FILLERS, requests, MPI_STATUSES_IGNORE);
    }
    lane_close(&lane);
}

/* Rank 0 has no CUDA stream, and answers with plain calls on device memory. The others use the default stream. */
SCENARIO(with_plain_messages, NEEDS_GPU)
{
    MPI_Comm comm;
    MPIX_Stream handle = test_rank ? stream_handle(NULL) : MPIX_STREAM_NULL;
    MPIX_Stream_comm_create(MPI_COMM_WORLD, handle, &comm);
    buffer_t out = buffer_allocate(MEMORY_PLAIN, 400000), back = buffer_allocate(MEMORY_PLAIN, out.bytes);
    floats_write(&out, test_rank + 1, 0);
    for (int rank = 1; test_rank == 0 && rank < test_size; rank++) {
        MPI_Recv(back.at, floats_in(&back), MPI_FLOAT, rank, 5, comm, MPI_STATUS_IGNORE);
        MPI_Send(back.at, floats_in(&back), MPI_FLOAT, rank, 6, comm);
    }
    if (test_rank > 0) {
        MPI_Status status;
        MPIX_Send_enqueue(out.at, floats_in(&out), MPI_FLOAT, 0, 5, comm);
        MPIX_Recv_enqueue(back.at, floats_in(&back), MPI_FLOAT, 0, 6, comm, MPI_STATUS_IGNORE);
        MPIX_Recv_enqueue(back.at, floats_in(&back), MPI_FLOAT, MPI_PROC_NULL, 6, comm, &status);
        CUDA(cuCtxSynchronize());
        floats_expect(&back, test_rank + 1, 0);
        CHECK(status.MPI_SOURCE == MPI_PROC_NULL, "a receive from nobody has source %d", status.MPI_SOURCE);
    }
    MPI_Comm_free(&comm);
}

/* Past the point where the kernels wipe their slots, with both protocols in turn. */
SCENARIO(many_steps, NEEDS_GPU)
{
    enum { CALLS = 100 };
    lane_t lane = lane_open(MPI_COMM_WORLD);
    sum_t small = sum_create(lane.comm, MEMORY_PLAIN, 5), large = sum_create(lane.comm, MEMORY_PLAIN, 70001);
    capture_begin(&lane);
    for (int i = 0; i < CALLS; i++)
        sum_enqueue(i == CALLS / 2 ? &large : &small);
    CUgraphExec graph = capture_end(&lane);
    for (size_t run = 0; run < scenario_size(11, 300); run++) {
        sum_fill(&small);
        sum_fill(&large);
        CUDA(cuGraphLaunch(graph, lane.stream));
        CUDA(cuStreamSynchronize(lane.stream));
        sum_verify(&small);
        sum_verify(&large);
    }
    CUDA(cuGraphExecDestroy(graph));
    lane_close(&lane);
}

/* Each graph's messages take staging memory, and give it back when it is gone. */
SCENARIO(many_graphs, NEEDS_GPU)
{
    lane_t lane = lane_open(MPI_COMM_WORLD);
    buffer_t from = buffer_allocate(MEMORY_PLAIN, 256), to = buffer_allocate(MEMORY_PLAIN, 256);
    size_t before = 0;
    for (int round = 0; round < 220; round++) {
        before = round == 20 ? mallinfo2().uordblks : before;
        capture_begin(&lane);
        pass_on(&lane, &from, &to);
        CUDA(cuGraphExecDestroy(capture_end(&lane)));
    }
    size_t after = mallinfo2().uordblks;
    CHECK(after < before + 100 * TEST_KIB, "200 graphs have left %zu bytes on the heap", after - before);
    lane_close(&lane);
}

/* As CUDA's samples end, with the communicator still there. The proxy still has a long send, and a receive. */
SCENARIO(reset_at_the_end, NEEDS_GPU)
{
    lane_t lane = lane_open(MPI_COMM_WORLD);
    sum_t sum = sum_create(lane.comm, MEMORY_PLAIN, 1000);
    buffer_t passed = buffer_allocate(MEMORY_PLAIN, sum.input.bytes);
    sum_fill(&sum);
    sum_enqueue(&sum);
    pass_on(&lane, &sum.input, &passed);
    CUDA(cuStreamSynchronize(lane.stream));
    expect_passed(&lane, &sum, &passed);

    buffer_t last = buffer_allocate(MEMORY_PLAIN, 2 * TEST_MIB), arrived = buffer_allocate(MEMORY_HOST, last.bytes);
    static MPI_Request unmatched;
    floats_write(&last, test_rank + 1, 0);
    send_and_forget(&lane, &last);
    MPIX_Irecv_enqueue(passed.at, 1, MPI_FLOAT, MPI_ANY_SOURCE, 1, lane.comm, &unmatched);
    CUDA(cuStreamSynchronize(lane.stream));
    CUDA(cuDevicePrimaryCtxReset(test_device));
    scenario_meet();
    MPI_Recv(arrived.at, floats_in(&arrived), MPI_FLOAT, lane_previous(&lane), 0, lane.comm, MPI_STATUS_IGNORE);
    floats_expect(&arrived, lane_previous(&lane) + 1, 0);
    test_sleep(100);
}
