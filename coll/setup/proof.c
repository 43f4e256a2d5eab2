/* A kernel reads the peer's secret, adds its own, and stores the sum in the peer's inbox, where the peer looks for it.
 */
#include "coll/setup/proof.h"

#include "kernels/batch.h"

_Static_assert((int)GYRE_NODE_RANKS <= GYRE_INBOX_WORDS, "an inbox has a word for each rank of the node");

static size_t inbox_offset(const gyre_introduction_t *owner, int writer)
{
    return ((size_t)owner->inbox * GYRE_INBOX_WORDS + (size_t)writer) * sizeof(uint64_t);
}

static void open_batch(gyre_batch_t *batch, const gyre_topology_t *topology)
{
    gyre_reduction_t sum = {GYRE_REDUCTION(GYRE_TYPE_UINT64, GYRE_REDOP_SUM), sizeof(uint64_t)};
    gyre_batch_init(batch, topology->device, sum, false);
}

uint64_t gyre_proof_write(const gyre_topology_t *topology, int self)
{
    gyre_batch_t batch;
    open_batch(&batch, topology);
    for (int local = 0; local < GYRE_NODE_RANKS; local++) {
        uint64_t control = topology->peer[local].control;
        if (topology->peer[self].unproven >> local & 1)
            gyre_batch_move(
                &batch, sizeof(uint64_t), 2, 1,
                (uint64_t[]){control + GYRE_CONTROL_SECRET, topology->peer[self].control + GYRE_CONTROL_SECRET,
                             control + GYRE_CONTROL_INBOXES + inbox_offset(&topology->peer[local].introduction, self)});
    }
    return gyre_batch_flush(&batch);
}

uint64_t gyre_proof_fetch(const gyre_topology_t *topology, int self)
{
    size_t offset = inbox_offset(&topology->peer[self].introduction, 0);
    gyre_batch_t batch;
    open_batch(&batch, topology);
    gyre_batch_move(&batch, GYRE_INBOX_WORDS * sizeof(uint64_t), 1, 1,
                    (uint64_t[]){topology->peer[self].control + GYRE_CONTROL_INBOXES + offset,
                                 topology->device->flags_address + offsetof(gyre_device_flags_t, inboxes) + offset});
    return gyre_batch_flush(&batch);
}

uint64_t gyre_proof_writers(const gyre_topology_t *topology, int self, int local_size)
{
    const gyre_introduction_t *own = &topology->peer[self].introduction;
    const uint64_t *inbox = topology->device->flags->inboxes[own->inbox];
    uint64_t writers = 0;
    for (int local = 0; local < local_size; local++)
        writers |= (uint64_t)(inbox[local] == own->secret + topology->peer[local].introduction.secret) << local;
    return writers;
}
