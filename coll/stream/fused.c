/* Turn a collective into what each rank sends to each, and choose the protocol and the grid from its signature. */
#include "coll/stream/fused.h"

#include "base/settings.h"
#include "kernels/launch.h"

#include <string.h>

/* Of what a rank sends to all its peers together; measured on 2, 4 and 8 ranks of one H100. */
#define LL_BYTES (384 * GYRE_KIB) /* beyond this, LL's twofold traffic costs more than a fence */
#define ONE_STEP_BYTES GYRE_MIB   /* and beyond this, an allreduce sends slices in two steps */

#define VARYING_PIECE (16 * GYRE_KIB) /* where no rank knows the longest block */

_Static_assert(sizeof(gyre_signature_t) == sizeof(((gyre_enqueued_t *)0)->signature), "a kernel carries a signature");

static gyre_block_t block_for(const gyre_buffer_t *buffer, int rank)
{
    return buffer && buffer->count ? gyre_buffer_block(buffer, buffer->count > 1 ? rank : 0) : (gyre_block_t){0};
}

static gyre_block_t slice_of(gyre_block_t block, size_t slice, int rank)
{
    size_t start = gyre_min(block.bytes, slice * (size_t)rank);
    return (gyre_block_t){block.address + start, gyre_min(slice, block.bytes - start), NULL};
}

static void list_partners(const gyre_fused_team_t *team, const gyre_signature_t *sig, const gyre_buffer_t *input,
                          const gyre_buffer_t *output, size_t slice, gyre_enqueued_t *call)
{
    for (int rank = 0; rank < team->ranks; rank++) {
        gyre_block_t sent = block_for(input, rank), received = block_for(output, rank);
        if (call->mode == GYRE_ENQUEUED_SPREAD) {
            sent = slice_of(sent, slice, rank);
            received = slice_of(received, slice, rank);
        }
        if (sig->collective == GYRE_REDUCE && rank != sig->root)
            sent.bytes = 0;
        if (sig->collective == GYRE_BCAST && rank != sig->root)
            received.bytes = 0;
        call->areas[rank] = team->areas[rank];
        call->partner[rank] = (gyre_partner_t){sent.address, sent.bytes, received.address, received.bytes};
        call->longest = gyre_max(call->longest, gyre_max(sent.bytes, received.bytes));
    }
}

static void share_threads(gyre_enqueued_t *call, bool among_peers)
{
    call->unshared = among_peers ? call->self : call->ranks;
    for (int shares = (int)gyre_max(call->ranks - among_peers, 1); (2 << call->thread_bits) * shares <= GYRE_THREADS;)
        call->thread_bits++;
}

/* Each rank decides this alone. */
static bool is_small(const gyre_enqueued_t *call)
{
    uint64_t bits = 0;
    for (const gyre_partner_t *partner = call->partner; partner < call->partner + call->ranks; partner++)
        bits |= partner->input | partner->input_bytes | partner->output | partner->output_bytes;
    return bits % sizeof(uint32_t) == 0 && call->longest <= (size_t)GYRE_VECTOR_BYTES << call->thread_bits;
}

gyre_status_t gyre_fused_enqueue(const gyre_fused_team_t *team, CUstream stream, const gyre_signature_t *sig,
                                 const gyre_buffer_t *input, const gyre_buffer_t *output)
{
    const gyre_traits_t *traits = &gyre_traits[sig->collective];
    size_t peers = (size_t)team->ranks - 1, length = input ? sig->bytes : 0;
    gyre_enqueued_t call = {.area = team->area.base,
                            .notes = (uintptr_t)team->notes,
                            .check = (uint32_t)(gyre_hash(GYRE_HASH_SEED, sig, sizeof *sig) % INT32_MAX),
                            .reduction.code = gyre_reduction_code(sig),
                            .ranks = (uint8_t)team->ranks,
                            .self = (uint8_t)team->self,
                            .mode = traits->reduces ? GYRE_ENQUEUED_REDUCE : GYRE_ENQUEUED_COPY};
    share_threads(&call, false);
    memcpy(call.signature, sig, sizeof *sig);
    if (sig->collective == GYRE_ALLREDUCE && peers > 1 && length * peers > ONE_STEP_BYTES) {
        call.mode = GYRE_ENQUEUED_SPREAD;
        length = gyre_round_up(gyre_divide_up(length, peers + 1), GYRE_LINE_BYTES);
    }
    list_partners(team, sig, input, output, length, &call);

    bool ll = gyre_settings.protocol == GYRE_PROTOCOL_AUTO ? !traits->varies && length * peers <= LL_BYTES
                                                           : gyre_settings.protocol != GYRE_PROTOCOL_SIMPLE;
    size_t rows = gyre_max(gyre_divide_up(length, GYRE_ENQUEUED_ROW), 1);
    size_t piece = traits->varies ? VARYING_PIECE : gyre_divide_up(rows, (size_t)team->blocks) * GYRE_ENQUEUED_ROW;
    call.piece = (uint32_t)gyre_min(piece, ll ? GYRE_ENQUEUED_LL_PIECE : team->slot_bytes);
    call.slots = (uint32_t)(ll ? sizeof(gyre_area_head_t) : gyre_fused_simple_slots(team));
    call.slot_bytes = (uint32_t)(ll ? GYRE_ENQUEUED_LL_SLOT : team->slot_bytes);
    size_t blocks = traits->varies ? SIZE_MAX : gyre_divide_up(rows * GYRE_ENQUEUED_ROW, call.piece);
    bool small = ll && !traits->varies && blocks == 1 && is_small(&call);
    share_threads(&call, traits->reduces && !small);
    gyre_launch_t launch = {small ? GYRE_KERNEL_ENQUEUED_SMALL
                            : ll  ? GYRE_KERNEL_ENQUEUED_LL
                                  : GYRE_KERNEL_ENQUEUED,
                            {(unsigned)gyre_min(blocks, (size_t)team->blocks), 1, 1},
                            &call.finish,
                            sizeof call};
    return gyre_launch(team->device, &launch, &(gyre_launched_t){.foreign = stream});
}
