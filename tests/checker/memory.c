/* Lay out the buffers of a trial, fill the inputs, and compare the outputs with a serial loop. */
#include "tests/checker/memory.h"

enum { NO_BLOCK = -1 };

static const gyre_schedule_key_t *key_of(const memory_t *memory)
{
    return &memory->world->plan.key;
}

static int count_blocks(const memory_t *memory, int slot)
{
    const gyre_traits_t *traits = &gyre_traits[key_of(memory)->collective];
    return (slot == GYRE_SLOT_INPUT ? traits->many_inputs : traits->many_outputs) ? memory->world->cluster->map.size
                                                                                  : 1;
}

/* The table at the top of collective.h. */
static bool has_buffer(const gyre_schedule_key_t *key, int rank, int slot)
{
    const gyre_traits_t *traits = &gyre_traits[key->collective];
    bool input = slot == GYRE_SLOT_INPUT;
    if (key->collective == GYRE_BCAST)
        return input == (rank == key->root);
    if (key->collective == GYRE_EXSCAN)
        return input || rank > 0;
    return !traits->rooted || rank == key->root || input != traits->many_inputs;
}

static int block_length(const memory_t *memory, int rank, int slot, int block)
{
    const gyre_traits_t *traits = &gyre_traits[key_of(memory)->collective];
    if (!has_buffer(key_of(memory), rank, slot) || block >= count_blocks(memory, slot))
        return NO_BLOCK;
    int longest = memory->trial->length;
    if (!traits->varies)
        return longest;
    uint64_t sender = slot == GYRE_SLOT_INPUT ? rank : block, receiver = slot == GYRE_SLOT_INPUT ? block : rank;
    uint64_t key = (traits->many_outputs ? sender << 32 : 0) | (traits->many_inputs ? receiver : 0);
    int length = (int)(scramble(key + memory->trial->seed) / 2 % (uint32_t)(2 * longest));
    return length < longest ? length : longest;
}

static cell_t *user_block(const memory_t *memory, int rank, int slot, int block)
{
    const gyre_schedule_key_t *key = key_of(memory);
    const gyre_traits_t *traits = &gyre_traits[key->collective];
    if (memory->trial->in_place && (!traits->rooted || rank == key->root)) {
        bool sums = key->collective == GYRE_ALLREDUCE || key->collective == GYRE_REDUCE;
        if (sums || (traits->many_outputs && !traits->many_inputs)) {
            block = slot == GYRE_SLOT_INPUT && !sums ? rank : block;
            slot = GYRE_SLOT_OUTPUT;
        } else if (traits->rooted && traits->many_inputs) {
            block = slot == GYRE_SLOT_OUTPUT ? rank : block;
            slot = GYRE_SLOT_INPUT;
        }
    }
    size_t index = (size_t)rank * (size_t)count_blocks(memory, slot) + (size_t)block;
    return memory->cells + memory->slot_start[slot] + index * (size_t)memory->trial->length;
}

static symbol_t given(int rank, int block, int granule)
{
    uint32_t hash = scramble((uint64_t)rank << 44 | (uint64_t)block << 24 | (uint64_t)granule | 1ULL << 63);
    return (symbol_t){hash, hash};
}

/* Granules of a work slot, in a chunk that is smaller than the plan's. */
static size_t work_room(const memory_t *memory, int slot)
{
    const gyre_plan_t *plan = &memory->world->plan;
    return plan->bytes[slot] * (size_t)memory->chunk / plan->chunk;
}

void memory_init(memory_t *memory, world_t *world, const trial_t *trial)
{
    int size = world->cluster->map.size;
    *memory = (memory_t){.world = world, .trial = trial, .chunk = trial->unit * world->units};
    for (int slot = 0; slot < GYRE_SLOTS; slot++) {
        int granules =
            slot <= GYRE_SLOT_OUTPUT ? count_blocks(memory, slot) * trial->length : (int)work_room(memory, slot);
        memory->slot_start[slot + 1] = memory->slot_start[slot] + (size_t)size * (size_t)granules;
    }
    memory->cells = allocate(memory->slot_start[GYRE_SLOTS], sizeof *memory->cells);
    for (int rank = 0; rank < size; rank++) {
        for (int block = 0; block < count_blocks(memory, GYRE_SLOT_INPUT); block++) {
            cell_t *cells = user_block(memory, rank, GYRE_SLOT_INPUT, block);
            for (int at = block_length(memory, rank, GYRE_SLOT_INPUT, block) - 1; at >= 0; at--)
                cells[at].symbol = given(rank, block, at);
        }
        for (int at = 0; world->plan.key.collective == GYRE_REDUCE_LOCAL && at < trial->length; at++)
            user_block(memory, rank, GYRE_SLOT_OUTPUT, 0)[at].symbol = given(rank, 1, at);
    }
}

void memory_free(memory_t *memory)
{
    free(memory->cells);
}

int memory_measure(const memory_t *memory, const gyre_span_t *span, int *unit)
{
    const gyre_place_t *start = &span->start;
    int length = start->slot <= GYRE_SLOT_OUTPUT ? block_length(memory, start->rank, start->slot, start->block) : 0;
    if (length == NO_BLOCK) {
        world_fail(memory->world, "a span names a block that rank %d does not have", start->rank);
        return -1;
    }
    size_t unit_bytes, bytes = span_bytes(memory->world, span, (size_t)length * GYRE_UNIT_ALIGNMENT,
                                          (size_t)memory->chunk * GYRE_UNIT_ALIGNMENT, &unit_bytes);
    *unit = (int)(unit_bytes / GYRE_UNIT_ALIGNMENT);
    return (int)(bytes / GYRE_UNIT_ALIGNMENT);
}

cell_t *memory_find(const memory_t *memory, const gyre_place_t *place, int unit, int count)
{
    int at = place->unit * unit;
    if (place->slot <= GYRE_SLOT_OUTPUT) {
        if (at + count <= block_length(memory, place->rank, place->slot, place->block))
            return user_block(memory, place->rank, place->slot, place->block) + at;
    } else {
        size_t room = work_room(memory, place->slot);
        size_t begin = (size_t)place->block * (size_t)memory->chunk + (size_t)at;
        if (begin + (size_t)count <= room)
            return memory->cells + memory->slot_start[place->slot] + (size_t)place->rank * room + begin;
    }
    world_fail(memory->world, "a step runs past the end of slot %d of rank %d", place->slot, place->rank);
    return NULL;
}

/* `before` is what the rank before this one had to hold, if there was one. */
static symbol_t expected(const memory_t *memory, int rank, int block, int at, const symbol_t *before)
{
    const gyre_schedule_key_t *key = key_of(memory);
    const gyre_traits_t *traits = &gyre_traits[key->collective];
    int input_block = traits->many_inputs ? rank : 0;
    if (!traits->reduces)
        return given(traits->many_outputs ? block : key->root, input_block, at);
    if (key->collective == GYRE_REDUCE_LOCAL)
        return combine(given(rank, 0, at), given(rank, 1, at));
    if (key->collective == GYRE_SCAN || key->collective == GYRE_EXSCAN) {
        symbol_t last = given(rank - (key->collective == GYRE_EXSCAN), 0, at);
        return before ? combine(*before, last) : last;
    }
    if (before && !traits->many_inputs)
        return *before;
    symbol_t sum = given(0, input_block, at);
    for (int giver = 1; giver < memory->world->cluster->map.size; giver++)
        sum = combine(sum, given(giver, input_block, at));
    return sum;
}

static bool verify_block(const memory_t *memory, int rank, int block, symbol_t *wanted)
{
    const gyre_schedule_key_t *key = key_of(memory);
    const cell_t *cells = user_block(memory, rank, GYRE_SLOT_OUTPUT, block);
    for (int at = block_length(memory, rank, GYRE_SLOT_OUTPUT, block) - 1; at >= 0; at--) {
        symbol_t found = cells[at].symbol;
        wanted[at] = expected(memory, rank, block, at, wanted[at].tree ? &wanted[at] : NULL);
        if (found.sum != wanted[at].sum || found.tree == 0)
            return world_fail(memory->world, "wrong contents in block %d of rank %d, granule %d", block, rank, at);
        if ((key->in_order || key->collective == GYRE_REDUCE_LOCAL) && found.tree != wanted[at].tree)
            return world_fail(memory->world, "rank %d has a sum that was not made in rank order", rank);
        if (key->collective == GYRE_ALLREDUCE &&
            found.tree != user_block(memory, 0, GYRE_SLOT_OUTPUT, 0)[at].symbol.tree)
            return world_fail(memory->world, "ranks 0 and %d may get different bits", rank);
    }
    return true;
}

bool memory_verify(const memory_t *memory)
{
    symbol_t *wanted = allocate((size_t)memory->trial->length, sizeof *wanted);
    bool right = true;
    for (int rank = 0; rank < memory->world->cluster->map.size; rank++)
        for (int block = 0; right && has_buffer(key_of(memory), rank, GYRE_SLOT_OUTPUT) &&
                            block < count_blocks(memory, GYRE_SLOT_OUTPUT);
             block++)
            right = verify_block(memory, rank, block, wanted);
    free(wanted);
    return right;
}
