/* The pml transport: the OOB carries the bytes and matches the tags. */
#include "btl/net/pml.h"

#include <stdlib.h>

gyre_status_t gyre_pml_post(gyre_pml_message_t *by_pml, const gyre_transfer_t *transfer, int oob_tag)
{
    gyre_oob_t *oob = transfer->oob;
    const gyre_region_t *region = transfer->region;
    void *data = transfer->data;
    if (region->device) {
        data = by_pml->bounce = malloc(transfer->bytes);
        if (!data)
            return GYRE_ERR_MEMORY;
    }
    if (!transfer->sending)
        return oob->receive(oob, transfer->peer, oob_tag, data, transfer->bytes, &by_pml->request);
    if (region->device) {
        gyre_status_t status = region->copy(region, data, transfer->data, transfer->bytes);
        if (status != GYRE_OK)
            return status;
    }
    return oob->send(oob, transfer->peer, oob_tag, data, transfer->bytes, &by_pml->request);
}

gyre_status_t gyre_pml_test(gyre_pml_message_t *by_pml, const gyre_transfer_t *transfer)
{
    gyre_status_t status = transfer->oob->test(&by_pml->request);
    if (status != GYRE_OK)
        return status;
    if (transfer->sending)
        gyre_stats.pml += transfer->bytes;
    else if (by_pml->bounce)
        return transfer->region->copy(transfer->region, transfer->data, by_pml->bounce, transfer->bytes);
    return GYRE_OK;
}

void gyre_pml_release(gyre_pml_message_t *by_pml, const gyre_transfer_t *transfer)
{
    gyre_oob_free_buffer(by_pml->bounce, gyre_oob_drop(transfer->oob, &by_pml->request));
}

static gyre_status_t start(void *connection, gyre_transfer_t *transfer)
{
    (void)connection;
    transfer->state = calloc(1, sizeof(gyre_pml_message_t));
    if (!transfer->state)
        return GYRE_ERR_MEMORY;
    return gyre_pml_post(transfer->state, transfer, GYRE_NET_FIRST_TAG + transfer->tag);
}

static gyre_status_t advance(gyre_transfer_t *transfer)
{
    return gyre_pml_test(transfer->state, transfer);
}

static void release(gyre_transfer_t *transfer)
{
    if (transfer->state)
        gyre_pml_release(transfer->state, transfer);
    free(transfer->state);
}

const gyre_transport_t gyre_pml_transport = {.start = start, .advance = advance, .release = release};
