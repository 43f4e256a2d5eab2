/* When a CUDA-aware Open MPI 5 looks at pool or VMM memory, as its bindings do before gyre sees a call, it pops the
 * program's context off the thread. This puts it back. */
#include "component/common/repairs.h"

#include "base/settings.h"
#include "kernels/driver.h"
#include "kernels/pointer.h"

static gyre_ompi_check_address_t *check_address;

static int check_and_restore(const void *address, int *device, uint64_t *flags)
{
    CUcontext context = gyre_pointer_current_context();
    int result = check_address(address, device, flags);
    if (result && context && gyre_pointer_current_context() != context)
        gyre_cuda.cuCtxPushCurrent(context);
    return result;
}

void gyre_accelerator_repair(void)
{
    gyre_ompi_check_address_t **entry = gyre_ompi_address_checker();
    if (entry && gyre_process.cuda_aware_mpi && gyre_driver_open()) {
        check_address = *entry;
        *entry = check_and_restore;
    }
}

void gyre_accelerator_restore(void)
{
    gyre_ompi_check_address_t **entry = gyre_ompi_address_checker();
    if (entry && *entry == check_and_restore)
        *entry = check_address;
}
