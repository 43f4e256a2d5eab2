/* Prove that kernels can use a peer's mapping. Behind a translating IOMMU it opens, and writes vanish without an error.
 *
 * A kernel reads the peer's secret, adds its own, and stores the sum in the peer's inbox, where the peer looks for it.
 */
#include "coll/line.h"

_Static_assert((int)GYRE_NODE_RANKS <= GYRE_INBOX_WORDS, "an inbox has a word for each rank of the node");

static size_t inbox_offset(const gyre_introduction_t *owner, int writer)
{
    return ((size_t)owner->inbox * GYRE_INBOX_WORDS + (size_t)writer) * sizeof(uint64_t);
}

static void open_batch(gyre_batch_t *batch, const gyre_placement_t *placement)
{
    gyre_reduction_t sum = {GYRE_REDUCTION(GYRE_TYPE_UINT64, GYRE_OP_SUM), sizeof(uint64_t)};
    gyre_batch_init(batch, placement->device, sum, false);
}

uint64_t gyre_proof_write(const gyre_placement_t *placement, int self, uint64_t peers)
{
    gyre_batch_t batch;
    open_batch(&batch, placement);
    for (int local = 0; local < GYRE_NODE_RANKS; local++) {
        uint64_t control = placement->peer[local].control;
        if (peers >> local & 1)
            gyre_batch_move(&batch, sizeof(uint64_t), 2, 1,
                            (uint64_t[]){control + GYRE_CONTROL_SECRET,
                                         placement->peer[self].control + GYRE_CONTROL_SECRET,
                                         control + GYRE_CONTROL_INBOXES +
                                             inbox_offset(&placement->peer[local].introduction, self)});
    }
    return gyre_batch_flush(&batch);
}

uint64_t gyre_proof_fetch(const gyre_placement_t *placement, int self)
{
    size_t offset = inbox_offset(&placement->peer[self].introduction, 0);
    gyre_batch_t batch;
    open_batch(&batch, placement);
    gyre_batch_move(&batch, GYRE_INBOX_WORDS * sizeof(uint64_t), 1, 1,
                    (uint64_t[]){placement->peer[self].control + GYRE_CONTROL_INBOXES + offset,
                                 placement->device->flags_address + offsetof(gyre_device_flags_t, inboxes) + offset});
    return gyre_batch_flush(&batch);
}

uint64_t gyre_proof_writers(const gyre_placement_t *placement, int self, int local_size)
{
    const gyre_introduction_t *own = &placement->peer[self].introduction;
    const uint64_t *inbox = placement->device->flags->inboxes[own->inbox];
    uint64_t writers = 0;
    for (int local = 0; local < local_size; local++)
        writers |= (uint64_t)(inbox[local] == own->secret + placement->peer[local].introduction.secret) << local;
    return writers;
}
