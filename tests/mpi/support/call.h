/* Any collective call, in any form, as data. */
#pragma once

#include <mpi.h>

typedef enum {
    ALLGATHER,
    ALLGATHERV,
    ALLREDUCE,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    BARRIER,
    BCAST,
    EXSCAN,
    GATHER,
    GATHERV,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    SCATTER,
    SCATTERV,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    REDUCE_LOCAL,
    COLLECTIVES
} collective_t;

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } form_t;

extern const char *const collective_names[COLLECTIVES];
extern const char *const form_names[FORMS];

/* The arguments that describe one buffer. A collective reads those that it has. */
typedef struct {
    void *at;
    int count;
    MPI_Datatype type;
    const int *counts, *displacements;
    const MPI_Aint *wide_displacements;
    const MPI_Datatype *types;
} operand_t;

/* Bcast's buffer, and a reduction's count and type, are those of `receive`. */
typedef struct {
    collective_t collective;
    form_t form;
    operand_t send, receive;
    MPI_Op op;
    int root;
    MPI_Comm comm;
} call_t;

/* Makes the call. The request is null after a blocking call, and not yet started after a persistent one. */
MPI_Request call_issue(const call_t *call);

/* Makes the call, starts it if it is persistent, and waits for its end. An error fails the test. */
void call_complete(const call_t *call);

/* The same, but gives the class of the first error, if the communicator's errors return. */
int call_try(const call_t *call);
