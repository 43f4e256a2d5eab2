/* The calls on a living context: its properties, its peers, and waiting for it. */
#include "tests/emulator/driver/capture.h"

/* NULL stands for the current context. One that has faulted still tells what it is. */
static CUresult resolve(CUcontext *context)
{
    *context = *context ? *context : gyre_emu_current();
    CUresult health = gyre_emu_context_health(*context);
    return health == CUDA_ERROR_INVALID_CONTEXT || health == CUDA_ERROR_CONTEXT_IS_DESTROYED ? health : CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device, CUcontext context)
{
    GYRE_EMU_REQUIRE(device);
    GYRE_EMU_TRY(resolve(&context));
    *device = context->device;
    return CUDA_SUCCESS;
}

static CUresult synchronize(CUcontext context)
{
    GYRE_EMU_TRY(resolve(&context));
    GYRE_EMU_TRY(gyre_emu_capture_check_context(context));
    gyre_emu_drain(context);
    return gyre_emu_context_health(context);
}

GYRE_EMU_API cuCtxGetDevice(CUdevice *device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return get_device(device, NULL);
}

GYRE_EMU_API cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return get_device(device, context);
}

GYRE_EMU_API cuCtxSynchronize(void)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return synchronize(NULL);
}

GYRE_EMU_API cuCtxSynchronize_v2(CUcontext context)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return synchronize(context);
}

GYRE_EMU_API cuCtxGetId(CUcontext context, unsigned long long *id)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(id);
    GYRE_EMU_TRY(resolve(&context));
    *id = context->id;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuCtxGetFlags(unsigned *flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(flags);
    *flags = gyre_emu_current()->flags;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = GYRE_EMU_GREATEST_PRIORITY;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(flags == 0);
    GYRE_EMU_TRY(gyre_emu_context_health(peer));
    CUcontext context = gyre_emu_current();
    if (peer->device == context->device ||
        !gyre_emu_device_reaches(context->device, gyre_emu_machine.gpu_of[peer->device]))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (context->peers[peer->device])
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    context->peers[peer->device] = true;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuCtxDisablePeerAccess(CUcontext peer)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_TRY(gyre_emu_context_health(peer));
    if (!gyre_emu_current()->peers[peer->device])
        return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    gyre_emu_current()->peers[peer->device] = false;
    return CUDA_SUCCESS;
}
