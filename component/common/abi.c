/* Check that the running Open MPI lays out its structures as the headers did that this component was built with.
 *
 * Its version numbers do not tell: 5.0.10 grew a structure within one API version, while a build for 4.1.4 runs
 * on 4.1.6. Every class of Open MPI's knows its size, so those are compared.
 */
#include "component/common/repairs.h"

#include "base/log.h"

#define FITS(type) (type##_class.cls_sizeof == sizeof(type))

/* Not ompi_proc_t: gyre uses only its head, and its tail depends on the networks that configure found. */
static bool has_the_same_sizes(void)
{
    return FITS(mca_coll_base_module_t) && FITS(ompi_coll_base_nbc_request_t) && FITS(ompi_communicator_t) &&
           FITS(ompi_datatype_t) && FITS(ompi_group_t) && FITS(ompi_op_t) && FITS(opal_proc_t) &&
           FITS(opal_convertor_t);
}

/* Open MPI's own record of the rank is among the things that cannot be trusted. */
static bool speaks_for_the_job(void)
{
    const char *rank = getenv("PMIX_RANK");
    return !rank || strcmp(rank, "0") == 0;
}

bool gyre_abi_matches(void)
{
    static bool warned;
    char running[MPI_MAX_LIBRARY_VERSION_STRING] = "", series[32];
    int length = 0;
    PMPI_Get_library_version(running, &length); /* "Open MPI v5.0.7, package: ..." */
    running[strcspn(running, ",")] = 0;
    snprintf(series, sizeof series, " v%d.%d.", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
    if (strstr(running, series) && has_the_same_sizes())
        return true;
    if (!warned && speaks_for_the_job())
        gyre_warn("gyre is off: it was built for Open MPI v%d.%d.%d, whose internal ABI differs from that of this %s. "
                  "Build it again with --with-ompi=DIR",
                  OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION, running);
    warned = true;
    return false;
}
