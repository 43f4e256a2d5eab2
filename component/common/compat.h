/* Open MPI's internal headers, and all that differs between its versions. */
#pragma once

#include "ompi_config.h"

#include "mpi.h"
#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/datatype/ompi_datatype_internal.h"
#include "ompi/mca/coll/base/base.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/osc/base/base.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/op/op.h"
#include "ompi/request/request.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/runtime/opal_params.h"
#include "opal/runtime/opal_progress.h"

#include "base/numbers.h"

#if OMPI_MAJOR_VERSION >= 5
#include "ompi/instance/instance.h"
#include "opal/mca/accelerator/base/base.h"
#include "opal/mca/pmix/pmix-internal.h"
#else
#include "opal/mca/pmix/pmix.h"
#endif

/* Data that only one series of Open MPI has is weak. The component then loads into the other too, where abi.c can say
 * what is wrong. */
#if OMPI_MAJOR_VERSION >= 5
#pragma weak opal_accelerator_base_selected_component
#pragma weak opal_accelerator
#pragma weak opal_get_proc_hostname
#if OPAL_ENABLE_FT_MPI
#pragma weak ompi_ftmpi_enabled
#endif
#else
#pragma weak opal_pmix
#pragma weak opal_value_t_class
#endif

/* The arguments of collectives. Nothing else knows that counts are int, which they no longer are in Open MPI 6. */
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

static inline ptrdiff_t gyre_extent_of(const ompi_datatype_t *type)
{
    return type->super.ub - type->super.lb;
}

/* Do so many elements lie side by side, without gaps? */
static inline bool gyre_type_is_dense(const ompi_datatype_t *type, size_t count)
{
    return type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS &&
           (count == 1 || gyre_extent_of(type) == (ptrdiff_t)type->super.size);
}

#if OMPI_MAJOR_VERSION >= 5
typedef mca_coll_base_component_2_4_0_t gyre_ompi_component_t;
#define GYRE_COLL_API_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define GYRE_OMPI_HOST_NAME_BYTES (OPAL_LOCAL_MAXHOSTNAMELEN + 1)
#else
typedef mca_coll_base_component_2_0_0_t gyre_ompi_component_t;
#define GYRE_COLL_API_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define GYRE_OMPI_HOST_NAME_BYTES OPAL_MAXHOSTNAMELEN
#endif

extern struct hwloc_topology *opal_hwloc_topology;

/* False in ompi_info, which opens components too. */
static inline bool gyre_ompi_has_pmix(void)
{
#if OMPI_MAJOR_VERSION >= 5
    return PMIx_Initialized() || opal_process_info.is_singleton;
#else
    return opal_pmix.initialized && opal_pmix.initialized();
#endif
}

/* `run` is called once, when the last session ends. Communicators still work then, but no MPI function does. */
static inline void gyre_ompi_after_sessions(void (*run)(void *unused))
{
#if OMPI_MAJOR_VERSION >= 5
    ompi_mpi_instance_append_finalize(run);
#else
    (void)run;
#endif
}

static inline int gyre_ompi_publish(const mca_base_component_t *key, void *data, size_t bytes)
{
    int result = OPAL_SUCCESS;
#if OMPI_MAJOR_VERSION >= 5
    OPAL_MODEX_SEND(result, PMIX_GLOBAL, key, data, bytes);
#else
    OPAL_MODEX_SEND(result, OPAL_PMIX_GLOBAL, key, data, bytes);
#endif
    return result;
}

/* As ompi_request_wait, whose entry in Open MPI's table another thread may be replacing. */
static inline int gyre_ompi_wait(ompi_request_t **request, ompi_status_public_t *status)
{
    return __atomic_load_n(&ompi_request_functions.req_wait, __ATOMIC_RELAXED)(request, status);
}

typedef enum { GYRE_FETCH_AT_ONCE, GYRE_FETCH_SOON, GYRE_FETCH_WHENEVER } gyre_fetch_t;

/* Open MPI's own macros call every failure "not found". Here OPAL_ERR_NOT_FOUND and OPAL_ERR_TIMEOUT mean that the key
 * is missing or the process's data has not arrived. The caller frees *data. */
static inline int gyre_ompi_fetch(const mca_base_component_t *key, opal_process_name_t name, gyre_fetch_t how,
                                  void **data, size_t *bytes)
{
    bool at_once = how == GYRE_FETCH_AT_ONCE;
    char *text = mca_base_component_to_string(key);
    if (!text)
        return OPAL_ERR_OUT_OF_RESOURCE;
#if OMPI_MAJOR_VERSION >= 5
    pmix_proc_t process;
    pmix_info_t option;
    pmix_value_t *value = NULL;
    OPAL_PMIX_CONVERT_NAME(&process, &name);
    int seconds = 2; /* as Open MPI 4's server waits by itself */
    if (at_once)
        PMIX_INFO_LOAD(&option, PMIX_IMMEDIATE, &at_once, PMIX_BOOL);
    else
        PMIX_INFO_LOAD(&option, PMIX_TIMEOUT, &seconds, PMIX_INT);
    bool has_option = how != GYRE_FETCH_WHENEVER;
    pmix_status_t status = PMIx_Get(&process, text, has_option ? &option : NULL, has_option, &value);
    /* PRRTE reports some of its time-outs as plain errors. */
    int result = how == GYRE_FETCH_SOON && status == PMIX_ERROR ? OPAL_ERR_TIMEOUT : opal_pmix_convert_status(status);
#else
    opal_list_t *options = OBJ_NEW(opal_list_t);
    opal_value_t *option = OBJ_NEW(opal_value_t), *value = NULL;
    option->key = strdup(OPAL_PMIX_IMMEDIATE);
    option->type = OPAL_BOOL;
    option->data.flag = true;
    opal_list_append(options, &option->super);
    int result = opal_pmix.get(&name, text, at_once ? options : NULL, &value);
    OPAL_LIST_RELEASE(options);
#endif
    free(text);
    if (!value)
        return result == OPAL_SUCCESS ? OPAL_ERR_NOT_FOUND : result;
    *data = value->data.bo.bytes;
    *bytes = (size_t)value->data.bo.size;
    value->data.bo.bytes = NULL;
#if OMPI_MAJOR_VERSION >= 5
    PMIX_VALUE_RELEASE(value);
#else
    OBJ_RELEASE(value);
#endif
    return result;
}

/* The same number for one process on every communicator. */
static inline uint64_t gyre_ompi_process(ompi_communicator_t *comm, int rank)
{
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, rank);
    return (uint64_t)name.jobid << 32 | name.vpid;
}

static inline void gyre_ompi_host_name(ompi_proc_t *process, char *name, size_t bytes)
{
    char *host = opal_get_proc_hostname(&process->super);
    snprintf(name, bytes, "%s", host);
#if OMPI_MAJOR_VERSION >= 5
    free(host);
#endif
}

/* The same on all ranks. A communicator from a session has an index too, but each rank picks its own. */
static inline uint64_t gyre_ompi_comm_id(ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION >= 5
    ompi_comm_extended_cid_t id = ompi_comm_get_extended_cid(comm);
    return gyre_hash(GYRE_HASH_SEED, &id, sizeof id);
#else
    return ompi_comm_get_cid(comm);
#endif
}

/* Does pml/ob1 let the messages of collectives overtake each other too, under mpi_assert_allow_overtaking? */
#define GYRE_OMPI_COLLECTIVES_OVERTAKE (OMPI_MAJOR_VERSION < 5)

#if OMPI_MAJOR_VERSION >= 5
typedef const char *gyre_ompi_info_text_t;
#else
typedef char *gyre_ompi_info_text_t;
#endif

/* Where Open MPI 4 keeps the function that hears of this hint, or NULL. No header has the list's items. */
static inline opal_key_interest_callback_t **gyre_ompi_subscriber(ompi_communicator_t *comm, const char *hint)
{
    typedef struct {
        opal_list_item_t super;
        char *default_value;
        opal_key_interest_callback_t *callback;
    } item_t;
    opal_list_t *items = NULL;
    opal_hash_table_get_value_ptr(&comm->super.s_subscriber_table, hint, strlen(hint), (void **)&items);
    return items ? &((item_t *)opal_list_get_first(items))->callback : NULL;
}

/* A build for one PML never reads the table, and fault tolerance takes every request for that PML's own. */
static inline bool gyre_ompi_pml_can_be_wrapped(void)
{
#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
    return !MCA_ompi_pml_DIRECT_CALL && !ompi_ftmpi_enabled;
#else
    return !MCA_ompi_pml_DIRECT_CALL;
#endif
}

static inline int gyre_ompi_osc_select(ompi_win_t *win, void **base, size_t bytes, int unit, ompi_communicator_t *comm,
                                       opal_info_t *info, int flavor, int *model)
{
#if OMPI_MAJOR_VERSION >= 5
    (void)info;
    return ompi_osc_base_select(win, base, bytes, unit, comm, flavor, model);
#else
    return ompi_osc_base_select(win, base, bytes, unit, comm, info, flavor, model);
#endif
}

/* Where Open MPI keeps the function that tells device memory from host memory, if it has one. */
typedef int gyre_ompi_check_address_t(const void *address, int *device, uint64_t *flags);

static inline gyre_ompi_check_address_t **gyre_ompi_address_checker(void)
{
#if OMPI_MAJOR_VERSION >= 5
    return &opal_accelerator.check_addr;
#else
    return NULL;
#endif
}

/* Can the modules below move contiguous device data themselves? */
static inline bool gyre_ompi_is_cuda_aware(void)
{
#if OMPI_MAJOR_VERSION >= 5
    return strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name, "cuda") == 0;
#else
    return OPAL_CUDA_SUPPORT && opal_cuda_support;
#endif
}

/* Open MPI's own 16-bit float, or NULL. */
static inline const ompi_datatype_t *gyre_ompi_half(void)
{
#ifdef OMPI_DATATYPE_MPI_SHORT_FLOAT
    const ompi_datatype_t *type = ompi_datatype_basicDatatypes[OMPI_DATATYPE_MPI_SHORT_FLOAT];
    return type->id == OMPI_DATATYPE_MPI_SHORT_FLOAT && type->super.size == 2 ? type : NULL;
#else
    return NULL;
#endif
}

/* Ids that Open MPI can spare, since each has a synonym whose name has C_ in front. */
#define GYRE_OMPI_FLOAT16_ID OMPI_DATATYPE_MPI_BOOL
#define GYRE_OMPI_BFLOAT16_ID OMPI_DATATYPE_MPI_LONG_DOUBLE_COMPLEX

/* MPI_Type_create_f90_integer makes its smallest kind a copy of MPI_BYTE, which differs only in having arguments. */
static inline bool gyre_ompi_is_f90_byte(const ompi_datatype_t *type)
{
    return type->id == OMPI_DATATYPE_MPI_BYTE && type->args && ompi_datatype_is_predefined(type);
}

/* Open MPI 4 gives the error of a collective's request to MPI_COMM_WORLD's handler. Only for a point-to-point request
 * does it ask the request's communicator, so a request that has failed passes for one. */
static inline void gyre_ompi_set_result(ompi_request_t *request, int result)
{
    request->req_status.MPI_ERROR = result;
    request->req_type = OMPI_MAJOR_VERSION < 5 && result != MPI_SUCCESS ? OMPI_REQUEST_PML : OMPI_REQUEST_COLL;
}

/* The bindings keep the caller's arrays of an alltoallw, to release the types later, though Fortran frees them. */
static inline void gyre_ompi_lend_types(ompi_coll_base_nbc_request_t *request, ompi_datatype_t *const *send,
                                        ompi_datatype_t *const *receive)
{
#ifdef OMPI_REQ_NB_RELEASE_ARRAYS
    __auto_type kept = &request->data.refcounted.vecs;
#else
    __auto_type kept = &request->data.vecs;
#endif
    if (kept->stypes)
        kept->stypes = send;
    if (kept->rtypes)
        kept->rtypes = receive;
}
