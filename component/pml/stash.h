/* Probes, and the messages that they had to take out of the PML.
 *
 * A probe that finds a token's length must read the message to learn the true one. The sender's earlier messages come
 * out with it, or it would overtake them. All later receives and probes look among these first.
 */
#pragma once

#include "component/pml/token.h"

#include "ompi/message/message.h"

typedef struct gyre_stashed {
    TAILQ_ENTRY(gyre_stashed) link;
    ompi_communicator_t *comm;
    ompi_status_public_t status; /* as the PML gave it */
    ompi_message_t *handle;      /* the PML's; NULL for a message of a token's length, which is here */
    gyre_token_t token;
} gyre_stashed_t;

extern atomic_int gyre_stash_count;

/* Around looking here and posting a receive, so that no other thread's probe takes the message in between. */
bool gyre_stash_lock(void);
void gyre_stash_unlock(bool locked);

/* The first that matches, or NULL. The caller frees it with the second function. */
gyre_stashed_t *gyre_stash_take(ompi_communicator_t *comm, int source, int tag);
void gyre_stashed_free(gyre_stashed_t *stashed);

/* An iprobe, or with `handle` an improbe. */
int gyre_stash_probe(int source, int tag, ompi_communicator_t *comm, int *found, ompi_message_t **handle,
                     ompi_status_public_t *status);

/* After the PML's own matched probe. */
int gyre_stash_adopt(ompi_communicator_t *comm, ompi_message_t **handle, ompi_status_public_t *status);

static inline bool gyre_handle_is_stashed(const ompi_message_t *handle)
{
    return handle->count == SIZE_MAX;
}

/* Uses up a handle that one of those two made. */
gyre_stashed_t *gyre_stash_redeem(ompi_message_t **handle);
