/* Make each kind of communicator, and list whom it sends to and receives from. */
#include "tests/mpi/trial/group.h"

const char *const group_names[GROUP_KINDS] = {"world", "self", "alternate", "uneven", "new", "inter", "grid", "graph"};

static MPI_Comm split(int colour, int key)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm);
    return comm;
}

static MPI_Comm join_halves(group_t *group)
{
    int boundary = (test_size + 2) / 3;
    group->first_half = test_rank < boundary;
    MPI_Comm half = split(group->first_half, 0), comm;
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, group->first_half ? boundary : 0, 0, &comm);
    MPI_Comm_free(&half);
    return comm;
}

/* MPI leaves open which block is whose where one rank is both neighbours, so such a dimension does not wrap. */
static MPI_Comm make_grid(group_t *group)
{
    int sizes[2] = {0, 0};
    MPI_Comm comm;
    MPI_Dims_create(test_size, 2, sizes);
    MPI_Cart_create(MPI_COMM_WORLD, 2, sizes, (int[]){sizes[0] > 2, false}, false, &comm);
    int *ranks = group->sources.ranks;
    MPI_Cart_shift(comm, 0, 1, &ranks[0], &ranks[1]);
    MPI_Cart_shift(comm, 1, 1, &ranks[2], &ranks[3]);
    group->sources.count = 4;
    group->destinations = group->sources;
    return comm;
}

static bool has_edge(int from, int to)
{
    enum { ISOLATED = 2 };
    return from != ISOLATED && to != ISOLATED && (from + 2 * to) % 3 != 1;
}

static MPI_Comm make_graph(group_t *group)
{
    peers_t *in = &group->sources, *out = &group->destinations;
    int weights[TEST_MAX_RANKS] = {0};
    for (int rank = test_size - 1; rank >= 0; rank--) {
        if (has_edge(rank, test_rank))
            in->ranks[in->count++] = rank;
        if (has_edge(test_rank, rank))
            out->ranks[out->count++] = rank;
    }
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in->count, in->ranks, weights, out->count, out->ranks, weights,
                                   MPI_INFO_NULL, false, &comm);
    return comm;
}

static MPI_Comm make(group_kind_t kind, group_t *group)
{
    switch (kind) {
    case GROUP_WORLD:
        return MPI_COMM_WORLD;
    case GROUP_SELF:
        return MPI_COMM_SELF;
    case GROUP_ALTERNATE:
        return split(test_rank % 2, -test_rank);
    case GROUP_UNEVEN:
        return split(test_rank == 0, (test_rank + 1) % test_size);
    case GROUP_NEW:
        return split(0, -test_rank);
    case GROUP_INTER:
        return join_halves(group);
    case GROUP_GRID:
        return make_grid(group);
    default:
        return make_graph(group);
    }
}

static peers_t list_members(MPI_Comm comm, bool remote)
{
    MPI_Group members, world;
    (remote ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &members);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    peers_t peers;
    MPI_Group_size(members, &peers.count);
    for (int rank = 0; rank < peers.count; rank++)
        MPI_Group_translate_ranks(members, 1, &rank, world, &peers.ranks[rank]);
    MPI_Group_free(&members);
    MPI_Group_free(&world);
    return peers;
}

group_t group_create(group_kind_t kind)
{
    group_t group = {0};
    group.comm = make(kind, &group);
    MPI_Comm_dup(group.comm, &group.twin);
    MPI_Comm_rank(group.comm, &group.rank);
    MPI_Comm_size(group.comm, &group.size);
    if (kind < GROUP_GRID)
        group.sources = group.destinations = list_members(group.comm, kind == GROUP_INTER);
    return group;
}

void group_destroy(group_t *group)
{
    MPI_Comm_free(&group->twin);
    if (group->comm != MPI_COMM_WORLD && group->comm != MPI_COMM_SELF)
        MPI_Comm_free(&group->comm);
    *group = (group_t){0};
}
