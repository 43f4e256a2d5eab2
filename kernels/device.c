/* Make, find and retire devices. */
#include "kernels/device.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/graphs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

extern const unsigned char gyre_kernel_image[];
extern const int gyre_kernel_image_is_real;

#define SYMBOL(NAME, symbol) symbol,
static const char *const kernel_names[GYRE_KERNELS] = {GYRE_KERNEL_LIST(SYMBOL)};

static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;
static gyre_device_t *_Atomic devices; /* newest first; only ever grows, so it is read without the lock */

gyre_device_t *gyre_device_newest(void)
{
    return devices;
}

int gyre_device_attribute(const gyre_device_t *device, int attribute)
{
    int value = 0;
    return gyre_cuda.cuDeviceGetAttribute(&value, attribute, device->gpu) == CUDA_SUCCESS ? value : 0;
}

bool gyre_device_is_alive(gyre_device_t *device)
{
    /* A primary context keeps its handle over a reset, but not its allocations. */
    bool live = false;
    if (!device->dead && (gyre_pointer_query_live((uintptr_t)device->flags, device->flags_id, &live) || !live)) {
        gyre_log(GYRE_LOG_SETUP, "the context on GPU %s is gone", device->bus_id);
        device->dead = true;
    }
    return !device->dead;
}

static void release(gyre_device_t *device)
{
    gyre_graphs_free(device);
    if (device->control.base)
        gyre_cuda.cuMemFree(device->control.base);
    if (device->module)
        gyre_cuda.cuModuleUnload(device->module);
    if (device->flags)
        gyre_cuda.cuMemFreeHost(device->flags);
    for (int i = 0; i < GYRE_COPY_EVENTS; i++)
        if (device->copied[i])
            gyre_cuda.cuEventDestroy(device->copied[i]);
    if (device->all_work)
        gyre_cuda.cuEventDestroy(device->all_work);
    if (device->copy_stream)
        gyre_cuda.cuStreamDestroy(device->copy_stream);
    if (device->stream)
        gyre_cuda.cuStreamDestroy(device->stream);
}

static CUresult fill(gyre_device_t *device)
{
    CUdeviceptr flags_address = 0;
    CUresult result = CUDA_SUCCESS;
    if ((result = gyre_cuda.cuCtxGetDevice(&device->gpu)) ||
        (result = gyre_cuda.cuDeviceGetUuid(&device->uuid, device->gpu)) ||
        (result = gyre_cuda.cuDeviceGetPCIBusId(device->bus_id, sizeof device->bus_id, device->gpu)) ||
        (result = gyre_cuda.cuDeviceGetAttribute(&device->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                                 device->gpu)) ||
        (result =
             gyre_cuda.cuMemHostAlloc((void **)&device->flags, sizeof *device->flags, CU_MEMHOSTALLOC_DEVICEMAP)) ||
        (result = gyre_cuda.cuMemHostGetDevicePointer(&flags_address, device->flags, 0)))
        return result;
    atomic_init(&device->flags->finished, 0);
    atomic_init(&device->flags->interrupted, 0);
    memset(device->flags->stages, 0, sizeof device->flags->stages);
    device->flags_address = flags_address;
    device->mps = gyre_device_attribute(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    gyre_memory_t flags;
    gyre_pointer_classify((uintptr_t)device->flags, &flags);
    device->flags_id = flags.id;
    return flags.id ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

static gyre_device_t *make(CUcontext context)
{
    gyre_visit_t visit;
    gyre_device_t *device = calloc(1, sizeof *device);
    if (!device || gyre_context_enter(context, &visit) != GYRE_OK) {
        free(device);
        return NULL;
    }
    device->context = context;
    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->memcpy_lock, NULL);
    pthread_mutex_init(&device->launch_lock, NULL);
    if (gyre_cuda_check(fill(device), GYRE_LOG_PATHS, "making gyre's flags") == GYRE_OK) {
        gyre_log(GYRE_LOG_SETUP, "using GPU %s, %s MPS", device->bus_id, device->mps ? "with" : "without");
        device->next = devices;
        devices = device;
    } else {
        release(device);
        free(device);
        device = NULL;
    }
    gyre_context_leave(&visit);
    return device;
}

static gyre_device_t *look_up(CUcontext context, const gyre_memory_t *memory)
{
    bool plain = memory && memory->kind == GYRE_MEMORY_PLAIN;
    for (gyre_device_t *device = devices; device; device = device->next) {
        if (device->context != context || device->dead)
            continue;
        if (plain && atomic_load_explicit(&device->live_buffer, memory_order_relaxed) == memory->id)
            return device;
        if (!gyre_device_is_alive(device))
            return NULL;
        if (plain)
            atomic_store_explicit(&device->live_buffer, memory->id, memory_order_relaxed);
        return device;
    }
    return NULL;
}

gyre_device_t *gyre_device_find(CUcontext context, const gyre_memory_t *memory)
{
    gyre_device_t *device = look_up(context, memory);
    if (device || !context)
        return device;
    GYRE_LOCK(&making);
    device = look_up(context, memory);
    return device ? device : make(context);
}

/* Asking for a function's occupancy loads it now. Left to the first launch, that would synchronise the context while a
 * fused kernel may be waiting. */
static CUresult load_kernels(gyre_device_t *device)
{
    CUresult result = device->module ? CUDA_SUCCESS : gyre_cuda.cuModuleLoadData(&device->module, gyre_kernel_image);
    int fused = GYRE_RESIDENT_BLOCKS;
    for (int i = 0; i < GYRE_KERNELS && result == CUDA_SUCCESS; i++) {
        int resident = 0;
        result = gyre_cuda.cuModuleGetFunction(&device->kernels[i], device->module, kernel_names[i]);
        if (result == CUDA_SUCCESS)
            result =
                gyre_cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, device->kernels[i], GYRE_THREADS, 0);
        if (i > GYRE_KERNEL_TRAILER && resident < fused)
            fused = resident;
    }
    device->fused_blocks = fused * device->multiprocessors;
    return result;
}

/* By a copy, since a large memset is a kernel. After any kernel, and until the program synchronises the whole context,
 * each look at the default stream takes 1.1 us more, and the ranks of a GPU take turns at it. */
static CUresult clear_control(const gyre_device_t *device, CUdeviceptr address)
{
    static char zeros[GYRE_CONTROL_BYTES]; /* never written, so it takes no memory */
    CUresult result = gyre_cuda.cuMemcpyAsync(address, (uintptr_t)zeros, sizeof zeros, device->stream);
    if (result == CUDA_SUCCESS)
        result = gyre_cuda.cuMemcpyAsync(address + GYRE_CONTROL_SECRET, (uintptr_t)&device->secret,
                                         sizeof device->secret, device->stream);
    return result == CUDA_SUCCESS ? gyre_cuda.cuStreamSynchronize(device->stream) : result;
}

static CUresult allocate_control(gyre_device_t *device)
{
    int least = 0, greatest = 0;
    CUdeviceptr address = 0;
    CUresult result = gyre_cuda.cuCtxGetStreamPriorityRange(&least, &greatest);
    if (result == CUDA_SUCCESS && !device->stream)
        result = gyre_cuda.cuStreamCreateWithPriority(&device->stream, CU_STREAM_NON_BLOCKING, greatest);
    if (result || (result = gyre_cuda.cuMemAlloc(&address, GYRE_CONTROL_BYTES)))
        return result;
    device->secret = gyre_hash(gyre_clock_ns(), &address, sizeof address);
    if ((result = clear_control(device, address))) {
        gyre_cuda.cuMemFree(address);
        return result;
    }
    gyre_pointer_classify(address, &device->control);
    device->control.base = address;
    return CUDA_SUCCESS;
}

void gyre_device_make_copy_stream(gyre_device_t *device)
{
    CUstream stream = NULL, none = NULL;
    if (!device->copy_stream && gyre_cuda.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS &&
        !atomic_compare_exchange_strong(&device->copy_stream, &none, stream))
        gyre_cuda.cuStreamDestroy(stream);
}

gyre_status_t gyre_device_arm(gyre_device_t *device)
{
    if (atomic_load_explicit(&device->armed, memory_order_acquire))
        return GYRE_OK;
    GYRE_LOCK(&device->lock);
    if (device->armed || device->unarmable)
        return device->armed ? GYRE_OK : GYRE_ERR_UNSUPPORTED;
    gyre_visit_t visit;
    if (gyre_context_enter(device->context, &visit) != GYRE_OK)
        return GYRE_ERR_CUDA;
    CUresult result = load_kernels(device);
    gyre_status_t status = GYRE_ERR_UNSUPPORTED;
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY) {
        device->unarmable = true;
        gyre_warn("cannot load the kernels on GPU %s (%s), so collectives go through host memory; build gyre %s",
                  device->bus_id, gyre_driver_error(result),
                  gyre_kernel_image_is_real ? "--with-cuda-arch for this GPU, with a toolkit that this driver supports"
                                            : "--with-cuda");
    } else {
        status = gyre_cuda_check(result ? result : allocate_control(device), GYRE_LOG_PATHS, "setting up the kernels");
    }
    if (status == GYRE_OK && gyre_settings.graphs)
        gyre_graphs_make(device);
    gyre_device_make_copy_stream(device);
    gyre_context_leave(&visit);
    device->armed = status == GYRE_OK;
    return status;
}

void gyre_device_finalize(void)
{
    while (devices) {
        gyre_device_t *device = devices;
        devices = device->next;
        gyre_visit_t visit;
        if (gyre_device_is_alive(device) && gyre_context_enter(device->context, &visit) == GYRE_OK) {
            release(device);
            gyre_context_leave(&visit);
        } else {
            device->dead = true;
            gyre_graphs_free(device);
        }
        free(device);
    }
}
