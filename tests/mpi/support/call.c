/* Turn a description of a call into the MPI function of that collective and form. */
#include "tests/mpi/support/call.h"

#include "tests/mpi/support/harness.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define INIT(Name) MPI_##Name##_init
#else
#include <mpi-ext.h>
#define INIT(Name) MPIX_##Name##_init
#endif

const char *const collective_names[COLLECTIVES] = {
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
    "scatterv",
    "neighbor_allgather",
    "neighbor_allgatherv",
    "neighbor_alltoall",
    "neighbor_alltoallv",
    "neighbor_alltoallw",
    "reduce_local",
};

const char *const form_names[FORMS] = {"blocking", "nonblocking", "persistent"};

#define ISSUE(Name, name, ...)                                                                                         \
    (call->form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                                             \
     : call->form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, request)                                                   \
                                 : INIT(Name)(__VA_ARGS__, MPI_INFO_NULL, request))

#define REGULAR(operand) (operand)->at, (operand)->count, (operand)->type
#define VARYING(operand) (operand)->at, (operand)->counts, (operand)->displacements, (operand)->type
#define TYPED(operand, where) (operand)->at, (operand)->counts, (operand)->where, (operand)->types

static int dispatch(const call_t *call, MPI_Request *request)
{
    const operand_t *in = &call->send, *out = &call->receive;
    MPI_Comm comm = call->comm;
    switch (call->collective) {
    case ALLGATHER:
        return ISSUE(Allgather, allgather, REGULAR(in), REGULAR(out), comm);
    case ALLGATHERV:
        return ISSUE(Allgatherv, allgatherv, REGULAR(in), VARYING(out), comm);
    case ALLREDUCE:
        return ISSUE(Allreduce, allreduce, in->at, REGULAR(out), call->op, comm);
    case ALLTOALL:
        return ISSUE(Alltoall, alltoall, REGULAR(in), REGULAR(out), comm);
    case ALLTOALLV:
        return ISSUE(Alltoallv, alltoallv, VARYING(in), VARYING(out), comm);
    case ALLTOALLW:
        return ISSUE(Alltoallw, alltoallw, TYPED(in, displacements), TYPED(out, displacements), comm);
    case BARRIER:
        return ISSUE(Barrier, barrier, comm);
    case BCAST:
        return ISSUE(Bcast, bcast, REGULAR(out), call->root, comm);
    case EXSCAN:
        return ISSUE(Exscan, exscan, in->at, REGULAR(out), call->op, comm);
    case GATHER:
        return ISSUE(Gather, gather, REGULAR(in), REGULAR(out), call->root, comm);
    case GATHERV:
        return ISSUE(Gatherv, gatherv, REGULAR(in), VARYING(out), call->root, comm);
    case REDUCE:
        return ISSUE(Reduce, reduce, in->at, REGULAR(out), call->op, call->root, comm);
    case REDUCE_SCATTER:
        return ISSUE(Reduce_scatter, reduce_scatter, in->at, out->at, out->counts, out->type, call->op, comm);
    case REDUCE_SCATTER_BLOCK:
        return ISSUE(Reduce_scatter_block, reduce_scatter_block, in->at, REGULAR(out), call->op, comm);
    case SCAN:
        return ISSUE(Scan, scan, in->at, REGULAR(out), call->op, comm);
    case SCATTER:
        return ISSUE(Scatter, scatter, REGULAR(in), REGULAR(out), call->root, comm);
    case SCATTERV:
        return ISSUE(Scatterv, scatterv, VARYING(in), REGULAR(out), call->root, comm);
    case NEIGHBOR_ALLGATHER:
        return ISSUE(Neighbor_allgather, neighbor_allgather, REGULAR(in), REGULAR(out), comm);
    case NEIGHBOR_ALLGATHERV:
        return ISSUE(Neighbor_allgatherv, neighbor_allgatherv, REGULAR(in), VARYING(out), comm);
    case NEIGHBOR_ALLTOALL:
        return ISSUE(Neighbor_alltoall, neighbor_alltoall, REGULAR(in), REGULAR(out), comm);
    case NEIGHBOR_ALLTOALLV:
        return ISSUE(Neighbor_alltoallv, neighbor_alltoallv, VARYING(in), VARYING(out), comm);
    case NEIGHBOR_ALLTOALLW:
        return ISSUE(Neighbor_alltoallw, neighbor_alltoallw, TYPED(in, wide_displacements),
                     TYPED(out, wide_displacements), comm);
    default:
        return MPI_Reduce_local(in->at, REGULAR(out), call->op);
    }
}

MPI_Request call_issue(const call_t *call)
{
    MPI_Request request = MPI_REQUEST_NULL;
    dispatch(call, &request);
    return request;
}

int call_try(const call_t *call)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = dispatch(call, &request);
    if (error == MPI_SUCCESS && call->form == PERSISTENT)
        error = MPI_Start(&request);
    if (error == MPI_SUCCESS)
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    MPI_Error_class(error, &error);
    return error;
}

void call_complete(const call_t *call)
{
    int error = call_try(call);
    CHECK(error == MPI_SUCCESS, "a %s %s gave the error class %d", form_names[call->form],
          collective_names[call->collective], error);
}
