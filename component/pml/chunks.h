/* A matched message's way through host memory: chunks on a tag of its own, each copied while others travel.
 *
 * A sender that fails sends empty chunks and a receiver that fails takes them all, so neither leaves the other waiting.
 */
#pragma once

#include "component/pml/token.h"

enum { GYRE_CHUNK_BYTES = 512 << 10, GYRE_CHUNKS_IN_FLIGHT = 4 };

/* The caller fills the first part, and zeroes the rest. */
typedef struct {
    const gyre_buffer_t *buffer;
    gyre_device_t *device;
    ompi_communicator_t *comm;
    int peer, tag;
    size_t bytes;
    size_t kept;      /* of those, by a receiver */
    bool synchronous; /* a sender goes on only once the receive has begun */
    int error;        /* an MPI error class, in the end */

    size_t posted, copied; /* chunks */
    ompi_request_t *requests[GYRE_CHUNKS_IN_FLIGHT];
    gyre_host_buffer_t ring;
    gyre_copy_t copy;
    bool copying;
} gyre_chunks_t;

/* Neither waits. True at the end. */
bool gyre_chunks_send(gyre_chunks_t *chunks, gyre_copy_list_t *due);
bool gyre_chunks_receive(gyre_chunks_t *chunks, gyre_copy_list_t *due);

/* If a request of the PML's is NULL or complete: frees it, keeps its error if there is none yet, and returns true. */
bool gyre_pml_reap(ompi_request_t **request, int *error, size_t *bytes);
