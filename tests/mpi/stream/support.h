/* Stream communicators and graphs, for the tests of enqueued calls. */
#pragma once

#include "component/api/include/gyre.h"
#include "tests/mpi/scenario/scenario.h"

typedef struct {
    CUstream stream;
    MPIX_Stream handle;
    MPI_Comm comm;
    int rank, size;
} lane_t;

MPIX_Stream stream_handle(CUstream stream);
lane_t lane_open(MPI_Comm parent);
void lane_close(lane_t *lane);

static inline int lane_next(const lane_t *lane)
{
    return (lane->rank + 1) % lane->size;
}

static inline int lane_previous(const lane_t *lane)
{
    return (lane->rank + lane->size - 1) % lane->size;
}

void capture_begin(const lane_t *lane);
CUgraphExec capture_end(const lane_t *lane);

void sum_enqueue(const sum_t *sum);

/* Enqueues a send of its floats to the next rank, with tag 0, and frees the request. */
void send_and_forget(const lane_t *lane, const buffer_t *from);

/* Enqueues a send to the next rank, and the receive from the previous one. */
void pass_on(const lane_t *lane, const buffer_t *from, const buffer_t *to);

/* The sum is right, and its input has been passed on. */
void expect_passed(const lane_t *lane, const sum_t *sum, const buffer_t *passed);
