/* Device memory in MPI-IO. */
#pragma once

/* Loads nothing: Open MPI still opens its io components for the first file. */
void gyre_io_install(void);
void gyre_io_close(void);
