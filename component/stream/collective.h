/* Enqueued collectives. For the program's threads. */
#pragma once

#include "component/stream/job.h"

/* Returns an MPI error class. */
int gyre_enqueue_collective(gyre_stream_comm_t *comm, const gyre_arguments_t *arguments);
