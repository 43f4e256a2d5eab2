/* Create, destroy and switch contexts. */
#include "tests/emulator/driver/contexts.h"

#include "tests/emulator/driver/capture.h"
#include "tests/emulator/driver/regions.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST_STACK = 64 };

static CUcontext contexts;
static CUcontext primaries[GYRE_EMU_MOST_GPUS];
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

CUcontext gyre_emu_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static CUresult check_known(CUcontext context)
{
    for (CUcontext known = contexts; known; known = known->next)
        if (known == context)
            return context->active || context->primary ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult gyre_emu_context_health(CUcontext context)
{
    GYRE_EMU_TRY(check_known(context));
    return context->active ? context->fault : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static CUresult make(CUdevice device, CUcontext *context)
{
    *context = calloc(1, sizeof **context);
    if (!*context)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*context)->device = device;
    (*context)->next = contexts;
    contexts = *context;
    return CUDA_SUCCESS;
}

static CUresult find_primary(CUdevice device, CUcontext *context)
{
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    if (!primaries[device])
        GYRE_EMU_TRY(make(device, &primaries[device]));
    *context = primaries[device];
    (*context)->primary = true;
    return CUDA_SUCCESS;
}

static void activate(CUcontext context)
{
    static uint64_t last_id;
    if (!context->active)
        context->id = ++last_id;
    context->active = true;
}

static void tear_down(CUcontext context)
{
    context->active = false;
    gyre_emu_drain(context);
    gyre_emu_objects_destroy(context);
    gyre_emu_regions_destroy(context);
    memset(context->peers, 0, sizeof context->peers);
    context->fault = CUDA_SUCCESS;
}

static CUresult push(CUcontext context)
{
    GYRE_EMU_TRY(check_known(context));
    if (depth == DEEPEST_STACK) {
        gyre_emu_say("%d contexts are pushed on one thread: a cuCtxPopCurrent is missing", DEEPEST_STACK);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(context);
    GYRE_EMU_TRY(find_primary(device, context));
    (*context)->retains++;
    activate(*context);
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    CUcontext context;
    GYRE_EMU_TRY(find_primary(device, &context));
    if (context->retains == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--context->retains == 0)
        tear_down(context);
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2);

/* The context keeps its address and its retains, and is of no use until it is retained again. */
GYRE_EMU_API cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    CUcontext context;
    GYRE_EMU_TRY(find_primary(device, &context));
    tear_down(context);
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2);

GYRE_EMU_API cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(flags && active);
    CUcontext context;
    GYRE_EMU_TRY(find_primary(device, &context));
    *flags = context->flags;
    *active = context->active;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    CUcontext context;
    GYRE_EMU_TRY(find_primary(device, &context));
    context->flags = flags;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2);

GYRE_EMU_API cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(context);
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    GYRE_EMU_TRY(make(device, context));
    (*context)->flags = flags;
    activate(*context);
    return push(*context);
}
GYRE_EMU_ALIAS(cuCtxCreate, cuCtxCreate_v2);

GYRE_EMU_API cuCtxCreate_v3(CUcontext *context, void *affinities, int count, unsigned flags, CUdevice device)
{
    return affinities && count ? CUDA_ERROR_NOT_SUPPORTED : cuCtxCreate_v2(context, flags, device);
}

GYRE_EMU_API cuCtxCreate_v4(CUcontext *context, void *parameters, unsigned flags, CUdevice device)
{
    (void)parameters;
    return cuCtxCreate_v2(context, flags, device);
}

GYRE_EMU_API cuCtxDestroy_v2(CUcontext context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_TRY(check_known(context));
    if (context->primary)
        return CUDA_ERROR_INVALID_CONTEXT;
    tear_down(context);
    if (gyre_emu_current() == context)
        depth--;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuCtxDestroy, cuCtxDestroy_v2);

GYRE_EMU_API cuCtxGetCurrent(CUcontext *context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(context);
    *context = gyre_emu_current();
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuCtxSetCurrent(CUcontext context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    if (context)
        GYRE_EMU_TRY(check_known(context));
    if (depth)
        depth--;
    return context ? push(context) : CUDA_SUCCESS;
}

GYRE_EMU_API cuCtxPushCurrent_v2(CUcontext context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(context);
    return push(context);
}
GYRE_EMU_ALIAS(cuCtxPushCurrent, cuCtxPushCurrent_v2);

GYRE_EMU_API cuCtxPopCurrent_v2(CUcontext *context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = gyre_emu_current();
    depth--;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuCtxPopCurrent, cuCtxPopCurrent_v2);
