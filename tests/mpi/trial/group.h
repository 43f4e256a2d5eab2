/* The communicators that the property test draws. */
#pragma once

#include "tests/mpi/support/harness.h"

typedef enum {
    GROUP_WORLD,
    GROUP_SELF,
    GROUP_ALTERNATE, /* even and odd ranks, in reverse order */
    GROUP_UNEVEN,    /* the first rank alone, and the others rotated */
    GROUP_NEW,       /* made for one case, so it starts cold */
    GROUP_INTER,
    GROUP_GRID,  /* Cartesian, with missing neighbours at its edges */
    GROUP_GRAPH, /* directed, with loops, and a rank that has no neighbours */
    GROUP_KINDS
} group_kind_t;

extern const char *const group_names[GROUP_KINDS];

/* Ranks of MPI_COMM_WORLD, or MPI_PROC_NULL. */
typedef struct {
    int count;
    int ranks[TEST_MAX_RANKS];
} peers_t;

typedef struct {
    MPI_Comm comm;
    MPI_Comm twin; /* the same ranks, for the reference: it never sees device memory */
    int rank, size;
    bool first_half; /* of an intercommunicator */
    peers_t sources, destinations;
} group_t;

group_t group_create(group_kind_t kind);
void group_destroy(group_t *group);
