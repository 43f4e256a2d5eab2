/* A transfer's bytes as one OOB message: the pml transport, and every other transport's last resort. */
#pragma once

#include "btl/net/transport.h"

/* Starts as all zero. */
typedef struct {
    gyre_oob_request_t *request;
    void *bounce; /* stands in for device memory, which the OOB cannot touch */
} gyre_pml_message_t;

gyre_status_t gyre_pml_post(gyre_pml_message_t *by_pml, const gyre_transfer_t *transfer, int oob_tag);

/* Not to be called again after an answer other than GYRE_PENDING. */
gyre_status_t gyre_pml_test(gyre_pml_message_t *by_pml, const gyre_transfer_t *transfer);

void gyre_pml_release(gyre_pml_message_t *by_pml, const gyre_transfer_t *transfer);
