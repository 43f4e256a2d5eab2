/* Is gyre found and selected, and do the versions match? */
#include "contrib/info/checks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 256, VERSION_BYTES = 32 };

void gyre_info_check_open_mpi(void)
{
    char running[MPI_MAX_LIBRARY_VERSION_STRING], series[VERSION_BYTES];
    int length = 0;
    MPI_Get_library_version(running, &length);
    running[strcspn(running, ",")] = 0;
    snprintf(series, sizeof series, " v%d.%d.", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
    if (strstr(running, series))
        gyre_info_find(GYRE_INFO_OK, "Open MPI", "%s; gyre was built for v%s", running, GYRE_OMPI_VERSION);
    else
        gyre_info_find(GYRE_INFO_FAILURE, "Open MPI",
                       "this is %s, but gyre was built for v%s\n"
                       "Load the Open MPI that goes with this gyre, or build gyre again with --with-ompi=DIR.",
                       running, GYRE_OMPI_VERSION);
}

static bool is_left_out(const char *selection)
{
    char list[NAME_BYTES];
    bool negated = *selection == '^';
    snprintf(list, sizeof list, ",%s,", selection + negated);
    return *selection && negated == (strstr(list, ",gyre,") != NULL);
}

static void explain_absence(void)
{
    char *selection = gyre_info_read_text("coll");
    if (selection && is_left_out(selection))
        gyre_info_find(GYRE_INFO_FAILURE, "component",
                       "gyre is left out by the parameter coll=%s\n"
                       "Unset OMPI_MCA_coll, or take coll out of Open MPI's parameter files.",
                       selection);
    else
        gyre_info_find(GYRE_INFO_FAILURE, "component",
                       "Open MPI has not loaded gyre\n"
                       "Load gyre's module, or set OMPI_MCA_mca_base_component_path=%s:SYSTEM_DEFAULT\n"
                       "If that is done, OMPI_MCA_mca_base_component_show_load_errors=1 shows why it does not load.\n"
                       "A copy of the component needs libgyre-%s.so where it was installed, or beside it.",
                       GYRE_COMPONENT_FOLDER, GYRE_VERSION);
    free(selection);
}

static bool check_priority(int priority)
{
    if (priority < 0)
        gyre_info_find(GYRE_INFO_FAILURE, "component", "gyre is turned off by coll_gyre_priority=%d\nUnset it.",
                       priority);
    else
        gyre_info_find(GYRE_INFO_OK, "component", "gyre is loaded and comes first");
    return priority >= 0;
}

static void check_version(const gyre_info_job_t *job)
{
    char own[VERSION_BYTES] = "", first[VERSION_BYTES];
    int major = 0, minor = 0, release = 0;
    if (gyre_info_read_number("coll_gyre_major_version", &major) &&
        gyre_info_read_number("coll_gyre_minor_version", &minor) &&
        gyre_info_read_number("coll_gyre_release_version", &release))
        snprintf(own, sizeof own, "%d.%d.%d", major, minor, release);
    memcpy(first, own, sizeof first);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (!*own || !job->has_gyre)
        return;
    if (*first && strcmp(own, first) != 0)
        gyre_info_find(GYRE_INFO_FAILURE, "version",
                       "the component is gyre %s, but on rank 0 it is %s\nInstall the same gyre on every node.", own,
                       first);
    else if (strcmp(own, GYRE_VERSION) != 0)
        gyre_info_find(GYRE_INFO_WARNING, "version",
                       "the component is gyre %s, but gyre-info is %s\n"
                       "Look for another mca_coll_gyre.so in Open MPI's folder and in ~/.openmpi/components.",
                       own, GYRE_VERSION);
    else
        gyre_info_find(GYRE_INFO_OK, "version", "gyre %s", own);
}

void gyre_info_check_component(gyre_info_job_t *job)
{
    int priority = 0;
    if (gyre_info_read_number("coll_gyre_priority", &priority))
        job->has_gyre = check_priority(priority);
    else
        explain_absence();
    check_version(job);
}
