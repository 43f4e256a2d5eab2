/* Modules and launches. Whatever its image, a module holds the kernels that were compiled for the CPU and registered.
 * Loading waits for the context's running kernels, as the real driver's may.
 */
#include "tests/emulator/driver/grids.h"
#include "tests/emulator/driver/queues.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct function {
    gyre_emu_object_t object;
    const gyre_emulator_kernel_t *kernel;
    struct function *next;
} function_t;

typedef struct {
    gyre_emu_object_t object;
    function_t *functions; /* those asked for so far */
} module_t;

static gyre_emulator_kernel_t *kernels;

void gyre_emulator_register(gyre_emulator_kernel_t *kernel)
{
    pthread_mutex_lock(&gyre_emu_lock);
    kernel->next = kernels;
    kernels = kernel;
    pthread_mutex_unlock(&gyre_emu_lock);
}

static CUresult load(CUmodule *handle, const void *image)
{
    GYRE_EMU_REQUIRE(handle && image);
    gyre_emu_await_kernels(gyre_emu_current());
    module_t *module = gyre_emu_object_new(GYRE_EMU_MODULE, sizeof *module, gyre_emu_current());
    if (!module)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = module->object.handle;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuModuleLoadData(CUmodule *module, const void *image)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    return load(module, image);
}
GYRE_EMU_ALIAS(cuModuleLoadFatBinary, cuModuleLoadData);

GYRE_EMU_API cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, const int *options, void **values)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(count == 0 || (options && values));
    return load(module, image);
}

GYRE_EMU_API cuModuleLoad(CUmodule *module, const char *path)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    return path && access(path, R_OK) != 0 ? CUDA_ERROR_FILE_NOT_FOUND : load(module, path);
}

GYRE_EMU_API cuModuleUnload(CUmodule handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    gyre_emu_await_kernels(gyre_emu_current());
    const module_t *module = gyre_emu_object_find(GYRE_EMU_MODULE, handle);
    for (function_t *function = module ? module->functions : NULL, *next; function; function = next) {
        next = function->next;
        gyre_emu_object_destroy(GYRE_EMU_FUNCTION, function->object.handle);
    }
    return gyre_emu_object_destroy(GYRE_EMU_MODULE, handle);
}

GYRE_EMU_API cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(handle && name);
    module_t *module = gyre_emu_object_find(GYRE_EMU_MODULE, module_handle);
    if (!module)
        return CUDA_ERROR_INVALID_HANDLE;
    for (const function_t *known = module->functions; known; known = known->next) {
        if (strcmp(known->kernel->name, name) == 0) {
            *handle = known->object.handle;
            return CUDA_SUCCESS;
        }
    }
    const gyre_emulator_kernel_t *kernel = kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    if (!kernel)
        return CUDA_ERROR_NOT_FOUND;
    function_t *function = gyre_emu_object_new(GYRE_EMU_FUNCTION, sizeof *function, module->object.context);
    if (!function)
        return CUDA_ERROR_OUT_OF_MEMORY;
    function->kernel = kernel;
    function->next = module->functions;
    module->functions = function;
    *handle = function->object.handle;
    gyre_emu_await_kernels(module->object.context);
    return CUDA_SUCCESS;
}

static CUresult find_kernel(CUfunction handle, const gyre_emulator_kernel_t **kernel)
{
    const function_t *function = gyre_emu_object_find(GYRE_EMU_FUNCTION, handle);
    if (!function || function->object.context != gyre_emu_current())
        return CUDA_ERROR_INVALID_HANDLE;
    *kernel = function->kernel;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                         size_t shared_bytes)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(blocks && threads > 0);
    const gyre_emulator_kernel_t *kernel;
    GYRE_EMU_TRY(find_kernel(function, &kernel));
    bool fits = (unsigned)threads <= kernel->most_threads && shared_bytes <= GYRE_EMU_SHARED_BYTES;
    *blocks = fits ? GYRE_EMU_RESIDENT_BLOCKS : 0;
    return CUDA_SUCCESS;
}

/* The parameter as one buffer, from a list of keys and values that ends with NULL. */
static const void *packed_parameter(void *const *extra, size_t expected_bytes)
{
    const void *buffer = NULL;
    const size_t *bytes = NULL;
    for (; extra[0]; extra += 2) {
        if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            buffer = extra[1];
        else if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)
            bytes = extra[1];
    }
    return bytes && *bytes == expected_bytes ? buffer : NULL;
}

CUresult gyre_emu_launch_task(const CUDA_KERNEL_NODE_PARAMS_v1 *launch, gyre_emu_task_t **task)
{
    const gyre_emulator_kernel_t *kernel;
    GYRE_EMU_TRY(find_kernel(launch->func, &kernel));
    GYRE_EMU_REQUIRE(!launch->kernelParams != !launch->extra && launch->sharedMemBytes <= GYRE_EMU_SHARED_BYTES);
    gyre_emulator_block_t shape = {.grid = {launch->gridDimX, launch->gridDimY, launch->gridDimZ},
                                   .threads = {launch->blockDimX, launch->blockDimY, launch->blockDimZ}};
    const void *parameter =
        launch->kernelParams ? launch->kernelParams[0] : packed_parameter(launch->extra, kernel->parameter_bytes);
    return gyre_emu_grid_task(kernel, &shape, parameter, task);
}

GYRE_EMU_API cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                            unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                            void **parameters, void **extra)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    CUDA_KERNEL_NODE_PARAMS_v1 launch = {function, grid_x,  grid_y,       grid_z,     block_x,
                                         block_y,  block_z, shared_bytes, parameters, extra};
    gyre_emu_task_t *task;
    GYRE_EMU_TRY(gyre_emu_launch_task(&launch, &task));
    return gyre_emu_grid_submit(task, stream);
}
