/* Launch the kernels of enqueued messages in one of the program's streams, whose context is current. */
#pragma once

#include "kernels/stream.h"
#include "p2p/eager.h"

/* One message, as kernels see it. */
typedef struct {
    gyre_block_t block; /* listed; with no bytes, they leave its data alone */
    uint64_t table;     /* of its runs */
    uint64_t packed;    /* pinned memory, for the way through the host */
    uint64_t ticket;
} gyre_enqueued_message_t;

/* A communicator's last launch that has posted messages. Zeroed but for the first two, there is none. */
typedef struct {
    const gyre_notices_t *notices; /* host memory, as kernels see it */
    const uint64_t *give_up;
    gyre_captured_t captured;
    gyre_long_posts_t launch;
} gyre_poster_t;

/* Packs the block for `receiver`, and then puts `job` among the notices. It `publishes` if the proxy needs anything
 * that the stream writes. In a capture, messages that follow each other share a kernel. */
gyre_status_t gyre_enqueued_post(gyre_eager_t *eager, gyre_poster_t *poster, CUstream stream,
                                 const gyre_enqueued_message_t *message, int receiver, bool publishes, const void *job);

/* Waits for `waits.count` tickets, and unpacks what has arrived into the blocks. The caller has also filled in the
 * words of host memory and the serial. */
gyre_status_t gyre_enqueued_wait(gyre_eager_t *eager, CUstream stream, const gyre_enqueued_message_t *messages,
                                 gyre_waits_t *waits);
