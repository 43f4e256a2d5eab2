/* Turn a failed call into a message and an MPI error, or into the end of the job. */
#pragma once

#include "component/coll/module.h"

/* The MPI error class for a failed call, after saying what is not yet said. */
int gyre_error_of(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status);

/* The same for a failure that the other ranks know nothing of. They would wait for this rank for ever, or take whatever
 * it sent for its data, so unless the call has no other ranks this ends the job. */
int gyre_error_unshared(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status);

/* One or the other, for a call whose outcome is GYRE_FAILED. */
int gyre_error_from_engine(gyre_module_t *module, const gyre_call_t *call);
