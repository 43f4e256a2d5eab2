/* As a program for MPICH does it. */
#include "tests/mpi/stream/support.h"

MPIX_Stream stream_handle(CUstream stream)
{
    MPI_Info info;
    MPIX_Stream handle = MPIX_STREAM_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", (void *)&stream, sizeof(CUstream));
    MPIX_Stream_create(info, &handle);
    MPI_Info_free(&info);
    return handle;
}

lane_t lane_open(MPI_Comm parent)
{
    lane_t lane;
    CUDA(cuStreamCreate(&lane.stream, CU_STREAM_NON_BLOCKING));
    lane.handle = stream_handle(lane.stream);
    MPIX_Stream_comm_create(parent, lane.handle, &lane.comm);
    MPI_Comm_set_name(lane.comm, "lane");
    MPI_Comm_rank(lane.comm, &lane.rank);
    MPI_Comm_size(lane.comm, &lane.size);
    return lane;
}

void lane_close(lane_t *lane)
{
    MPI_Comm_free(&lane->comm);
    MPIX_Stream_free(&lane->handle);
    CHECK(lane->handle == MPIX_STREAM_NULL, "a freed stream is %d", lane->handle);
    CUDA(cuStreamDestroy(lane->stream));
}

void capture_begin(const lane_t *lane)
{
    CUDA(cuStreamBeginCapture(lane->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec capture_end(const lane_t *lane)
{
    CUgraph graph;
    CUgraphExec executable;
    CUDA(cuStreamEndCapture(lane->stream, &graph));
    CUDA(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CUDA(cuGraphDestroy(graph));
    return executable;
}

void sum_enqueue(const sum_t *sum)
{
    MPIX_Allreduce_enqueue(sum->input.at, sum->output.at, floats_in(&sum->input), MPI_FLOAT, MPI_SUM, sum->comm);
}

void send_and_forget(const lane_t *lane, const buffer_t *from)
{
    MPI_Request request;
    MPIX_Isend_enqueue(from->at, floats_in(from), MPI_FLOAT, lane_next(lane), 0, lane->comm, &request);
    MPI_Request_free(&request);
}

void pass_on(const lane_t *lane, const buffer_t *from, const buffer_t *to)
{
    MPI_Request request;
    MPIX_Isend_enqueue(from->at, floats_in(from), MPI_FLOAT, lane_next(lane), 0, lane->comm, &request);
    MPIX_Recv_enqueue(to->at, floats_in(to), MPI_FLOAT, MPI_ANY_SOURCE, 0, lane->comm, MPI_STATUS_IGNORE);
    MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
}

void expect_passed(const lane_t *lane, const sum_t *sum, const buffer_t *passed)
{
    sum_verify(sum);
    floats_expect(passed, lane_previous(lane) + 1, sum->salt);
}
