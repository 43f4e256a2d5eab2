/* The messages and error classes of failed calls. */
#include "component/coll/errors.h"

#include "base/log.h"

int gyre_error_of(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status)
{
    char name[GYRE_CALL_NAME_BYTES];
    const char *comm = gyre_mpi_name(&module->mpi);
    /* Late ranks may still send to it, so its id must never go to another communicator. */
    if (!atomic_exchange(&module->has_failed, true))
        OBJ_RETAIN(module->mpi.comm);
    if (status == GYRE_ERR_TIMEOUT)
        gyre_warn("%s on %s timed out (coll_gyre_timeout)", gyre_call_name(&call->sig, name), comm);
    else if (call->reason >= GYRE_FIRST_FAULT && call->culprit >= 0)
        gyre_log(call->reason == GYRE_REASON_CUDA_ERROR ? GYRE_LOG_WARNING : GYRE_LOG_PATHS,
                 "%s on %s failed: %s on rank %d", gyre_call_name(&call->sig, name), comm,
                 gyre_reason_causes[call->reason], call->culprit);
    else if (status != GYRE_ERR_MISMATCH && status != GYRE_ERR_RANGE)
        gyre_call_complain(call, comm, gyre_status_text(status));
    switch (status) {
    case GYRE_ERR_MISMATCH:
        return call->reason == GYRE_REASON_COUNTS ? MPI_ERR_COUNT : MPI_ERR_ARG;
    case GYRE_ERR_RANGE:
        return MPI_ERR_BUFFER;
    case GYRE_ERR_MEMORY:
        return MPI_ERR_NO_MEM;
    default:
        return MPI_ERR_OTHER;
    }
}

int gyre_error_unshared(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status)
{
    int error = gyre_error_of(module, call, status);
    if (call->sig.collective == GYRE_REDUCE_LOCAL ||
        (module->mpi.oob.size == 1 && !OMPI_COMM_IS_INTER(module->mpi.comm)))
        return error;
    gyre_call_complain(call, gyre_mpi_name(&module->mpi),
                       "this rank cannot do its part, and has no way to tell the others, so the job ends");
    ompi_mpi_abort(module->mpi.comm, error);
    return error;
}

int gyre_error_from_engine(gyre_module_t *module, const gyre_call_t *call)
{
    return (call->unshared ? gyre_error_unshared : gyre_error_of)(module, call, call->status);
}
