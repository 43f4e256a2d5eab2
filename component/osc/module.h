/* gyre's own module, for a window with device memory on any rank. */
#pragma once

#include "component/osc/access.h"

/* Collective. Fills in all entries but those of entry.h, and returns an MPI error class. */
int gyre_win_create(ompi_win_t *win, ompi_communicator_t *comm, const gyre_rma_side_t *memory, uint64_t base,
                    size_t bytes, int unit);

bool gyre_win_is_own(const ompi_win_t *win);

/* When the framework ends. */
void gyre_wins_stop(void);
