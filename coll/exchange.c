/* In each step a rank sends to the one `distance` behind it and hears from the one `distance` ahead. */
#include "coll/exchange.h"

static gyre_status_t settle(gyre_exchange_t *exchange)
{
    gyre_status_t status = exchange->courier->test(&exchange->received);
    return status == GYRE_OK ? exchange->courier->test(&exchange->sent) : status;
}

static int ahead(const gyre_exchange_t *exchange, int direction)
{
    const gyre_courier_t *courier = exchange->courier;
    return (courier->rank + direction * exchange->distance + courier->size) % courier->size;
}

static gyre_status_t step(gyre_exchange_t *exchange, const void *outgoing, void *incoming, size_t bytes)
{
    gyre_courier_t *courier = exchange->courier;
    gyre_status_t status =
        courier->receive(courier, ahead(exchange, 1), exchange->tag, incoming, bytes, &exchange->received);
    if (status == GYRE_OK)
        status = courier->send(courier, ahead(exchange, -1), exchange->tag, outgoing, bytes, &exchange->sent);
    return status == GYRE_OK ? settle(exchange) : status;
}

static bool double_distance(gyre_exchange_t *exchange)
{
    exchange->distance = exchange->distance ? 2 * exchange->distance : 1;
    return exchange->distance < exchange->courier->size;
}

gyre_status_t gyre_exchange_tally(gyre_exchange_t *exchange, gyre_tally_t *tally)
{
    gyre_status_t status = settle(exchange);
    while (status == GYRE_OK) {
        if (exchange->distance)
            gyre_tally_fold(tally, &exchange->incoming);
        if (!double_distance(exchange))
            break;
        status = step(exchange, tally, &exchange->incoming, sizeof *tally);
    }
    return status;
}

gyre_status_t gyre_exchange_gather(gyre_exchange_t *exchange, void *items, size_t item_bytes)
{
    gyre_status_t status = settle(exchange);
    while (status == GYRE_OK && double_distance(exchange)) {
        size_t have = (size_t)exchange->distance, lack = (size_t)exchange->courier->size - have;
        status = step(exchange, items, (char *)items + have * item_bytes, (have < lack ? have : lack) * item_bytes);
    }
    return status;
}

gyre_status_t gyre_exchange_transpose(gyre_exchange_t *exchange, const uint64_t *to, uint64_t *from)
{
    from[exchange->courier->rank] = to[exchange->courier->rank];
    gyre_status_t status = settle(exchange);
    while (status == GYRE_OK && ++exchange->distance < exchange->courier->size)
        status = step(exchange, &to[ahead(exchange, -1)], &from[ahead(exchange, 1)], sizeof *to);
    return status;
}

gyre_status_t gyre_exchange_tell(gyre_exchange_t *exchange, const gyre_buffer_t *blocks, size_t least, bool answer)
{
    static const uint32_t answers[] = {false, true};
    gyre_courier_t *courier = exchange->courier;
    gyre_status_t status = settle(exchange);
    while (status == GYRE_OK && ++exchange->distance < courier->size) {
        int peer = ahead(exchange, 1);
        if (gyre_buffer_block(blocks, peer).bytes >= least)
            status = courier->send(courier, peer, exchange->tag, &answers[answer], sizeof *answers, &exchange->sent);
        status = status == GYRE_OK ? settle(exchange) : status;
    }
    return status;
}

gyre_status_t gyre_exchange_hear(gyre_exchange_t *exchange, int root, bool *answer)
{
    gyre_courier_t *courier = exchange->courier;
    uint32_t *word = &exchange->incoming.says;
    gyre_status_t status = GYRE_OK;
    if (!exchange->distance)
        status = courier->receive(courier, root, exchange->tag, word, sizeof *word, &exchange->received);
    exchange->distance = 1;
    if (status == GYRE_OK && (status = settle(exchange)) == GYRE_OK)
        *answer = *word;
    return status;
}

void gyre_exchange_cancel(gyre_exchange_t *exchange)
{
    if (exchange->received)
        exchange->courier->cancel(&exchange->received);
    if (exchange->sent)
        exchange->courier->cancel(&exchange->sent);
}
