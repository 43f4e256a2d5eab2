/* Write the kernels' parameters, and size their grids. */
#include "p2p/enqueued.h"

#include "base/settings.h"
#include "kernels/graphs.h"

enum { MOST_BLOCKS = 64 }; /* for a message: enough to fill a link, and each costs a fence */

_Static_assert(sizeof(gyre_long_posts_t) <= GYRE_PARAMETER_BYTES && sizeof(gyre_deliveries_t) <= GYRE_PARAMETER_BYTES,
               "any driver takes the parameters");

static gyre_convertor_t convertor_of(const gyre_enqueued_message_t *message, bool unpack)
{
    const gyre_layout_t *layout = message->block.layout;
    gyre_convertor_t convertor = gyre_layout_convertor(layout, message->table, unpack);
    convertor.grain = gyre_grain_of(message->block.address | (layout ? layout->bits : 0));
    return convertor;
}

static size_t allowed_blocks(void)
{
    return gyre_settings.max_blocks ? (size_t)gyre_settings.max_blocks : SIZE_MAX;
}

/* Makes a grid wide enough for the message in one of its rows. */
static void widen(gyre_grid_t *grid, size_t bytes, const gyre_convertor_t *convertor)
{
    size_t tiles = gyre_divide_up(bytes, gyre_grain_tile(convertor->grain));
    grid->x = (unsigned)gyre_max(grid->x, gyre_min(gyre_min(tiles, MOST_BLOCKS), allowed_blocks() / grid->y));
}

static gyre_status_t launch(const gyre_eager_t *eager, CUstream stream, gyre_launch_t launch)
{
    return gyre_launch(eager->device, &launch, &(gyre_launched_t){.foreign = stream});
}

static gyre_packed_send_t describe_send(gyre_eager_t *eager, const gyre_enqueued_message_t *message, int receiver)
{
    const gyre_neighbour_t *neighbour = gyre_eager_neighbour(eager, receiver);
    gyre_packed_send_t send = {.ticket = message->ticket,
                               .elements = message->block.address,
                               .packed = message->packed,
                               .bytes = message->block.bytes,
                               .convertor = convertor_of(message, false)};
    if (neighbour && neighbour->base) {
        send.slots = gyre_eager_slots_at(neighbour->base, neighbour->slot_bytes, eager->self);
        send.slot_bytes = neighbour->slot_bytes;
        send.slot_count = (uint16_t)gyre_eager_slots(neighbour->slot_bytes, send.bytes);
        send.receiver = (uint16_t)(neighbour - eager->neighbours);
    }
    return send;
}

/* Returns the launch for all of them. */
static gyre_launch_t add_post(gyre_long_posts_t *launch, const gyre_packed_send_t *send, bool publishes,
                              const void *job)
{
    gyre_posts_t *posts = &launch->posts;
    posts->jobs[posts->count++] = (uintptr_t)job;
    posts->publishes |= publishes;
    posts->has_slots |= send->slot_count > 0;
    if (send->bytes)
        launch->send[posts->packs++] = *send;
    gyre_grid_t grid = {1, (unsigned)gyre_max(posts->packs, 1), 1};
    for (unsigned i = 0; i < posts->packs; i++)
        widen(&grid, launch->send[i].bytes, &launch->send[i].convertor);
    return (gyre_launch_t){GYRE_KERNEL_POST + (posts->packs > 1), grid, &posts->finish, sizeof *launch};
}

/* Whatever else follows the last launch was free to run after this message's start too. */
static bool can_join(const gyre_poster_t *poster, CUstream stream)
{
    const gyre_posts_t *posts = &poster->launch.posts;
    if (!poster->captured.node || posts->count == GYRE_POSTS || posts->packs >= gyre_min(GYRE_PACKS, allowed_blocks()))
        return false;
    gyre_captured_t last = gyre_stream_last_node(stream);
    return last.capture == poster->captured.capture && last.node == poster->captured.node;
}

gyre_status_t gyre_enqueued_post(gyre_eager_t *eager, gyre_poster_t *poster, CUstream stream,
                                 const gyre_enqueued_message_t *message, int receiver, bool publishes, const void *job)
{
    gyre_packed_send_t send = describe_send(eager, message, receiver);
    if (can_join(poster, stream)) {
        gyre_launch_t joined = add_post(&poster->launch, &send, publishes, job);
        if (gyre_graph_replace(eager->device, poster->captured.node, &joined))
            return GYRE_OK;
    }
    poster->launch.posts = (gyre_posts_t){
        .head = eager->base, .give_up = (uintptr_t)poster->give_up, .notices = (uintptr_t)poster->notices};
    gyre_status_t status = launch(eager, stream, add_post(&poster->launch, &send, publishes, job));
    poster->captured = status == GYRE_OK ? gyre_stream_last_node(stream) : (gyre_captured_t){0};
    return status;
}

/* Takes as many of the receives as one kernel can. */
static gyre_status_t deliver(const gyre_eager_t *eager, CUstream stream, const gyre_enqueued_message_t *messages,
                             uint32_t *receives)
{
    gyre_deliveries_t deliveries = {.head = eager->base};
    size_t rows = gyre_min((size_t)__builtin_popcount(*receives), GYRE_DELIVERIES);
    gyre_grid_t grid = {1, (unsigned)gyre_min(rows, allowed_blocks()), 1};
    for (unsigned row = 0; row < grid.y; row++, *receives &= *receives - 1) {
        int i = __builtin_ctz(*receives);
        gyre_delivery_t *delivery = &deliveries.delivery[row];
        *delivery = (gyre_delivery_t){eager->base + offsetof(gyre_eager_head_t, arrivals[i]), messages[i].block.address,
                                      convertor_of(&messages[i], true)};
        widen(&grid, messages[i].block.bytes, &delivery->convertor);
    }
    return launch(eager, stream, (gyre_launch_t){GYRE_KERNEL_DELIVER, grid, &deliveries.finish, sizeof deliveries});
}

gyre_status_t gyre_enqueued_wait(gyre_eager_t *eager, CUstream stream, const gyre_enqueued_message_t *messages,
                                 gyre_waits_t *waits)
{
    waits->head = eager->base;
    for (unsigned i = 0; i < waits->count; i++) {
        waits->tickets[i] = messages[i].ticket;
        waits->receives |= (uint32_t)(messages[i].block.bytes > 0) << i;
    }
    gyre_status_t status =
        launch(eager, stream, (gyre_launch_t){GYRE_KERNEL_WAIT, {1, 1, 1}, &waits->finish, sizeof *waits});
    for (uint32_t left = waits->receives; left && status == GYRE_OK;)
        status = deliver(eager, stream, messages, &left);
    return status;
}
