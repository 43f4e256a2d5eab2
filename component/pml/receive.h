/* Receives: into device memory, and into any memory if a token may come. */
#pragma once

#include "component/pml/message.h"
#include "component/pml/stash.h"

/* Starts an inactive message, for what `handle` has matched if that is given. Returns an error of Open MPI's or MPI's.
 */
int gyre_receive_start(gyre_message_t *message, ompi_message_t **handle);

/* Goes on with an inactive message on host memory that the PML has received by itself, with a token's length. */
void gyre_receive_resume(gyre_message_t *message, const ompi_status_public_t *status);
