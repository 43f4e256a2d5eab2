/* coll_gyre_summary: one table for the whole job. */
#pragma once

#include "component/insight/counters.h"
#include "component/insight/waits.h"

typedef struct {
    int ranks; /* that are in it */
    gyre_counters_t counters;
    gyre_waits_t waits;
} gyre_summary_t;

/* gather.c. Opening comes before MPI_Init's fence, and arming within MPI_Init, once MPI_COMM_SELF exists. */
void gyre_summary_open(void);
void gyre_summary_arm(void);
void gyre_summary_close(int rank);

/* table.c. `world` is NULL in a program that only has sessions. */
void gyre_summary_print(const gyre_summary_t *summary, ompi_communicator_t *world);
