/* The sender's side of a message: write against a CTS, and give the FIN. */
#include "btl/net/verbs/protocol.h"

#include "base/log.h"
#include "base/numbers.h"

#include <string.h>

enum { STRIPE_ALIGNMENT = 4096 }; /* the largest MTU, so that only the last stripe ends in a short packet */

static gyre_status_t detour(gyre_message_t *message)
{
    gyre_status_t status = gyre_message_tell(message, GYRE_FIN_DETOUR, GYRE_STAGE_DETOUR);
    return status == GYRE_OK ? gyre_pml_post(&message->by_pml, message->transfer, GYRE_TAG_VERBS_DETOUR) : status;
}

static void write_stripes(gyre_message_t *message, gyre_path_set_t paths)
{
    gyre_bundle_t *bundle = &message->connection->bundle;
    const gyre_transfer_t *transfer = message->transfer;
    size_t stripe = gyre_round_up(gyre_divide_up(transfer->bytes, (size_t)__builtin_popcount(paths)), STRIPE_ALIGNMENT);
    size_t offset = 0;
    for (int i = 0; i < bundle->count && offset < transfer->bytes; i++) {
        if (!gyre_path_is_in(paths, i))
            continue;
        gyre_path_t *path = &bundle->paths[i];
        struct ibv_sge source = {.addr = (uintptr_t)transfer->data + offset,
                                 .length = (uint32_t)gyre_min(stripe, transfer->bytes - offset),
                                 .lkey = message->registrations[i]->keys->lkey};
        gyre_bundle_check(bundle, i,
                          gyre_path_write(path, source, message->heard.address + offset, message->heard.keys[i]));
        message->told.writes[i] = path->posted;
        offset += source.length;
    }
}

gyre_status_t gyre_message_write(gyre_message_t *message)
{
    const gyre_bundle_t *bundle = &message->connection->bundle;
    const gyre_notice_t *cts = &message->heard;
    memset(message->told.writes, 0, sizeof message->told.writes);
    if (cts->bytes != message->transfer->bytes) {
        gyre_warn("rank %d expects %u bytes, but this rank sends %zu", bundle->peer, cts->bytes,
                  message->transfer->bytes);
        return gyre_message_tell(message, GYRE_FIN_REFUSED, GYRE_STAGE_DONE);
    }
    if (cts->paths & ~gyre_bundle_ready(bundle))
        return gyre_message_tell(message, GYRE_FIN_AGAIN, GYRE_STAGE_LISTENING);
    for (int i = 0; i < bundle->count; i++)
        if (gyre_path_is_in(cts->paths, i) && !gyre_path_has_room(&bundle->paths[i]))
            return GYRE_PENDING;
    gyre_path_set_t paths = gyre_message_register(message, cts->paths);
    if (!paths)
        return detour(message);
    write_stripes(message, paths);
    message->stage = GYRE_STAGE_WRITING;
    return GYRE_OK;
}

/* A write that a dead path did not acknowledge may have landed or not. Writing the same bytes again settles that. */
gyre_status_t gyre_message_judge(gyre_message_t *message)
{
    const gyre_bundle_t *bundle = &message->connection->bundle;
    bool lost = false;
    for (int i = 0; i < bundle->count; i++) {
        if (bundle->paths[i].acknowledged >= message->told.writes[i])
            continue;
        if (!gyre_path_is_in(bundle->view.dead, i))
            return GYRE_PENDING;
        lost = true;
    }
    if (lost)
        return gyre_message_tell(message, GYRE_FIN_AGAIN, GYRE_STAGE_LISTENING);
    gyre_stats.verbs += message->transfer->bytes;
    return gyre_message_tell(message, GYRE_FIN_WRITTEN, GYRE_STAGE_DONE);
}
