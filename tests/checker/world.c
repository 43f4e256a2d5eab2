/* Build every rank's schedule, and match sends with receives. */
#include "tests/checker/world.h"

#include <stdarg.h>
#include <stdio.h>

bool world_fail(world_t *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!world->fault[0])
        vsnprintf(world->fault, sizeof world->fault, format, arguments);
    va_end(arguments);
    return false;
}

bool world_build(world_t *world, const cluster_t *cluster, const gyre_plan_t *plan)
{
    *world = (world_t){.cluster = cluster, .plan = *plan};
    world->schedules = allocate((size_t)cluster->map.size, sizeof *world->schedules);
    for (int rank = 0; rank < cluster->map.size; rank++) {
        gyre_rank_map_t map = cluster_shape(cluster, cluster->map.node_of[rank]);
        if (gyre_plan_build(&map, &plan->key, rank, &world->schedules[rank]) != GYRE_OK)
            return world_fail(world, "rank %d cannot build its schedule", rank);
        world->units = world->schedules[0].units;
        if (world->schedules[rank].units != world->units)
            return world_fail(world, "ranks 0 and %d cut a chunk differently", rank);
    }
    return true;
}

void world_free(world_t *world)
{
    for (int rank = 0; rank < world->cluster->map.size; rank++)
        gyre_schedule_free(&world->schedules[rank]);
    free(world->schedules);
    free(world->channels);
    free(world->node_channels);
    free(world->rank_channels);
    free(world->ends);
}

static void list_channels(world_t *world)
{
    const gyre_rank_map_t *map = &world->cluster->map;
    size_t count = 0;
    for (int rank = 0; rank < map->size; rank++)
        count += (size_t)world->schedules[rank].channel_count;
    world->channels = allocate(count, sizeof *world->channels);
    world->node_channels = allocate((size_t)map->node_count + 1, sizeof *world->node_channels);
    world->rank_channels = allocate((size_t)map->size, sizeof *world->rank_channels);
    for (int i = 0; i < map->size; i++) {
        int rank = map->ranks[i], node = map->node_of[rank];
        const gyre_schedule_t *schedule = &world->schedules[rank];
        world->rank_channels[rank] = world->channel_count;
        for (const gyre_channel_t *channel = schedule->channels; channel < schedule->channels + schedule->channel_count;
             channel++) {
            world->channels[world->channel_count++] =
                (channel_t){rank, node, world->step_count, channel->steps, channel->count, schedule->places};
            world->step_count += channel->count;
        }
        world->node_channels[node + 1] = world->channel_count;
    }
}

typedef struct {
    uint64_t tag; /* with its sender and receiver */
    end_t end;
    int stage;
} message_t;

static int compare_messages(const void *left, const void *right)
{
    const message_t *a = left, *b = right;
    if (a->tag != b->tag)
        return a->tag < b->tag ? -1 : 1;
    return a->end.step - b->end.step;
}

/* The sends or the receives, by tag and then in the order of their start, which nothing may leave open. */
static message_t *list_messages(world_t *world, int kind, size_t *count)
{
    message_t *messages = allocate((size_t)world->step_count, sizeof *messages);
    uint64_t size = (uint64_t)world->cluster->map.size;
    *count = 0;
    for (int index = 0; index < world->channel_count; index++) {
        const channel_t *channel = &world->channels[index];
        for (int at = 0, stage = 0; at < channel->count; at++) {
            const gyre_step_t *step = &channel->steps[at];
            stage += step->opens_stage;
            if (step->kind != kind)
                continue;
            uint64_t pair =
                kind == GYRE_STEP_SEND ? channel->rank * size + step->peer : step->peer * size + channel->rank;
            messages[(*count)++] = (message_t){pair * GYRE_MAX_TAGS + step->counter, {index, at}, stage};
        }
    }
    qsort(messages, *count, sizeof *messages, compare_messages);
    for (const message_t *next = messages + 1; next < messages + *count; next++)
        if (next->tag == next[-1].tag && (next->end.channel != next[-1].end.channel || next->stage == next[-1].stage))
            world_fail(world, "rank %d has two messages with one tag in no order",
                       world->channels[next->end.channel].rank);
    return messages;
}

bool world_link(world_t *world)
{
    list_channels(world);
    if (world->cluster->map.node_count == 1)
        return true;
    size_t send_count, receive_count;
    message_t *sends = list_messages(world, GYRE_STEP_SEND, &send_count);
    message_t *receives = list_messages(world, GYRE_STEP_RECEIVE, &receive_count);
    world->ends = allocate((size_t)world->step_count, sizeof *world->ends);
    if (send_count != receive_count)
        world_fail(world, "there are %zu sends but %zu receives", send_count, receive_count);
    for (size_t i = 0; i < send_count && !world->fault[0]; i++) {
        end_t send = sends[i].end, receive = receives[i].end;
        if (sends[i].tag != receives[i].tag)
            world_fail(world, "a send of rank %d, or a receive of rank %d, has no other end",
                       world->channels[send.channel].rank, world->channels[receive.channel].rank);
        world->ends[world->channels[send.channel].first_step + send.step] = receive;
        world->ends[world->channels[receive.channel].first_step + receive.step] = send;
    }
    free(sends);
    free(receives);
    return !world->fault[0];
}
