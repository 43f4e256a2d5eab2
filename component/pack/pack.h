/* Device memory in MPI_Pack, MPI_Unpack, their external forms, and the copy that MPI_Sendrecv_replace sends. */
#pragma once

#include <stdbool.h>

/* False if libmpi cannot be patched. gyre_patches_undo ends it. */
bool gyre_pack_install(void);
