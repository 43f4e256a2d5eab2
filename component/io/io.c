/* An io component with no file of its own, which joins the framework's list when that opens. It wins every file, lets
 * Open MPI choose again among the others, and wraps the winner. */
#include "component/io/io.h"

#include "component/io/file.h"
#include "component/io/transfer.h"
#include "ompi/mca/io/base/base.h"

enum { HIGHEST_PRIORITY = 100 }; /* among equals, the last in the list wins */

static mca_base_framework_open_fn_t open_others;
static mca_base_component_list_item_t *listed;
static _Thread_local bool declines;

static int open_file(ompi_communicator_t *comm, const char *name, int mode, opal_info_t *info, ompi_file_t *file)
{
    (void)comm, (void)name, (void)mode, (void)info;
    declines = true;
    int error = mca_io_base_file_select(file, NULL);
    declines = false;
    return error ? error : gyre_file_wrap(file);
}

static const mca_io_base_module_2_0_0_t *query_file(ompi_file_t *file, struct mca_io_base_file_t **data, int *priority)
{
    static const mca_io_base_module_2_0_0_t module = {.io_module_file_open = open_file};
    (void)file, (void)data;
    *priority = HIGHEST_PRIORITY;
    return declines ? NULL : &module;
}

static int unquery_file(ompi_file_t *file, struct mca_io_base_file_t *data)
{
    (void)file, (void)data;
    return OMPI_SUCCESS;
}

static int query_delete(const char *name, opal_info_t *info, struct mca_io_base_delete_t **data, bool *usable,
                        int *priority)
{
    (void)name, (void)info, (void)data;
    *usable = false;
    *priority = 0;
    return OMPI_SUCCESS;
}

static int register_datarep(const char *name, MPI_Datarep_conversion_function *reader,
                            MPI_Datarep_conversion_function *writer, MPI_Datarep_extent_function *extent, void *state)
{
    (void)name, (void)reader, (void)writer, (void)extent, (void)state;
    return OMPI_SUCCESS;
}

/* The framework frees the item. */
static int close_component(void)
{
    listed = NULL;
    return OMPI_SUCCESS;
}

static const mca_io_base_component_2_0_0_t component = {
    .io_version = {MCA_IO_BASE_VERSION_2_0_0, .mca_component_name = "gyre", .mca_close_component = close_component},
    .io_file_query = query_file,
    .io_file_unquery = unquery_file,
    .io_delete_query = query_delete,
    .io_register_datarep = register_datarep,
};

static int join(void)
{
    if (!(listed = OBJ_NEW(mca_base_component_list_item_t)))
        return OMPI_ERR_OUT_OF_RESOURCE;
    listed->cli_component = &component.io_version;
    opal_list_append(&ompi_io_base_framework.framework_components, &listed->super);
    return OMPI_SUCCESS;
}

static int open_framework(mca_base_open_flag_t flags)
{
    int error = open_others(flags);
    return error ? error : join();
}

/* The framework can stay open from one session to the next. */
void gyre_io_install(void)
{
    open_others = ompi_io_base_framework.framework_open;
    ompi_io_base_framework.framework_open = open_framework;
    if (mca_base_framework_is_open(&ompi_io_base_framework))
        join();
}

void gyre_io_close(void)
{
    if (ompi_io_base_framework.framework_open == open_framework)
        ompi_io_base_framework.framework_open = open_others;
    if (listed) {
        opal_list_remove_item(&ompi_io_base_framework.framework_components, &listed->super);
        OBJ_RELEASE(listed);
    }
    listed = NULL;
    gyre_transfers_stop();
}
