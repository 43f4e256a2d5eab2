/* What a program can ask about a device. */
#include "tests/emulator/driver/machine.h"

#include <limits.h>
#include <stdio.h>

enum { LAST_ATTRIBUTE = 147 };

static const int constant_attributes[LAST_ATTRIBUTE + 1] = {
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = GYRE_EMU_MOST_THREADS,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = GYRE_EMU_MOST_THREADS,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = GYRE_EMU_MOST_THREADS,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = GYRE_EMU_MOST_THREADS_Z,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = GYRE_EMU_MOST_BLOCKS_YZ,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = GYRE_EMU_MOST_BLOCKS_YZ,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = GYRE_EMU_SHARED_BYTES,
    [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
    [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS] = 1,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = GYRE_EMU_RESIDENT_BLOCKS * GYRE_EMU_MOST_THREADS,
    [CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT] = 2,
    [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
    [CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS] = 1,
    [CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] = 1,
    [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
};

static const gyre_emu_gpu_t *gpu_of(CUdevice device)
{
    return &gyre_emu_machine.gpus[gyre_emu_machine.gpu_of[device]];
}

static int attribute_of(CUdevice device, int attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
        return (int)gpu_of(device)->domain;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return (int)gpu_of(device)->bus;
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
        return (int)gpu_of(device)->slot;
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
        return gyre_emu_machine.multicast != GYRE_EMU_NO_SWITCH;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return (int)gyre_emu_machine.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
        return gyre_emu_machine.mps;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
        return gyre_emu_machine.peermem;
    default:
        return constant_attributes[attribute];
    }
}

GYRE_EMU_API cuDeviceGetCount(int *count)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(count);
    *count = gyre_emu_machine.device_count;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDeviceGet(CUdevice *device, int ordinal)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(device);
    GYRE_EMU_TRY(gyre_emu_device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDeviceGetName(char *name, int length, CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(name && length > 0);
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    snprintf(name, (size_t)length, "gyre emulated GPU");
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(uuid);
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    *uuid = gpu_of(device)->uuid;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuDeviceGetUuid, cuDeviceGetUuid_v2);

GYRE_EMU_API cuDeviceGetPCIBusId(char *id, int length, CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(id && length > 0);
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    const gyre_emu_gpu_t *gpu = gpu_of(device);
    snprintf(id, (size_t)length, "%04X:%02X:%02X.0", gpu->domain, gpu->bus, gpu->slot);
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(value && attribute > 0 && attribute <= LAST_ATTRIBUTE);
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    *value = attribute_of(device, attribute);
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(bytes);
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    *bytes = gyre_emu_machine.memory;
    return CUDA_SUCCESS;
}
GYRE_EMU_ALIAS(cuDeviceTotalMem, cuDeviceTotalMem_v2);

GYRE_EMU_API cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(can);
    GYRE_EMU_TRY(gyre_emu_device_check(device));
    GYRE_EMU_TRY(gyre_emu_device_check(peer));
    *can = device != peer && gyre_emu_device_reaches(device, gyre_emu_machine.gpu_of[peer]);
    return CUDA_SUCCESS;
}
