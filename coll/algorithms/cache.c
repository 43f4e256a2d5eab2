/* Look a plan or a schedule up, and let a new one take the oldest one's place. */
#include "coll/algorithms/cache.h"

#include <stdlib.h>
#include <string.h>

gyre_status_t gyre_plan_cache_choose(gyre_plan_cache_t *cache, const gyre_rank_map_t *map, const gyre_plan_key_t *key,
                                     gyre_plan_t *plan)
{
    for (int i = 0; i < GYRE_CACHED_PLANS; i++) {
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): the padding is zeroed */
        if (memcmp(&cache->plans[i].key, key, sizeof *key) == 0) {
            *plan = cache->plans[i].plan;
            return GYRE_OK;
        }
    }
    gyre_status_t status = gyre_plan_choose(map, key, plan);
    if (status == GYRE_OK) {
        unsigned at = cache->plans_added++ % GYRE_CACHED_PLANS;
        memcpy(&cache->plans[at].key, key, sizeof *key);
        cache->plans[at].plan = *plan;
    }
    return status;
}

static void study(gyre_cached_schedule_t *cached)
{
    for (int c = 0; c < cached->schedule.channel_count; c++) {
        const gyre_channel_t *channel = &cached->schedule.channels[c];
        for (int i = 0, width = 0; i < channel->count; i++) {
            width = (channel->steps[i].opens_stage ? 0 : width) + (channel->steps[i].kind >= GYRE_STEP_SEND);
            cached->widest = width > cached->widest ? width : cached->widest;
            cached->waits |= channel->steps[i].kind == GYRE_STEP_WAIT;
        }
    }
}

gyre_cached_schedule_t *gyre_plan_cache_build(gyre_plan_cache_t *cache, const gyre_rank_map_t *map,
                                              const gyre_schedule_key_t *key, int rank)
{
    gyre_cached_schedule_t *cached = NULL;
    for (int i = 0; i < GYRE_CACHED_SCHEDULES && (cached = cache->schedules[i]); i++) {
        if (memcmp(&cached->key, key, sizeof *key) == 0) {
            cached->references++;
            return cached;
        }
    }
    if (!(cached = calloc(1, sizeof *cached)) || gyre_plan_build(map, key, rank, &cached->schedule) != GYRE_OK) {
        free(cached);
        return NULL;
    }
    cached->key = *key;
    cached->references = 2;
    study(cached);
    gyre_cached_schedule_t **oldest = &cache->schedules[cache->schedules_added++ % GYRE_CACHED_SCHEDULES];
    gyre_cached_schedule_release(*oldest);
    return *oldest = cached;
}

void gyre_cached_schedule_release(gyre_cached_schedule_t *cached)
{
    if (cached && --cached->references == 0) {
        gyre_schedule_free(&cached->schedule);
        free(cached);
    }
}

void gyre_plan_cache_clear(gyre_plan_cache_t *cache)
{
    for (int i = 0; i < GYRE_CACHED_SCHEDULES; i++)
        gyre_cached_schedule_release(cache->schedules[i]);
}
