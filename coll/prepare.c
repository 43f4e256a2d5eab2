/* Choose a call's plan and build its schedule, or find both in the line's cache. */
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "coll/line.h"

#include <stdlib.h>

void gyre_cache_free(gyre_cache_t *cache)
{
    for (int i = 0; cache && i < GYRE_CACHED_SCHEDULES; i++)
        if (cache->schedules[i].built)
            gyre_schedule_free(&cache->schedules[i].schedule);
    free(cache);
}

static void pose(const gyre_line_t *line, gyre_question_t *question)
{
    const gyre_ask_t *ask = &line->call->ask;
    const gyre_tally_t *tally = &line->job.asked;
    const gyre_traits_t *traits = &gyre_traits[ask->collective];
    memset(question, 0, sizeof *question); /* it is compared as bytes */
    question->collective = ask->collective;
    question->root = ask->root;
    question->block_bytes = tally->most[0];
    for (int slot = 0; slot < 2; slot++) {
        question->packed[slot] = tally->says & GYRE_SAYS_PACKED << slot;
        question->hidden[slot] = tally->says & GYRE_SAYS_HIDDEN << slot;
    }
    question->may_fuse = line->placement->may_fuse && ask->form == GYRE_BLOCKING && !traits->varies &&
                         gyre_settings.driver != GYRE_DRIVER_STEPPED;
    question->in_order = gyre_settings.reproducible && gyre_type_is_floating(ask->type);
    question->algorithm = ask->algorithm ? ask->algorithm : gyre_process.rule(ask->collective, tally->most[0]);
    question->device_budget = gyre_settings.scratch_size - gyre_min(tally->most[1], gyre_settings.scratch_size);
    question->host_budget = gyre_settings.host_scratch_size;
}

static gyre_status_t find_plan(gyre_line_t *line, gyre_plan_t *plan)
{
    gyre_cache_t *cache = line->cache;
    gyre_question_t question;
    pose(line, &question);
    for (int i = 0; cache && i < GYRE_CACHED_PLANS; i++) {
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): the padding is zeroed */
        if (memcmp(&cache->plans[i].question, &question, sizeof question) == 0) {
            *plan = cache->plans[i].plan;
            return GYRE_OK;
        }
    }
    gyre_status_t status = gyre_plan_choose(&line->placement->shape, &question, plan);
    if (status == GYRE_OK && cache) {
        unsigned at = cache->plans_added++ % GYRE_CACHED_PLANS;
        memcpy(&cache->plans[at].question, &question, sizeof question);
        cache->plans[at].plan = *plan;
    }
    return status;
}

static void study(gyre_prepared_t *prepared)
{
    const gyre_schedule_t *schedule = &prepared->schedule;
    prepared->widest = 0;
    prepared->waits = false;
    for (const gyre_lane_t *lane = schedule->lanes; lane < schedule->lanes + schedule->lane_count; lane++) {
        for (int i = 0, width = 0; i < lane->count; i++) {
            width = (lane->steps[i].opens_stage ? 0 : width) + (lane->steps[i].kind >= GYRE_STEP_SEND);
            prepared->widest = width > prepared->widest ? width : prepared->widest;
            prepared->waits |= lane->steps[i].kind == GYRE_STEP_WAIT;
        }
    }
}

static gyre_prepared_t *find_schedule(gyre_line_t *line, const gyre_recipe_t *recipe)
{
    gyre_cache_t *cache = line->cache;
    for (gyre_prepared_t *prepared = cache->schedules; prepared < cache->schedules + GYRE_CACHED_SCHEDULES; prepared++)
        if (prepared->built && memcmp(&prepared->recipe, recipe, sizeof *recipe) == 0)
            return prepared;
    gyre_prepared_t *prepared = &cache->schedules[cache->schedules_added++ % GYRE_CACHED_SCHEDULES];
    if (prepared->built)
        gyre_schedule_free(&prepared->schedule);
    prepared->recipe = *recipe;
    prepared->built =
        gyre_plan_build(&line->placement->shape, recipe, line->group->courier.rank, &prepared->schedule) == GYRE_OK;
    if (!prepared->built)
        return NULL;
    study(prepared);
    return prepared;
}

static bool make_room_for_transfers(gyre_line_t *line)
{
    const gyre_job_t *job = &line->job;
    size_t room = (size_t)job->plan.depth * (size_t)job->prepared->schedule.lane_count * (size_t)job->prepared->widest;
    if (room <= line->transfer_room)
        return true;
    free(line->transfers);
    line->transfers = calloc(room, sizeof(gyre_transfer_t *));
    line->transfer_room = line->transfers ? room : 0;
    return line->transfers != NULL;
}

gyre_status_t gyre_prepare(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    if (!line->cache)
        line->cache = calloc(1, sizeof *line->cache);
    if (find_plan(line, &job->plan) != GYRE_OK)
        return gyre_line_hand_back(line, GYRE_REASON_NO_PLAN, -1);
    job->prepared = line->cache ? find_schedule(line, &job->plan.recipe) : NULL;
    if (!job->prepared || !make_room_for_transfers(line)) {
        gyre_warn("out of host memory while planning a collective");
        return GYRE_ERR_MEMORY;
    }
    line->call->algorithm = job->plan.recipe.algorithm;
    gyre_shadow_assign(line);
    gyre_call_divert(line->call, job->plan.bytes[GYRE_SLOT_HOST]      ? GYRE_DETOUR_NO_PEER_ACCESS
                                 : line->group->many_nodes            ? GYRE_DETOUR_NETWORK
                                 : job->plan.bytes[GYRE_SLOT_SCRATCH] ? GYRE_DETOUR_ALGORITHM
                                                                      : GYRE_DETOUR_NONE);
    job->fused = job->plan.fused && !job->shadows;
    bool claims = job->shadows || job->fused || line->group->many_nodes || job->plan.bytes[GYRE_SLOT_SCRATCH] ||
                  job->plan.bytes[GYRE_SLOT_HOST];
    return claims ? gyre_line_go(line, gyre_claim) : gyre_map(line);
}
