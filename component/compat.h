/* Open MPI's internal headers, and all that differs between its versions. */
#ifndef GYRE_COMPONENT_COMPAT_H
#define GYRE_COMPONENT_COMPAT_H

#include "ompi_config.h"

#include "mpi.h"
#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/datatype/ompi_datatype_internal.h"
#include "ompi/mca/coll/base/base.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/op/op.h"
#include "ompi/request/request.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/mca/pmix/pmix.h"
#include "opal/runtime/opal_params.h"
#include "opal/runtime/opal_progress.h"

/* The arguments of collectives. */
typedef int gyre_count_t;
typedef const int *gyre_counts_t;
typedef const int *gyre_displacements_t;

static inline size_t gyre_count_at(gyre_counts_t counts, int index)
{
    return (size_t)counts[index];
}

static inline ptrdiff_t gyre_displacement_at(gyre_displacements_t displacements, int index)
{
    return displacements[index];
}

typedef mca_coll_base_component_2_0_0_t gyre_ompi_component_t;
#define GYRE_COLL_API_VERSION MCA_COLL_BASE_VERSION_2_0_0

extern struct hwloc_topology *opal_hwloc_topology;

/* False in ompi_info, which opens components too. */
static inline bool gyre_ompi_has_pmix(void)
{
    return opal_pmix.initialized && opal_pmix.initialized();
}

static inline int gyre_ompi_publish(const mca_base_component_t *key, void *data, size_t bytes)
{
    int result = OPAL_SUCCESS;
    OPAL_MODEX_SEND(result, OPAL_PMIX_GLOBAL, key, data, bytes);
    return result;
}

/* The caller frees *data. */
static inline int gyre_ompi_look_up(const mca_base_component_t *key, opal_process_name_t name, void **data,
                                    size_t *bytes)
{
    int result = OPAL_SUCCESS;
    OPAL_MODEX_RECV(result, key, &name, (uint8_t **)data, bytes);
    return result;
}

static inline void gyre_ompi_host_name(ompi_proc_t *process, char *name, size_t bytes)
{
    snprintf(name, bytes, "%s", opal_get_proc_hostname(&process->super));
}

/* Can the modules below move contiguous device data themselves? */
static inline bool gyre_ompi_is_cuda_aware(void)
{
    return OPAL_CUDA_SUPPORT && opal_cuda_support;
}

static inline bool gyre_ompi_is_half(const ompi_datatype_t *type)
{
#ifdef OMPI_DATATYPE_MPI_SHORT_FLOAT
    return type->id == OMPI_DATATYPE_MPI_SHORT_FLOAT && type->super.size == 2;
#else
    (void)type;
    return false;
#endif
}

/* The bindings keep the caller's arrays of an alltoallw, to release the types later, though Fortran frees them. */
static inline void gyre_ompi_lend_types(ompi_coll_base_nbc_request_t *request, ompi_datatype_t *const *send,
                                        ompi_datatype_t *const *receive)
{
    if (request->data.vecs.stypes)
        request->data.vecs.stypes = send;
    if (request->data.vecs.rtypes)
        request->data.vecs.rtypes = receive;
}

#endif
