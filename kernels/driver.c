/* Open libcuda.so.1 and find its functions. */
#include "kernels/driver.h"

#include <dlfcn.h>
#include <pthread.h>

gyre_driver_t gyre_cuda;

static void *library;

static CUresult missing(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

void *gyre_driver_symbol(const char *symbol)
{
    return dlsym(library, symbol);
}

static void *find(const char *symbol)
{
    void *function = gyre_driver_symbol(symbol);
    return function ? function : (void *)missing;
}

static void open_once(void)
{
    library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
#define FIND(name, suffix, parameters) gyre_cuda.name = find(#name #suffix);
    GYRE_CUDA_FUNCTIONS(FIND)
#undef FIND
}

bool gyre_driver_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return library != NULL;
}

const char *gyre_driver_error(CUresult result)
{
    const char *name = NULL;
    return gyre_cuda.cuGetErrorName(result, &name) == CUDA_SUCCESS && name ? name : "an unknown CUDA error";
}
