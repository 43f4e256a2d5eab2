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
    world->schedules = allocate((size_t)cluster->shape.size, sizeof *world->schedules);
    for (int rank = 0; rank < cluster->shape.size; rank++) {
        gyre_shape_t shape = cluster_shape(cluster, cluster->shape.node_of[rank]);
        if (gyre_plan_build(&shape, &plan->recipe, rank, &world->schedules[rank]) != GYRE_OK)
            return world_fail(world, "rank %d cannot build its schedule", rank);
        world->units = world->schedules[0].units;
        if (world->schedules[rank].units != world->units)
            return world_fail(world, "ranks 0 and %d cut a chunk differently", rank);
    }
    return true;
}

void world_free(world_t *world)
{
    for (int rank = 0; rank < world->cluster->shape.size; rank++)
        gyre_schedule_free(&world->schedules[rank]);
    free(world->schedules);
    free(world->lanes);
    free(world->node_lanes);
    free(world->rank_lanes);
    free(world->ends);
}

static void list_lanes(world_t *world)
{
    const gyre_shape_t *shape = &world->cluster->shape;
    size_t count = 0;
    for (int rank = 0; rank < shape->size; rank++)
        count += (size_t)world->schedules[rank].lane_count;
    world->lanes = allocate(count, sizeof *world->lanes);
    world->node_lanes = allocate((size_t)shape->node_count + 1, sizeof *world->node_lanes);
    world->rank_lanes = allocate((size_t)shape->size, sizeof *world->rank_lanes);
    for (int i = 0; i < shape->size; i++) {
        int rank = shape->ranks[i], node = shape->node_of[rank];
        const gyre_schedule_t *schedule = &world->schedules[rank];
        world->rank_lanes[rank] = world->lane_count;
        for (const gyre_lane_t *lane = schedule->lanes; lane < schedule->lanes + schedule->lane_count; lane++) {
            world->lanes[world->lane_count++] =
                (lane_t){rank, node, world->step_count, lane->steps, lane->count, schedule->places};
            world->step_count += lane->count;
        }
        world->node_lanes[node + 1] = world->lane_count;
    }
}

typedef struct {
    uint64_t wire; /* with its sender and receiver */
    end_t end;
    int stage;
} message_t;

static int compare_messages(const void *left, const void *right)
{
    const message_t *a = left, *b = right;
    if (a->wire != b->wire)
        return a->wire < b->wire ? -1 : 1;
    return a->end.step - b->end.step;
}

/* The sends or the receives, by wire and then in the order of their start, which nothing may leave open. */
static message_t *list_messages(world_t *world, int kind, size_t *count)
{
    message_t *messages = allocate((size_t)world->step_count, sizeof *messages);
    uint64_t size = (uint64_t)world->cluster->shape.size;
    *count = 0;
    for (int index = 0; index < world->lane_count; index++) {
        const lane_t *lane = &world->lanes[index];
        for (int at = 0, stage = 0; at < lane->count; at++) {
            const gyre_step_t *step = &lane->steps[at];
            stage += step->opens_stage;
            if (step->kind != kind)
                continue;
            uint64_t pair = kind == GYRE_STEP_SEND ? lane->rank * size + step->peer : step->peer * size + lane->rank;
            messages[(*count)++] = (message_t){pair * GYRE_MAX_WIRES + step->counter, {index, at}, stage};
        }
    }
    qsort(messages, *count, sizeof *messages, compare_messages);
    for (const message_t *next = messages + 1; next < messages + *count; next++)
        if (next->wire == next[-1].wire && (next->end.lane != next[-1].end.lane || next->stage == next[-1].stage))
            world_fail(world, "rank %d has two messages on one wire in no order", world->lanes[next->end.lane].rank);
    return messages;
}

bool world_link(world_t *world)
{
    list_lanes(world);
    if (world->cluster->shape.node_count == 1)
        return true;
    size_t send_count, receive_count;
    message_t *sends = list_messages(world, GYRE_STEP_SEND, &send_count);
    message_t *receives = list_messages(world, GYRE_STEP_RECEIVE, &receive_count);
    world->ends = allocate((size_t)world->step_count, sizeof *world->ends);
    if (send_count != receive_count)
        world_fail(world, "there are %zu sends but %zu receives", send_count, receive_count);
    for (size_t i = 0; i < send_count && !world->fault[0]; i++) {
        end_t send = sends[i].end, receive = receives[i].end;
        if (sends[i].wire != receives[i].wire)
            world_fail(world, "a send of rank %d, or a receive of rank %d, has no other end",
                       world->lanes[send.lane].rank, world->lanes[receive.lane].rank);
        world->ends[world->lanes[send.lane].first_step + send.step] = receive;
        world->ends[world->lanes[receive.lane].first_step + receive.step] = send;
    }
    free(sends);
    free(receives);
    return !world->fault[0];
}
