/* Run a kernel's blocks on the CPU. */
#pragma once

#include "tests/emulator/cpu/gyre_emulator.h"
#include "tests/emulator/driver/queues.h"

/* These check the shape and copy the parameter. The second, in modules.c, also looks the function up. */
CUresult gyre_emu_grid_task(const gyre_emulator_kernel_t *kernel, const gyre_emulator_block_t *shape,
                            const void *parameter, gyre_emu_task_t **task);
CUresult gyre_emu_launch_task(const CUDA_KERNEL_NODE_PARAMS_v1 *launch, gyre_emu_task_t **task);

/* Takes the task over, for a stream of the current context. */
CUresult gyre_emu_grid_submit(gyre_emu_task_t *task, CUstream stream);
