/* Enqueued messages. These are for the program's threads, and return MPI error classes. */
#pragma once

#include "component/stream/job.h"

typedef struct {
    void *buffer;
    int count;
    ompi_datatype_t *type;
    int peer, tag;
    bool sends;
} gyre_posting_t;

int gyre_enqueue_message(gyre_stream_comm_t *comm, const gyre_posting_t *posting, gyre_job_t **job);

/* For up to GYRE_WAITS messages of one communicator. Any of the statuses may be NULL. */
int gyre_enqueue_waits(int count, gyre_job_t *const *jobs, MPI_Status *const *statuses);

/* In place of the wait. Only a send that was not captured can do without one. */
int gyre_enqueue_no_wait(gyre_job_t *job);
