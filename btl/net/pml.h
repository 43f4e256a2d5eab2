/* A transfer's bytes as one letter: the pml transport, and every other transport's last resort. */
#ifndef GYRE_BTL_NET_PML_H
#define GYRE_BTL_NET_PML_H

#include "btl/net/transport.h"

/* Starts as all zero. */
typedef struct {
    gyre_letter_t *letter;
    void *bounce; /* stands in for device memory, which the courier cannot touch */
} gyre_parcel_t;

gyre_status_t gyre_parcel_post(gyre_parcel_t *parcel, const gyre_transfer_t *transfer, int courier_tag);

/* Not to be called again after an answer other than GYRE_PENDING. */
gyre_status_t gyre_parcel_test(gyre_parcel_t *parcel, const gyre_transfer_t *transfer);

void gyre_parcel_release(gyre_parcel_t *parcel, const gyre_transfer_t *transfer);

#endif
