/* What the scenarios of the program `faults` share. */
#include "tests/mpi/fault/fault.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

MPI_Comm fault_comm(warmth_t warmth, const char *format, ...)
{
    char name[MPI_MAX_OBJECT_NAME];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    test_doing("%s", name);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (warmth == WARM)
        sum_twice(comm, MEMORY_PLAIN, LARGE, BLOCKING);
    MPI_Comm_set_name(comm, name);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

drill_t fault_drill(MPI_Comm comm, collective_t collective, form_t form, int words, memory_t kind)
{
    size_t bytes = drill_bytes(words, test_size);
    return (drill_t){.collective = collective,
                     .form = form,
                     .comm = comm,
                     .words = words,
                     .input = buffer_allocate(kind, bytes),
                     .output = buffer_allocate(kind, bytes)};
}

void fault_drill_free(drill_t *drill)
{
    buffer_free(&drill->input);
    buffer_free(&drill->output);
}

int fault_try(drill_t *drill)
{
    drill->salt++;
    drill_prepare(drill);
    int error = call_try(&drill->call);
    if (error == MPI_SUCCESS)
        drill_verify(drill);
    return error;
}

void fault_expect_working(MPI_Comm *comm)
{
    drill_t drill = fault_drill(*comm, ALLREDUCE, BLOCKING, LARGE, MEMORY_PLAIN);
    fault_expect_class(fault_try(&drill), MPI_SUCCESS);
    drill.form = NONBLOCKING; /* and so small that it takes Open MPI's next tag */
    drill.words = 1;
    fault_expect_class(fault_try(&drill), MPI_SUCCESS);
    fault_drill_free(&drill);
    MPI_Comm_free(comm);
}

void fault_expect_class(int found, int expected)
{
    CHECK(found == expected, "the call gave the error class %d, not %d", found, expected);
}

static bool file_has(const char *path, const char *text)
{
    char line[4096];
    bool found = false;
    FILE *file = fopen(path, "r");
    CHECK(file, "cannot read %s", path);
    while (!found && fgets(line, sizeof line, file))
        found = strstr(line, text) != NULL;
    fclose(file);
    return found;
}

void fault_await_output(const char *text)
{
    const char *path = getenv("GYRE_TEST_OUTPUT");
    CHECK(path, "set GYRE_TEST_OUTPUT to the file that takes the job's standard error");
    while (!file_has(path, text))
        test_sleep(20);
}
