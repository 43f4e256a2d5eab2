/* The courier: Open MPI's own point-to-point transport on one communicator, lent to the layers below the component.
 *
 * It carries host memory only, never blocks, and may be called only on a thread that is inside an MPI call. Messages
 * between two ranks with one tag match in order. Nothing here drives Open MPI's progress: whoever waits does that.
 */
#ifndef GYRE_BTL_COURIER_H
#define GYRE_BTL_COURIER_H

#include "base/status.h"

#include <stddef.h>
#include <stdint.h>

enum { GYRE_COURIER_TAGS = 1 << 15, GYRE_COURIER_ANY = -1 };

/* A message that reaches a communicator after its end would disturb the next one with the same id. So messages that
 * nobody may ever receive take this tag, under which all of a process's couriers share one mailbox that lasts. It is
 * only for receives from GYRE_COURIER_ANY, and does not reach the processes of another mpirun or MPI_Comm_spawn. */
enum { GYRE_COURIER_MAILBOX = -1 };

typedef struct gyre_letter gyre_letter_t; /* a message in flight */
typedef struct gyre_courier gyre_courier_t;

struct gyre_courier {
    int rank;
    int size;
    uint64_t id; /* the same on all ranks, and unique among this process's living couriers */
    gyre_status_t (*send)(gyre_courier_t *courier, int peer, int tag, const void *data, size_t bytes,
                          gyre_letter_t **letter);
    /* `peer` may be GYRE_COURIER_ANY, and the message may be shorter than `bytes`. */
    gyre_status_t (*receive)(gyre_courier_t *courier, int peer, int tag, void *data, size_t bytes,
                             gyre_letter_t **letter);
    /* Unless the answer is GYRE_PENDING, the letter is gone and *letter is NULL. A NULL letter is complete. */
    gyre_status_t (*test)(gyre_letter_t **letter);
    /* Give a letter up. Its memory may still be read or written if it had already matched. */
    void (*cancel)(gyre_letter_t **letter);
    /* The same number for one process on every communicator. */
    uint64_t (*process)(gyre_courier_t *courier, int peer);
    const char *(*host)(gyre_courier_t *courier, int peer);
};

#endif
