/* Work out this rank's blocks and counts so that they match every other rank's. */
#include "tests/mpi/trial/role.h"

enum { ANYONE = -100 };

/* What goes from one rank of MPI_COMM_WORLD to another, in a collective whose counts vary. */
static int varying_length(const draw_t *draw, int from, int to)
{
    bool swap = draw->in_place && from > to && to != ANYONE; /* an exchange in place is symmetric */
    random_t random = random_from(random_from(draw->key, swap ? to : from).state, swap ? from : to);
    if (random_one_in(&random, 6))
        return 0;
    return draw->grain * random_below(&random, draw->length / draw->grain + 1);
}

static void one_block(contents_t *contents, int length)
{
    contents->significant = true;
    contents->blocks = 1;
    contents->lengths[0] = length;
}

typedef enum { BY_PEER, BY_PAIR } variation_t;

static void many_blocks(contents_t *contents, const draw_t *draw, layout_t layout, const peers_t *peers, bool sending,
                        variation_t variation)
{
    one_block(contents, draw->length);
    contents->layout = layout;
    contents->blocks = peers->count;
    int self = variation == BY_PAIR ? test_rank : ANYONE;
    for (int i = 0; i < peers->count; i++) {
        int peer = peers->ranks[i];
        contents->lengths[i] = layout == LAYOUT_REGULAR          ? draw->length
                               : sending && variation == BY_PAIR ? varying_length(draw, self, peer)
                                                                 : varying_length(draw, peer, self);
    }
}

static layout_t layout_of(collective_t collective)
{
    switch (collective) {
    case ALLGATHERV:
    case ALLTOALLV:
    case GATHERV:
    case SCATTERV:
    case NEIGHBOR_ALLGATHERV:
    case NEIGHBOR_ALLTOALLV:
        return LAYOUT_VARYING;
    case ALLTOALLW:
    case NEIGHBOR_ALLTOALLW:
        return LAYOUT_TYPED;
    default:
        return LAYOUT_REGULAR;
    }
}

static int choose_root(const draw_t *draw, const group_t *group)
{
    random_t random = {draw->key};
    if (draw->group != GROUP_INTER)
        return random_below(&random, group->size);
    if (random_one_in(&random, 2) != group->first_half)
        return random_below(&random, group->sources.count);
    return random_below(&random, group->size) == group->rank ? MPI_ROOT : MPI_PROC_NULL;
}

/* The two halves of an intercommunicator must scatter vectors of the same length. */
static void share_out(role_t *role, const draw_t *draw, const group_t *group)
{
    bool inter = draw->group == GROUP_INTER;
    int total = 0;
    for (int i = 0; i < group->size; i++) {
        role->shares[i] = inter                                ? draw->length * group->sources.count
                          : draw->collective == REDUCE_SCATTER ? varying_length(draw, i, ANYONE)
                                                               : draw->length;
        total += role->shares[i];
    }
    role->result_length = role->shares[group->rank];
    one_block(&role->send, total);
    one_block(&role->receive, draw->in_place ? total : role->result_length);
}

static void assign_blocks(role_t *role, const draw_t *draw, const group_t *group)
{
    layout_t layout = layout_of(draw->collective);
    int own = layout == LAYOUT_REGULAR ? draw->length : varying_length(draw, test_rank, ANYONE);
    switch (draw->collective) {
    case BARRIER:
        break;
    case BCAST:
        one_block(&role->receive, own);
        break;
    case ALLREDUCE:
    case EXSCAN:
    case REDUCE:
    case SCAN:
    case REDUCE_LOCAL:
        one_block(&role->send, own);
        one_block(&role->receive, own);
        break;
    case REDUCE_SCATTER:
    case REDUCE_SCATTER_BLOCK:
        share_out(role, draw, group);
        break;
    case ALLGATHER:
    case ALLGATHERV:
    case GATHER:
    case GATHERV:
    case NEIGHBOR_ALLGATHER:
    case NEIGHBOR_ALLGATHERV:
        one_block(&role->send, own);
        many_blocks(&role->receive, draw, layout, &group->sources, false, BY_PEER);
        break;
    case SCATTER:
    case SCATTERV:
        many_blocks(&role->send, draw, layout, &group->destinations, true, BY_PEER);
        one_block(&role->receive, own);
        break;
    default:
        many_blocks(&role->send, draw, layout, &group->destinations, true, BY_PAIR);
        many_blocks(&role->receive, draw, layout, &group->sources, false, BY_PAIR);
    }
}

role_t role_of(const draw_t *draw, const group_t *group)
{
    contents_t empty = {.element = draw->reduction.element, .grain = draw->grain};
    role_t role = {empty, empty, choose_root(draw, group), draw->in_place, draw->length, {0}};
    assign_blocks(&role, draw, group);

    collective_t collective = draw->collective;
    bool scatters = collective == SCATTER || collective == SCATTERV;
    contents_t *of_root = scatters ? &role.send : &role.receive, *of_all = scatters ? &role.receive : &role.send;
    if (scatters || collective == GATHER || collective == GATHERV || collective == REDUCE) {
        of_root->significant = role.root == (draw->group == GROUP_INTER ? MPI_ROOT : group->rank);
        of_all->significant = role.root >= 0;
        role.in_place &= of_root->significant;
    }
    of_all->significant &= !role.in_place;
    return role;
}
