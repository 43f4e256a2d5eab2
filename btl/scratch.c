/* Pools of scratch memory and the claims on them. */
#include "btl/scratch.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/copy.h"
#include "kernels/memory.h"

#include <stdlib.h>

#define CLAIM_ALIGNMENT 512

struct gyre_pool {
    gyre_pool_t *next;
    gyre_region_t region;
    gyre_memory_t memory;
    gyre_export_t export;
    gyre_claim_t *claims; /* by offset */
    size_t lost;          /* bytes at its start that are in quarantine */
};

static gyre_pool_t *device_pools;
static gyre_pool_t host_pool;

static int export_dmabuf(const gyre_region_t *region)
{
    return gyre_memory_dmabuf(region->device, (uintptr_t)region->base, region->bytes);
}

static gyre_status_t flush(const gyre_region_t *region)
{
    return gyre_memory_flush_remote_writes(region->device);
}

static gyre_status_t copy(const gyre_region_t *region, void *to, const void *from, size_t bytes)
{
    gyre_copier_t copier;
    const gyre_device_t *device = region->device;
    bool to_host = (uintptr_t)from - (uintptr_t)region->base < region->bytes;
    uint64_t on_device = (uintptr_t)(to_host ? from : to), on_host = (uintptr_t)(to_host ? to : from);
    if (gyre_copier_start(&copier, device->context, to_host, true, (int64_t)(on_host - on_device)) != GYRE_OK)
        return GYRE_ERR_CUDA;
    gyre_copier_add(&copier, on_device, bytes, NULL);
    return gyre_copier_finish(&copier);
}

gyre_pool_t *gyre_pool_on_device(gyre_device_t *device)
{
    for (gyre_pool_t *pool = device_pools; pool; pool = pool->next)
        if (pool->region.device == device)
            return pool;
    gyre_pool_t *pool = calloc(1, sizeof *pool);
    if (!pool || gyre_memory_allocate(device, gyre_settings.scratch_size, &pool->memory) != GYRE_OK) {
        free(pool);
        return NULL;
    }
    gyre_log(GYRE_LOG_SETUP, "allocated %zu bytes of scratch on GPU %s", pool->memory.bytes, device->bus_id);
    pool->region = (gyre_region_t){.base = (void *)(uintptr_t)pool->memory.base,
                                   .bytes = pool->memory.bytes,
                                   .id = pool->memory.id,
                                   .device = device,
                                   .export_dmabuf = export_dmabuf,
                                   .flush = flush,
                                   .copy = copy};
    pool->next = device_pools;
    device_pools = pool;
    return pool;
}

gyre_pool_t *gyre_pool_on_host(void)
{
    gyre_segment_t *segment = gyre_segment_own();
    if (!host_pool.region.base && segment && gyre_segment_reserve_host_scratch() == GYRE_OK)
        host_pool.region = (gyre_region_t){
            .base = segment->host_scratch, .bytes = gyre_settings.host_scratch_size, .id = segment->name.cookie};
    return host_pool.region.base ? &host_pool : NULL;
}

const gyre_region_t *gyre_pool_region(const gyre_pool_t *pool)
{
    return &pool->region;
}

gyre_export_t gyre_pool_export(gyre_pool_t *pool)
{
    if (!pool->export.serial)
        pool->export = gyre_export_own(pool->region.device, &pool->memory);
    return pool->export;
}

gyre_claim_answer_t gyre_claim_make(gyre_claim_t *claim, gyre_pool_t *pool, size_t bytes)
{
    if (pool->lost + bytes > pool->region.bytes)
        return GYRE_CLAIM_TOO_LARGE;
    bool some_running = false;
    size_t offset = pool->lost;
    gyre_claim_t **link = &pool->claims;
    for (; *link && offset + bytes > (*link)->offset; link = &(*link)->next) {
        some_running |= (*link)->running;
        offset = gyre_max(offset, gyre_round_up((*link)->offset + (*link)->bytes, CLAIM_ALIGNMENT));
    }
    if (offset + bytes > pool->region.bytes)
        return some_running ? GYRE_CLAIM_LATER : GYRE_CLAIM_CONTESTED;
    *claim = (gyre_claim_t){.next = *link, .pool = pool, .offset = offset, .bytes = bytes};
    *link = claim;
    return GYRE_CLAIM_MADE;
}

void gyre_claim_release(gyre_claim_t *claim)
{
    if (!claim->pool)
        return;
    gyre_claim_t **link = &claim->pool->claims;
    while (*link != claim)
        link = &(*link)->next;
    *link = claim->next;
    *claim = (gyre_claim_t){0};
}

/* Claims take the lowest room, so all below this one is given up with it. */
void gyre_claim_quarantine(gyre_claim_t *claim)
{
    if (claim->pool)
        claim->pool->lost = gyre_max(claim->pool->lost, gyre_round_up(claim->offset + claim->bytes, CLAIM_ALIGNMENT));
}

gyre_pool_t *gyre_pools_trim(void)
{
    gyre_pool_t **link = &device_pools;
    while (*link && ((*link)->claims || (*link)->lost))
        link = &(*link)->next;
    gyre_pool_t *pool = *link;
    if (pool) {
        *link = pool->next;
        gyre_export_withdraw(pool->export);
        gyre_net_forget(&pool->region);
    }
    return pool;
}

void gyre_pool_destroy(gyre_pool_t *pool)
{
    gyre_memory_free(pool->region.device, pool->memory.base);
    free(pool);
}

void gyre_pools_finalize(void)
{
    for (gyre_pool_t *pool = device_pools; pool; pool = pool->next)
        pool->lost = 0;
    for (gyre_pool_t *pool; (pool = gyre_pools_trim());)
        gyre_pool_destroy(pool);
    if (host_pool.region.base)
        gyre_net_forget(&host_pool.region);
    host_pool = (gyre_pool_t){0};
}
