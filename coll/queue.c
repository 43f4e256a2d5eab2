/* Make and free queues. */
#include "coll/queue.h"

#include "base/settings.h"
#include "coll/setup/bootstrap.h"

#include <stdlib.h>

gyre_queue_t *gyre_queue_new(gyre_comm_t *comm, uint64_t serial)
{
    gyre_queue_t *queue = calloc(1, sizeof *queue);
    if (!queue)
        return NULL;
    *queue =
        (gyre_queue_t){.comm = comm, .serial = serial, .vote = {.team = &comm->team, .exchange.oob = comm->team.oob}};
    STAILQ_INIT(&queue->calls);
    return queue;
}

/* On one node, only the messages about a mismatch use it, and then the job is lost anyway. */
bool gyre_queue_take_tag(gyre_queue_t *queue)
{
    gyre_comm_t *comm = queue->comm;
    int tag = (int)((queue->serial - 1) % (GYRE_VOTE_TAGS - 1)) + 1;
    if ((comm->team.spans_nodes || gyre_settings.check) && comm->tags_in_use >> tag & 1)
        return false;
    queue->vote.exchange.tag = tag;
    comm->tags_in_use |= (uint64_t)1 << tag;
    return true;
}

void gyre_queue_free(gyre_queue_t *queue)
{
    if (!queue || queue->broken)
        return; /* a late message or a late peer may still write here */
    queue->comm->tags_in_use &= ~((uint64_t)1 << queue->vote.exchange.tag);
    gyre_bootstrap_undo_queue(&queue->vote);
    gyre_topology_release(queue->topology);
    free(queue);
}
