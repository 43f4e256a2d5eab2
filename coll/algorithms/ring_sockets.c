/* Allreduce over two sockets, with a ring on each. One ring through both would send nearly twice the vector each way
 * over the slow link between them; this sends it once.
 *
 *     0 ──▶ 1 ──▶ 2 ──┐      A piece is reduced round both rings at once. The launcher at its end on the far socket
 *     ┊     ┊     ┊          hands the sum to its partner, the piece's owner, which hands the result back,
 *     3 ──▶ 4 ──▶ 5 ──┐      and both spread it round their rings. Each socket's pieces are a channel.
 *
 * All goes through mailboxes, since the links are much slower than memory.
 */
#include "coll/algorithms/cost.h"
#include "coll/algorithms/task.h"

enum { SOCKETS = 2, VARIANT = GYRE_FABRIC_RINGS };
enum { SUMS, FAR_SUMS, RESULTS, BLOCKS };

typedef struct {
    int size;
    uint8_t order[SOCKETS][GYRE_FABRIC_MEMBERS];
} rings_t;

typedef struct {
    int size;
    int position;
    int previous;
    int next;
    int partner;
    bool owns; /* this channel's pieces are on this launcher's socket */
} seat_t;

/* Splits the fabric's first ring. False unless that gives two of one size. */
static bool find_rings(const gyre_fabric_t *fabric, rings_t *rings)
{
    int counts[SOCKETS] = {0};
    for (int at = 0; at < fabric->size; at++) {
        int launcher = fabric->ring[0].order[at], socket = fabric->link[0][launcher].kind == GYRE_LINK_SYSTEM;
        rings->order[socket][counts[socket]++] = (uint8_t)launcher;
    }
    rings->size = counts[0];
    return counts[0] == counts[1] && counts[0] > 1;
}

static int unit_at(const gyre_builder_t *b, const seat_t *seat, int behind)
{
    return b->channel * seat->size + (seat->position + seat->size - behind) % seat->size;
}

static int counter(const gyre_builder_t *b, bool across)
{
    return across * SOCKETS + b->channel;
}

static void from(gyre_builder_t *b, const seat_t *seat, int launcher, int block, int unit)
{
    gyre_build_wait(b, launcher, counter(b, launcher == seat->partner));
    gyre_build_from(b, gyre_mailbox(b, launcher, b->launcher, block * b->units + unit));
}

/* Completes a move with the mailboxes of the next launcher and of the partner as targets, where a block is given. */
static void pass_on(gyre_builder_t *b, const seat_t *seat, int unit, int next_block, int partner_block)
{
    if (next_block >= 0)
        gyre_build_to(b, gyre_mailbox(b, b->launcher, seat->next, next_block * b->units + unit));
    if (partner_block >= 0)
        gyre_build_to(b, gyre_mailbox(b, b->launcher, seat->partner, partner_block * b->units + unit));
    gyre_build_move(b, gyre_slice(b, unit, 1));
    if (next_block >= 0)
        gyre_build_signal(b, seat->next, counter(b, false));
    if (partner_block >= 0)
        gyre_build_signal(b, seat->partner, counter(b, true));
}

static void build_channel(gyre_builder_t *b, const seat_t *seat)
{
    for (int hop = 0; hop < seat->size; hop++) {
        int unit = unit_at(b, seat, hop + 1);
        bool last = hop == seat->size - 1;
        if (hop > 0)
            from(b, seat, seat->previous, SUMS, unit);
        if (last && seat->owns)
            from(b, seat, seat->partner, FAR_SUMS, unit);
        gyre_build_from_inputs(b, b->launcher, 0, unit);
        if (last && seat->owns) {
            gyre_build_to_outputs(b, b->launcher, 0, unit);
            pass_on(b, seat, unit, RESULTS, RESULTS);
        } else {
            pass_on(b, seat, unit, last ? -1 : SUMS, last ? FAR_SUMS : -1);
        }
    }
    for (int hop = seat->owns; hop < seat->size; hop++) {
        int unit = unit_at(b, seat, hop);
        from(b, seat, hop == 0 ? seat->partner : seat->previous, RESULTS, unit);
        gyre_build_to_outputs(b, b->launcher, 0, unit);
        pass_on(b, seat, unit, hop < seat->size - 1 ? RESULTS : -1, -1);
    }
}

static void build(gyre_builder_t *b)
{
    rings_t rings = {0};
    find_rings(b->map->fabric, &rings);
    for (int socket = 0, size = rings.size; socket < SOCKETS; socket++) {
        const uint8_t *order = rings.order[socket];
        for (int at = 0; at < size; at++) {
            for (int channel = 0; order[at] == b->launcher && channel < SOCKETS; channel++) {
                gyre_build_channel(b, channel);
                build_channel(b, &(seat_t){size, at, order[(at + size - 1) % size], order[(at + 1) % size],
                                           rings.order[!socket][at], channel == socket});
            }
        }
    }
}

static bool demand(const gyre_rank_map_t *map, const gyre_schedule_key_t *key, gyre_demand_t *demand)
{
    rings_t rings;
    if (key->variant != VARIANT || key->collective != GYRE_ALLREDUCE || key->in_order || !key->pushes ||
        gyre_map_launchers(map) == 1 || map->crowd > 1 || !find_rings(map->fabric, &rings))
        return false;
    int size = rings.size, units = SOCKETS * size;
    gyre_edges_t round = {0}, across = {0};
    for (int i = 0; i < units; i++) {
        const uint8_t *order = rings.order[i / size];
        int launcher = order[i % size], next = order[(i + 1) % size], partner = rings.order[i < size][i % size];
        gyre_edges_add(&round, map, launcher, next, map->fabric->link[launcher][next].rate);
        gyre_edges_add(&across, map, launcher, partner, map->fabric->link[launcher][partner].rate);
    }
    double going_round = 2.0 * (size - 1) / size * round.pace;
    *demand = (gyre_demand_t){.units = units,
                              .work[GYRE_SLOT_SCRATCH] = round.direct || across.direct ? BLOCKS * units : 0,
                              .work[GYRE_SLOT_HOST] = round.through_host || across.through_host ? BLOCKS * units : 0,
                              .channels = SOCKETS,
                              .moves = units + 1,
                              .channel_moves = units,
                              .busy = fmax(going_round + round.pace / size, across.pace),
                              .path = going_round + across.pace,
                              .passes = 4.0 * (units - 1) / units};
    return true;
}

const gyre_method_t gyre_ring_sockets = {GYRE_ALGORITHM_RING, false, VARIANT + 1, demand, build};
