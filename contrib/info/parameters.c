/* Read Open MPI's parameters, through its tool interface. */
#include "contrib/info/checks.h"

#include <stdlib.h>

static void *read_variable(const char *name, MPI_Datatype *type)
{
    int index = 0, count = 0, unused = 0, no_name = 0, no_description = 0;
    MPI_T_enum choices = MPI_T_ENUM_NULL;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_get_info(index, NULL, &no_name, &unused, type, &choices, NULL, &no_description, &unused, &unused) !=
            MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS)
        return NULL;
    void *value = gyre_info_allocate(count + 1, sizeof(long long));
    MPI_T_cvar_read(handle, value);
    MPI_T_cvar_handle_free(&handle);
    return value;
}

char *gyre_info_read_text(const char *name)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    return read_variable(name, &type);
}

/* gyre's own numbers are text. */
bool gyre_info_read_number(const char *name, int *number)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    void *value = read_variable(name, &type);
    if (!value)
        return false;
    *number = type == MPI_CHAR ? (int)strtol(value, NULL, 10) : *(int *)value;
    free(value);
    return true;
}
