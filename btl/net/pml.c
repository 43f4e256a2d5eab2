/* The pml transport: the courier carries the bytes and matches the tags. */
#include "btl/net/pml.h"

#include "btl/net/letters.h"

#include <stdlib.h>

gyre_status_t gyre_parcel_post(gyre_parcel_t *parcel, const gyre_transfer_t *transfer, int courier_tag)
{
    gyre_courier_t *courier = transfer->courier;
    const gyre_region_t *region = transfer->region;
    void *data = transfer->data;
    if (region->device) {
        data = parcel->bounce = malloc(transfer->bytes);
        if (!data)
            return GYRE_ERR_MEMORY;
    }
    if (!transfer->sending)
        return courier->receive(courier, transfer->peer, courier_tag, data, transfer->bytes, &parcel->letter);
    if (region->device) {
        gyre_status_t status = region->copy(region, data, transfer->data, transfer->bytes);
        if (status != GYRE_OK)
            return status;
    }
    return courier->send(courier, transfer->peer, courier_tag, data, transfer->bytes, &parcel->letter);
}

gyre_status_t gyre_parcel_test(gyre_parcel_t *parcel, const gyre_transfer_t *transfer)
{
    gyre_status_t status = transfer->courier->test(&parcel->letter);
    if (status != GYRE_OK)
        return status;
    if (transfer->sending)
        gyre_net_sent.pml += transfer->bytes;
    else if (parcel->bounce)
        return transfer->region->copy(transfer->region, transfer->data, parcel->bounce, transfer->bytes);
    return GYRE_OK;
}

void gyre_parcel_release(gyre_parcel_t *parcel, const gyre_transfer_t *transfer)
{
    gyre_letter_free(parcel->bounce, gyre_letter_drop(transfer->courier, &parcel->letter));
}

static gyre_status_t start(void *connection, gyre_transfer_t *transfer)
{
    (void)connection;
    transfer->state = calloc(1, sizeof(gyre_parcel_t));
    if (!transfer->state)
        return GYRE_ERR_MEMORY;
    return gyre_parcel_post(transfer->state, transfer, GYRE_NET_FIRST_TAG + transfer->tag);
}

static gyre_status_t advance(gyre_transfer_t *transfer)
{
    return gyre_parcel_test(transfer->state, transfer);
}

static void release(gyre_transfer_t *transfer)
{
    if (transfer->state)
        gyre_parcel_release(transfer->state, transfer);
    free(transfer->state);
}

const gyre_transport_t gyre_pml_transport = {.start = start, .advance = advance, .release = release};
