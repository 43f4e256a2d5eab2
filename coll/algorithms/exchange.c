/* Gather, scatter and alltoall between nodes: every block goes straight to the rank that wants it.
 *
 * A rank sends to the node d ahead and receives from the node d behind. It takes a few distances at a time, a wave, so
 * the messages in flight and the memory for them do not grow with the job. One channel does that, and another runs the
 * direct algorithm for the blocks that stay on the node.
 *
 *     rank ─┐                    Merged: one rank of a node reads the blocks that all of its ranks have for one
 *     rank ─┼─▶ rank ══▶ rank    receiver, and sends them as one message. The receiver's place on its node picks the
 *     rank ─┘                    sender, so the message stays on a rail.
 */
#include "coll/algorithms/cost.h"
#include "coll/algorithms/task.h"

enum { SEPARATE, MERGED, VARIANTS };
enum { WAVE_MESSAGES = 32, NETWORK_CHANNEL = 1 };
enum { BLOCKS_PER_POST = 4 }; /* packing and unpacking so many takes the host as long as a message; an estimate */

typedef enum { PACK, TRANSFER, UNPACK } phase_t;

static int wave_width(const gyre_rank_map_t *map, const gyre_schedule_key_t *key)
{
    int width = key->variant == MERGED ? WAVE_MESSAGES : (WAVE_MESSAGES + map->most - 1) / map->most;
    return width < map->node_count - 1 ? width : map->node_count - 1;
}

/* Blocks that a wave sends. Merging for a larger node gives some senders one receiver more than their share. */
static int count_outgoing(const gyre_rank_map_t *map, const gyre_schedule_key_t *key)
{
    bool uneven = key->variant == MERGED && map->fewest < map->most;
    return wave_width(map, key) * map->most * (uneven ? 2 : 1);
}

static bool flows(const gyre_builder_t *b, int from, int to)
{
    return !b->traits->rooted || (b->traits->many_inputs ? from : to) == b->key->root;
}

static gyre_place_t net(const gyre_builder_t *b, int block)
{
    return gyre_work(b, b->rank, GYRE_SLOT_NET, block);
}

/* These two return the next free block of the net slot. */
static int send_to_node(gyre_builder_t *b, phase_t phase, int node, int block)
{
    bool merged = b->key->variant == MERGED;
    int givers = merged ? b->locals : 1;
    for (int local = merged ? b->launcher : 0; local < gyre_map_node_size(b->map, node); local += givers) {
        int to = gyre_map_rank(b->map, node, local);
        if (!flows(b, b->rank, to))
            continue;
        gyre_span_t span = {net(b, block), givers};
        for (int giver = 0; giver < givers; giver++) {
            gyre_place_t input =
                gyre_input(merged ? b->local_rank[giver] : b->rank, b->traits->many_inputs ? to : 0, 0);
            if (phase == PACK)
                gyre_build_copy(b, (gyre_span_t){input, 1}, input, net(b, block + giver));
            if (!merged)
                span.start = input;
        }
        if (phase == TRANSFER)
            gyre_build_send(b, span, net(b, block), to, 0);
        block += givers;
    }
    return block;
}

static int receive_from_node(gyre_builder_t *b, phase_t phase, int node, int block)
{
    bool merged = b->key->variant == MERGED;
    int givers = gyre_map_node_size(b->map, node);
    if (merged && phase == TRANSFER)
        gyre_build_receive(b, (gyre_span_t){net(b, block), givers}, net(b, block),
                           gyre_map_rank(b->map, node, b->launcher % givers), 0);
    for (int local = 0; local < givers; local++) {
        int from = gyre_map_rank(b->map, node, local);
        if (!flows(b, from, b->rank))
            continue;
        gyre_span_t span = {gyre_output(b->rank, b->traits->many_outputs ? from : 0, 0), 1};
        if (phase == UNPACK)
            gyre_build_copy(b, span, net(b, block), span.start);
        else if (!merged)
            gyre_build_receive(b, span, net(b, block), from, 0);
        block++;
    }
    return block;
}

/* One wave's unpacking and the next one's packing use different blocks, and share a stage. */
static void add_wave(gyre_builder_t *b, int first, int end)
{
    int nodes = b->map->node_count;
    for (phase_t phase = PACK; phase <= UNPACK; phase++) {
        int outgoing = 0, incoming = b->traits->rooted ? 0 : count_outgoing(b->map, b->key);
        for (int distance = first; distance < end && distance < nodes; distance++) {
            if (phase != PACK)
                incoming = receive_from_node(b, phase, (b->node + nodes - distance) % nodes, incoming);
            if (phase != UNPACK)
                outgoing = send_to_node(b, phase, (b->node + distance) % nodes, outgoing);
        }
    }
}

static void build(gyre_builder_t *b)
{
    if (!b->traits->rooted || b->map->node_of[b->key->root] == b->node)
        gyre_direct.build(b);
    gyre_build_channel(b, NETWORK_CHANNEL);
    int width = wave_width(b->map, b->key);
    for (int first = 1; first < b->map->node_count; first += width)
        add_wave(b, first, first + width);
}

static bool demand(const gyre_rank_map_t *map, const gyre_schedule_key_t *key, gyre_demand_t *demand)
{
    const gyre_traits_t *traits = &gyre_traits[key->collective];
    bool merged = key->variant == MERGED, all_to_all = traits->many_inputs && traits->many_outputs;
    if (!all_to_all && (!traits->rooted || gyre_is_vector(key->collective)))
        return false;
    if (merged && (!all_to_all || map->most == 1 || gyre_tasks_relay(map, key)))
        return false;
    int width = wave_width(map, key), waves = (map->node_count - 1 + width - 1) / width;
    int remote = map->size - map->fewest;
    double sent = remote * (merged ? (double)map->most / map->fewest : 1);
    double net_time = sent * gyre_pace(map->net_rate) * (merged && traits->varies ? GYRE_COST_PADDING : 1);
    double local_time = (map->most - 1 + (merged ? sent : 0)) * gyre_pace(map->port_rate);
    *demand = (gyre_demand_t){.units = 1,
                              .work[GYRE_SLOT_NET] = count_outgoing(map, key) + (all_to_all ? width * map->most : 0),
                              .channels = 2,
                              .moves = waves + 1,
                              .messages = waves,
                              .channel_moves = waves + 1,
                              .posts = (merged ? map->node_count - 1 : remote) + remote / BLOCKS_PER_POST,
                              .busy = fmax(net_time, local_time),
                              .path = fmax(net_time + (merged ? local_time : 0), local_time) +
                                      remote * gyre_cost_staging(map),
                              .passes = 2.0 * remote};
    gyre_tasks_demand(map, key, traits->many_outputs ? map->most : 1, demand);
    return true;
}

const gyre_method_t gyre_exchange = {GYRE_ALGORITHM_DIRECT, true, VARIANTS, demand, build};
