/* Make eager buffers, map them among the ranks of a node, and find messages in them.
 *
 * The mappings bypass the cache in btl/, which would close one as soon as its owner has freed the communicator or reset
 * its device. A kernel here may still give that rank its slots back.
 */
#include "p2p/eager.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/stats.h"
#include "btl/core.h"
#include "kernels/batch.h"
#include "kernels/copy.h"
#include "kernels/memory.h"
#include "kernels/stream.h"

#include <stdlib.h>

enum { HEAD_BYTES = 4096, SLOT_ALIGNMENT = 256 };

_Static_assert(sizeof(gyre_eager_head_t) <= HEAD_BYTES, "the slots come after the head");

typedef struct {
    uint64_t node, bytes; /* no bytes, no slots */
    uint32_t job, id;
    gyre_gpu_id_t gpu;
    CUipcMemHandle handle;
} card_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gyre_eager) buffers;
static atomic_uint made;

/* A smaller allocation would share its pages, and their mapping, with the program's. */
static card_t allocate(gyre_eager_t *eager, bool tokens)
{
    bool shares = tokens && gyre_settings.p2p && gyre_settings.btl == GYRE_BTL_AUTO && gyre_settings.eager_size;
    size_t bytes = gyre_round_up(shares ? gyre_settings.eager_size : HEAD_BYTES, 2 * GYRE_MIB);
    card_t card = {.node = gyre_process.node, .job = gyre_process.job, .id = eager->id = ++made};
    gyre_memory_t memory;
    if (!gyre_stream_may_launch(eager->device) || gyre_memory_allocate(eager->device, bytes, &memory) != GYRE_OK)
        return card;
    if (gyre_memory_copy(eager->device, memory.base, 0, HEAD_BYTES) != GYRE_OK) {
        gyre_memory_free(eager->device, memory.base);
        return card;
    }
    eager->base = memory.base;
    card.gpu = gyre_core_gpu_id(eager->device);
    card.bytes = shares && gyre_memory_export(eager->device, memory.base, &card.handle) == GYRE_OK ? bytes : 0;
    return card;
}

/* All neighbours come to the same list. */
static void list_neighbours(gyre_eager_t *eager, const card_t *cards, int self, int ranks)
{
    const card_t *own = &cards[self];
    for (int rank = 0; own->bytes && rank < ranks && eager->count < GYRE_EAGER_RANKS; rank++) {
        eager->self = rank == self ? eager->count : eager->self;
        if (cards[rank].bytes && cards[rank].node == own->node && cards[rank].job == own->job)
            eager->neighbours[eager->count++] = (gyre_neighbour_t){.rank = rank, .id = cards[rank].id};
    }
    if (!gyre_eager_neighbour(eager, self))
        eager->count = 0;
    for (gyre_neighbour_t *next = eager->neighbours; next < eager->neighbours + eager->count; next++) {
        size_t share = (cards[next->rank].bytes - HEAD_BYTES) / (size_t)eager->count / GYRE_EAGER_SLOTS;
        next->slot_bytes = (uint32_t)(share / SLOT_ALIGNMENT * SLOT_ALIGNMENT);
    }
    eager->slot_bytes = eager->neighbours[eager->self].slot_bytes;
}

/* Behind a translating IOMMU a mapping opens, and what a kernel writes there is lost. */
static gyre_status_t map_neighbours(gyre_eager_t *eager, const card_t *cards, const card_t *own)
{
    gyre_device_t *device = eager->device;
    uint64_t granted_at[GYRE_EAGER_RANKS] = {0};
    gyre_batch_t batch;
    gyre_batch_init(&batch, device, (gyre_reduction_t){.element = 1}, false);
    for (int i = 0; i < eager->count; i++) {
        const card_t *card = &cards[eager->neighbours[i].rank];
        uint64_t base = eager->base;
        if (card != own &&
            (!gyre_core_may_map(&own->gpu, &card->gpu) || gyre_memory_map(device, &card->handle, &base) != GYRE_OK))
            continue;
        eager->neighbours[i].base = base;
        granted_at[i] = base + offsetof(gyre_eager_head_t, credits[eager->self]);
        gyre_batch_move(&batch, sizeof(uint64_t), 1, 1,
                        (uint64_t[]){device->control.base + GYRE_CONTROL_SECRET,
                                     base + offsetof(gyre_eager_head_t, proofs[eager->self])});
    }
    gyre_status_t status = gyre_batch_run(&batch);
    return status ? status
                  : gyre_memory_copy(device, eager->base + offsetof(gyre_eager_head_t, granted_at),
                                     (uintptr_t)granted_at, sizeof granted_at);
}

static void read_proofs(gyre_eager_t *eager)
{
    uint64_t proofs[GYRE_EAGER_RANKS] = {0};
    int reaching = 0;
    if (gyre_memory_copy(eager->device, (uintptr_t)proofs, eager->base + offsetof(gyre_eager_head_t, proofs),
                         sizeof proofs) != GYRE_OK)
        return;
    for (int i = 0; i < eager->count; i++) {
        gyre_neighbour_t *neighbour = &eager->neighbours[i];
        reaching += neighbour->reaches = proofs[i] && neighbour->base;
        neighbour->unowned = neighbour->reaches ? UINT64_MAX : 0;
    }
    gyre_log(GYRE_LOG_SETUP, "%d ranks can send enqueued messages of up to %zu KiB straight to this GPU", reaching,
             (size_t)eager->slot_bytes * GYRE_EAGER_SLOTS / GYRE_KIB);
}

gyre_status_t gyre_eager_open(gyre_eager_t *eager, gyre_device_t *device, bool tokens, int rank, int ranks,
                              gyre_gather_t *gather, void *context)
{
    *eager = (gyre_eager_t){.device = device};
    card_t *cards = calloc((size_t)ranks, sizeof *cards);
    if (!cards)
        return GYRE_ERR_MEMORY;
    card_t own = allocate(eager, tokens);
    gather(context, &own, cards, sizeof own);
    list_neighbours(eager, cards, rank, ranks);
    bool mapped = eager->count && map_neighbours(eager, cards, &cards[rank]) == GYRE_OK;
    gather(context, &mapped, cards, sizeof mapped); /* the proofs are written */
    free(cards);
    if (mapped)
        read_proofs(eager);
    GYRE_LOCK(&lock);
    LIST_INSERT_HEAD(&buffers, eager, link);
    return GYRE_OK;
}

void gyre_eager_close(gyre_eager_t *eager)
{
    pthread_mutex_lock(&lock);
    if (eager->link.le_prev)
        LIST_REMOVE(eager, link);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < eager->count; i++)
        if (i != eager->self && eager->neighbours[i].base)
            gyre_memory_unmap(eager->device, eager->neighbours[i].base);
    if (eager->base)
        gyre_memory_free(eager->device, eager->base);
    *eager = (gyre_eager_t){0};
}

gyre_neighbour_t *gyre_eager_neighbour(gyre_eager_t *eager, int rank)
{
    for (int i = 0; i < eager->count; i++)
        if (eager->neighbours[i].rank == rank)
            return &eager->neighbours[i];
    return NULL;
}

unsigned gyre_eager_slots(uint32_t slot_bytes, size_t bytes)
{
    bool fits = bytes >= GYRE_EAGER_LEAST_BYTES && bytes <= (size_t)slot_bytes * GYRE_EAGER_SLOTS;
    return fits ? (unsigned)gyre_divide_up(bytes, slot_bytes) : 0;
}

uint64_t gyre_eager_slots_at(uint64_t base, uint32_t slot_bytes, int sender)
{
    return base + HEAD_BYTES + (uint64_t)sender * GYRE_EAGER_SLOTS * slot_bytes;
}

gyre_arrival_t gyre_eager_arrival(gyre_eager_t *eager, int rank, unsigned slot, uint64_t host, size_t bytes,
                                  bool grants)
{
    gyre_neighbour_t *neighbour = gyre_eager_neighbour(eager, rank);
    gyre_arrival_t arrival = {.source = host, .bytes = bytes};
    if (!neighbour)
        return arrival;
    arrival.sender = (uint64_t)(neighbour - eager->neighbours);
    unsigned count = slot == GYRE_NO_SLOT ? 0 : gyre_eager_slots(eager->slot_bytes, bytes);
    if (count) {
        arrival.source = gyre_eager_slots_at(eager->base, eager->slot_bytes, (int)arrival.sender) +
                         (uint64_t)(slot - 1) * eager->slot_bytes;
        arrival.slots = GYRE_SLOT_BITS(slot, count);
        gyre_stats.ipc += bytes;
    }
    if (grants)
        arrival.slots |= atomic_exchange(&neighbour->unowned, 0);
    return arrival;
}

gyre_status_t gyre_eager_fetch(uint32_t id, int rank, unsigned slot, size_t bytes, void *host, size_t kept)
{
    GYRE_LOCK(&lock);
    gyre_eager_t *eager = LIST_FIRST(&buffers);
    while (eager && eager->id != id)
        eager = LIST_NEXT(eager, link);
    if (!eager || !gyre_device_is_alive(eager->device))
        return GYRE_ERR_INVALID;
    gyre_arrival_t arrival = gyre_eager_arrival(eager, rank, slot, 0, bytes, false);
    gyre_copier_t copier;
    gyre_status_t status = gyre_copier_start(&copier, eager->device->context, true, true, 0);
    if (status != GYRE_OK)
        return status;
    if (kept)
        gyre_copier_add_packed(&copier, arrival.source, 0, kept, NULL, host);
    status = gyre_copier_finish(&copier);
    eager->neighbours[arrival.sender].unowned |= arrival.slots;
    return status;
}
