/* A short program that takes each way of a message once, for cases that make some of gyre's CUDA calls fail. */
#include "tests/mpi/fault/fault.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    int floats, times;
    memory_t from, to;
    enum { PLAIN, STRIDED, IRREGULAR, BEHIND_A_COPY } twist;
} stop_t;

static const stop_t stops[] = {
    {"short", 4, 1, MEMORY_PLAIN, MEMORY_PLAIN, PLAIN},
    {"through scratch, then mapped", LARGE, 3, MEMORY_PLAIN, MEMORY_PLAIN, PLAIN},
    {"strided", SMALL, 1, MEMORY_POOL, MEMORY_PLAIN, STRIDED},
    {"irregular", SMALL, 1, MEMORY_PLAIN, MEMORY_PLAIN, IRREGULAR},
    {"behind a copy", SMALL, 1, MEMORY_PLAIN, MEMORY_PLAIN, BEHIND_A_COPY},
    {"in chunks to the host", 140000, 1, MEMORY_PLAIN, MEMORY_HOST, PLAIN},
    {"from the host", SMALL, 1, MEMORY_HOST, MEMORY_PLAIN, STRIDED},
};

/* Each covers all floats, in another order than memory has them. */
static MPI_Datatype type_of(const stop_t *stop)
{
    MPI_Datatype type;
    if (stop->twist == STRIDED)
        MPI_Type_vector(2, stop->floats / 2, -stop->floats / 2, MPI_FLOAT, &type);
    else if (stop->twist == IRREGULAR)
        MPI_Type_indexed(3, (int[]){stop->floats - 10, 3, 7}, (int[]){10, 0, 3}, MPI_FLOAT, &type);
    else
        MPI_Type_contiguous(stop->floats, MPI_FLOAT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void dawdle(void *unused)
{
    (void)unused;
    test_sleep(30);
}

static bool has_failed(int error, const stop_t *stop)
{
    if (error != MPI_SUCCESS)
        fprintf(stderr, "rank %d got an error at: %s\n", test_rank, stop->name);
    return error != MPI_SUCCESS;
}

/* A call that does not start has not happened, so one on host memory takes its place: an empty one, for a send. */
static void exchange(MPI_Comm comm, const stop_t *stop, const buffer_t *from, const buffer_t *to, size_t salt)
{
    MPI_Datatype type = type_of(stop);
    MPI_Request send, receive;
    MPI_Status status;
    size_t offset = stop->twist == STRIDED ? from->bytes / 2 : 0;
    int peer = 1 - test_rank, count = 0;
    void *spare = test_allocate(to->bytes);
    bool lost = has_failed(MPI_Irecv(to->at + offset, 1, type, peer, 0, comm, &receive), stop);
    if (lost)
        MPI_Irecv(spare, stop->floats, MPI_FLOAT, peer, 0, comm, &receive);
    floats_write(from, 1 + test_rank, salt);
    if (stop->twist == BEHIND_A_COPY) {
        buffer_t source = buffer_part(from, 0, from->bytes);
        source.at += from->bytes;
        floats_write(&source, 1 + test_rank, ++salt);
        CUDA(cuLaunchHostFunc(NULL, dawdle, NULL));
        CUDA(cuMemcpy(buffer_address(from), buffer_address(&source), from->bytes));
    }
    if (has_failed(MPI_Isend(from->at + offset, 1, type, peer, 0, comm, &send), stop))
        MPI_Isend(NULL, 0, MPI_FLOAT, peer, 0, comm, &send);
    /* Few polls, since each would be a run of the sweep. */
    for (int polls = 0, over = 0; stop->twist == BEHIND_A_COPY && polls < 8; polls++) {
        MPI_Request_get_status(send, &over, MPI_STATUS_IGNORE);
        test_sleep(5);
    }
    lost |= has_failed(MPI_Wait(&receive, &status), stop);
    has_failed(MPI_Wait(&send, MPI_STATUS_IGNORE), stop);
    if (!lost && MPI_Get_count(&status, MPI_FLOAT, &count) == MPI_SUCCESS && count)
        floats_expect(to, 1 + peer, salt);
    MPI_Type_free(&type);
    free(spare);
}

SCENARIO(message_tour, NEEDS_GPU)
{
    MPI_Comm comm = fault_comm(COLD, "tour");
    for (const stop_t *stop = stops; stop < stops + TEST_LENGTH(stops); stop++) {
        size_t bytes = stop->floats * sizeof(float);
        buffer_t twice = buffer_allocate(stop->from, 2 * bytes), to = buffer_allocate(stop->to, bytes);
        buffer_t from = buffer_part(&twice, 0, bytes);
        test_doing("%s", stop->name);
        for (int i = 0; i < stop->times; i++)
            exchange(comm, stop, &from, &to, 10 * (stop - stops) + i);
        buffer_free(&twice);
        buffer_free(&to);
    }
    MPI_Comm_free(&comm);
}
