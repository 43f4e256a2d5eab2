/* Carry a job out on its packed buffers, with Open MPI's nonblocking calls and no call to CUDA. For the proxy. */
#pragma once

#include "component/stream/job.h"

/* These end the job of MPI if the call fails, since it has long returned. The second is true at the end. */
void gyre_host_start(gyre_job_t *job);
bool gyre_host_advance(gyre_job_t *job);

/* Is gyre's own layer at work on its message, as when it came from a plain send of device memory? */
bool gyre_host_needs_layer(const gyre_job_t *job);

/* Those that the proxy serves, under its lock. */
extern LIST_HEAD(gyre_host_comms, gyre_stream_comm) gyre_host_comms;

/* Under MPS, lets the kernels of all of them go, and ends the job of MPI. */
void gyre_host_abort(gyre_stream_comm_t *comm, int error);

/* Names a mismatch, and does the same. With equal signatures, it is the counts that differ. */
void gyre_host_dispute(gyre_stream_comm_t *comm, const gyre_signature_t *own, const gyre_signature_t *other, int rank);

/* For any thread: a blocking collective on host memory that gyre does not see. */
void gyre_host_run(gyre_module_t *module, gyre_arguments_t *arguments);
