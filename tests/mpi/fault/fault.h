/* What the scenarios of the program `faults` share. */
#pragma once

#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/drill.h"

/* Words in a block: one that votes even on a cold communicator, and one that is staged between nodes. */
enum { LARGE = 1 << 14, SMALL = 100 };

typedef enum { COLD, WARM } warmth_t;

/* A duplicate of MPI_COMM_WORLD with this name and MPI_ERRORS_RETURN. */
MPI_Comm fault_comm(warmth_t warmth, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A drill with root 0 and new buffers. */
drill_t fault_drill(MPI_Comm comm, collective_t collective, form_t form, int words, memory_t kind);
void fault_drill_free(drill_t *drill);

/* Runs it with new data, and verifies the result if the call says that it has succeeded. Returns the error class. */
int fault_try(drill_t *drill);

/* The communicator still gives right results. Frees it. */
void fault_expect_working(MPI_Comm *comm);

void fault_expect_class(int found, int expected);

/* Sleeps until the job's output, which is in the file that GYRE_TEST_OUTPUT names, has this text. */
void fault_await_output(const char *text);
