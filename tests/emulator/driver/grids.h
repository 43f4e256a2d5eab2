/* Run a kernel's blocks on the CPU. */
#ifndef GYRE_TESTS_EMULATOR_GRIDS_H
#define GYRE_TESTS_EMULATOR_GRIDS_H

#include "tests/emulator/cpu/gyre_emulator.h"
#include "tests/emulator/driver/entry.h"

/* Checks the shape, copies the parameter, and submits the launch in the current context. */
CUresult gyre_emu_grid_submit(const gyre_emulator_kernel_t *kernel, const gyre_emulator_block_t *shape, CUstream stream,
                              const void *parameter);

#endif
