/* The engine's door: vote on a communicator's calls, and run the ones that all ranks can run natively.
 *
 * Nothing here waits for another rank. All of it is for threads inside MPI, and safe on any of them, given that MPI
 * lets one thread at a time call collectives on a communicator.
 */
#pragma once

#include "coll/agree/watchdog.h"
#include "coll/queue.h"

/* Of zeroed memory. Neither communicates. No worker may be held for closing. */
void gyre_comm_open(gyre_comm_t *comm, gyre_oob_t *oob, bool (*ranks_are_alike)(gyre_comm_t *comm));
void gyre_comm_close(gyre_comm_t *comm);

/* For each call, in call order. False if it needs no engine, and has its reason; otherwise submit it. */
bool gyre_comm_admit(gyre_comm_t *comm, gyre_call_t *call);

/* The same without a description, for a regular call on host memory that does not abstain. Returns its number if it
 * does not vote. Otherwise returns 0 and has not counted it. */
uint64_t gyre_comm_pass(gyre_comm_t *comm, gyre_collective_t collective, size_t block_bytes);

/* `queue` is NULL, or a persistent request's. The call must stay where it is until its outcome is past GYRE_RUNNING. */
void gyre_comm_submit(gyre_comm_t *comm, gyre_queue_t *queue, gyre_call_t *call);

/* In place of admitting a call that may go ahead: a stand-in declines its vote when its turn comes. False if out of
 * memory, and then the call has not been counted. */
bool gyre_comm_go_ahead(gyre_comm_t *comm, gyre_call_t *call);

/* A thread that waits in a call advances it with this, so that it does no other communicator's work. Returns what is
 * left. */
unsigned gyre_comm_progress(gyre_comm_t *comm);

/* Close a persistent request's idle queue. Never communicates. */
void gyre_comm_close_queue(gyre_queue_t *queue);

/* Watch a call that waits in the previous module. */
gyre_status_t gyre_comm_watch(gyre_comm_t *comm, gyre_watchdog_t *watchdog, const gyre_queue_t *queue,
                              const gyre_call_t *call);
