/* A window of gyre's own, and the messages between its ranks.
 *
 * What an origin cannot do by itself, it sends to the target as an order, on the window's private communicator. The
 * target serves one order at a time, from Open MPI's progress, and replies to each. So accumulates are atomic and in
 * order, and the replies match in order too.
 */
#pragma once

#include "component/osc/access.h"

#include "rma/target.h"

/* Below MPI_ANY_TAG, so that they pass gyre's layer above the PML, and above the tags of Open MPI's collectives. */
enum { GYRE_TAG_ORDER = -2, GYRE_TAG_BODY = -3, GYRE_TAG_REPLY = -4 };

/* An order's body is the description of the target's datatype, the origin's data, and what to compare. Unless that is
 * short it travels apart. */
enum { GYRE_SHORT_BODY = 2048, GYRE_ORDER_ALIGNMENT = 16 };

typedef struct {
    _Alignas(GYRE_ORDER_ALIGNMENT) gyre_collective_t kind; /* GYRE_SEND adds `count` to the counter `address` */
    int op, element;                                       /* an index for Fortran, and a predefined type's id */
    uint64_t address, count;                               /* of bytes, if there is no description */
    size_t description_bytes, given_bytes, fetched_bytes, body_bytes;
} gyre_rma_order_t;

/* The fetched bytes follow. */
typedef struct {
    _Alignas(GYRE_ORDER_ALIGNMENT) int error;
    uint64_t counter; /* before the addition */
} gyre_rma_reply_t;

/* A board has a lock's two counters, and then for each rank one of each signal. */
enum { GYRE_COUNTER_TICKETS, GYRE_COUNTER_RELEASES, GYRE_COUNTER_SIGNALS };
typedef enum { GYRE_SIGNAL_FENCE, GYRE_SIGNAL_POST, GYRE_SIGNAL_COMPLETE, GYRE_SIGNALS } gyre_signal_t;

typedef struct {
    gyre_target_t target;
    uint64_t consumed[GYRE_SIGNALS]; /* of its signals to this rank */
    _Atomic enum { GYRE_UNLOCKED, GYRE_LOCK_PUT_OFF, GYRE_LOCK_AWAITED, GYRE_LOCKED } lock;
    uint64_t release; /* what unlocking adds; 0 under MPI_MODE_NOCHECK */
} gyre_win_rank_t;

typedef struct {
    int *ranks; /* NULL outside the epoch */
    int count;
} gyre_epoch_t;

typedef struct gyre_win {
    ompi_osc_base_module_t super;
    ompi_win_t *win;
    ompi_communicator_t *comm;
    int rank, size;
    LIST_ENTRY(gyre_win) link;
    gyre_epoch_t access, exposure;

    pthread_mutex_t
        lock; /* for what follows, and for mapping. Progress only tries it, since the PML is called under it */

    /* As an origin */
    TAILQ_HEAD(, gyre_operation) operations;
    uint64_t issued;
    size_t outstanding, outstanding_bytes;
    gyre_copy_list_t due;
    bool launches; /* somebody waits for those */
    int error;     /* for the next synchronisation to return */

    /* As a target */
    struct {
        gyre_rma_order_t order;
        char body[GYRE_SHORT_BODY];
    } inbox;
    gyre_host_buffer_t long_body;
    ompi_request_t *receive; /* of the one or the other */
    int source;
    STAILQ_HEAD(, gyre_sent_reply) replies;

    gyre_win_rank_t ranks[];
} gyre_win_t;

static inline gyre_win_t *gyre_win_of(ompi_win_t *win)
{
    return (gyre_win_t *)win->w_osc_module;
}

/* Without this message, some rank would wait for ever. */
static inline void gyre_win_require(gyre_win_t *window, int error)
{
    if (error)
        ompi_mpi_abort(window->comm, MPI_ERR_INTERN);
}

static inline void gyre_win_send(gyre_win_t *window, const void *data, size_t bytes, int rank, int tag,
                                 ompi_request_t **request)
{
    gyre_win_require(window, MCA_PML_CALL(isend(data, bytes, MPI_BYTE, rank, tag, MCA_PML_BASE_SEND_STANDARD,
                                                window->comm, request)));
}

static inline void gyre_win_receive(gyre_win_t *window, void *data, size_t bytes, int rank, int tag,
                                    ompi_request_t **request)
{
    gyre_win_require(window, MCA_PML_CALL(irecv(data, bytes, MPI_BYTE, rank, tag, window->comm, request)));
}

/* Frees a request that is complete, and leaves NULL, which stays complete. `source` may be NULL. */
static inline bool gyre_win_test(gyre_win_t *window, ompi_request_t **request, int *source)
{
    if (*request && REQUEST_COMPLETE(*request)) {
        atomic_thread_fence(memory_order_acquire);
        gyre_win_require(window, (*request)->req_status.MPI_ERROR);
        if (source)
            *source = (*request)->req_status.MPI_SOURCE;
        ompi_request_free(request);
        *request = NULL;
    }
    return !*request;
}
