/* A stream communicator: a duplicate of the program's, bound to a CUDA stream. docs/streams.md describes its calls. */
#pragma once

#include "component/coll/module.h"

#include "coll/stream/pool.h"
#include "p2p/enqueued.h"

typedef struct gyre_job gyre_job_t;

/* Registered host memory: the proxy may still be reading it when the program resets the device. */
typedef struct {
    _Alignas(128) _Atomic uint64_t bell;   /* the stream writes a job's address here, and the proxy 0 again */
    _Alignas(128) _Atomic uint64_t passed; /* the serial of the last job that the stream is done with */
    _Alignas(128) gyre_notes_t notes;
    _Alignas(128) gyre_notices_t notices; /* the messages that kernels post come here, and ring no bell */
} gyre_mailbox_t;

typedef struct gyre_stream_comm {
    gyre_module_t *module; /* of the program's duplicate, which also carries the messages */
    gyre_module_t *hidden; /* of a second one, for the proxy's collectives */
    int handle;            /* the MPIX_Stream, or -1 once the program has freed the communicator */
    gyre_device_t *device; /* NULL on a rank without a CUDA stream */
    CUstream stream;
    gyre_mailbox_t *mailbox;
    gyre_mailbox_t *mapped; /* the same, as the device sees it */
    gyre_room_t room;       /* if it is empty, no kernel may wait */
    bool fuses;
    gyre_fused_team_t team;
    gyre_eager_t eager;

    pthread_mutex_t lock; /* of the program's threads, for these */
    bool broken;          /* a call was enqueued only in part */
    gyre_pool_t pool;
    gyre_poster_t poster;
    uint64_t serial;
    TAILQ_HEAD(gyre_jobs, gyre_job) open, ended, lingering; /* the last: captured, or abandoned */
    atomic_int jobs;                                        /* that the stream may yet give to the proxy */

    /* The proxy's. */
    LIST_ENTRY(gyre_stream_comm) link;
    struct gyre_jobs running;
    gyre_watchdog_t watchdog;
    uint64_t watched; /* tells one wait from the next; 0 for none */
    uint64_t started; /* collectives */
    bool has_served;  /* any job */
} gyre_stream_comm_t;

/* Collective. `stream` is NULL on a rank that enqueues nothing. Returns an MPI error class. */
int gyre_stream_comm_create(ompi_communicator_t *parent, int handle, CUcontext context, CUstream stream,
                            ompi_communicator_t **made);

/* NULL unless it has a CUDA stream. */
gyre_stream_comm_t *gyre_stream_comm_of(ompi_communicator_t *comm);

/* By a communicator that the program has not freed. */
bool gyre_stream_is_in_use(int handle);

/* When the component opens, which is before Open MPI chooses its PML; and when it closes. */
void gyre_stream_comms_open(void);
void gyre_stream_comms_close(void);
