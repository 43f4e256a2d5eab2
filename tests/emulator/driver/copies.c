/* The many spellings of a copy and of a fill. */
#include "tests/emulator/driver/contexts.h"
#include "tests/emulator/driver/transfers.h"

static gyre_emu_side_t anywhere(CUdeviceptr address)
{
    return (gyre_emu_side_t){.address = address, .type = CU_MEMORYTYPE_UNIFIED};
}

static gyre_emu_side_t on_device(CUdeviceptr address)
{
    return (gyre_emu_side_t){.address = address, .type = CU_MEMORYTYPE_DEVICE};
}

static gyre_emu_side_t on_host(const void *address)
{
    return (gyre_emu_side_t){.address = (uintptr_t)address, .type = CU_MEMORYTYPE_HOST};
}

static CUresult copy(gyre_emu_side_t to, gyre_emu_side_t from, size_t bytes, CUstream stream, bool async)
{
    return gyre_emu_transfer((gyre_emu_transfer_t){.to = to, .from = from, .width = bytes, .height = 1}, stream, async);
}

static CUresult fill(CUdeviceptr address, uint32_t value, size_t size, size_t count, CUstream stream, bool async)
{
    GYRE_EMU_REQUIRE(address % size == 0 && count <= SIZE_MAX / size);
    gyre_emu_transfer_t transfer = {
        .to = on_device(address), .width = count * size, .height = 1, .pattern_bytes = size, .pattern = value};
    return gyre_emu_transfer(transfer, stream, async);
}

static CUresult copy_rows(const CUDA_MEMCPY2D *rows, CUstream stream, bool async)
{
    GYRE_EMU_REQUIRE(rows && rows->srcMemoryType && rows->dstMemoryType);
    uint64_t from = rows->srcMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)rows->srcHost : rows->srcDevice;
    uint64_t to = rows->dstMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)rows->dstHost : rows->dstDevice;
    gyre_emu_transfer_t transfer = {
        .to = {to + rows->dstY * rows->dstPitch + rows->dstXInBytes, rows->dstMemoryType, rows->dstPitch},
        .from = {from + rows->srcY * rows->srcPitch + rows->srcXInBytes, rows->srcMemoryType, rows->srcPitch},
        .width = rows->WidthInBytes,
        .height = rows->Height};
    return gyre_emu_transfer(transfer, stream, async);
}

static CUresult copy_between(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                             size_t bytes, CUstream stream, bool async)
{
    GYRE_EMU_TRY(gyre_emu_context_health(to_context));
    GYRE_EMU_TRY(gyre_emu_context_health(from_context));
    return copy(on_device(to), on_device(from), bytes, stream, async);
}

/* Defines a call and its Async twin, which takes a stream as well. */
#define SPREAD(...) __VA_ARGS__
#define TWINS(name, async_name, parameters, action, ...)                                                               \
    GYRE_EMU_API name(SPREAD parameters)                                                                               \
    {                                                                                                                  \
        GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);                                                                              \
        return action(__VA_ARGS__, NULL, false);                                                                       \
    }                                                                                                                  \
    GYRE_EMU_API async_name(SPREAD parameters, CUstream stream)                                                        \
    {                                                                                                                  \
        GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);                                                                              \
        return action(__VA_ARGS__, stream, true);                                                                      \
    }

/* clang-format off */
TWINS(cuMemcpy, cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
      copy, anywhere(to), anywhere(from), bytes)
TWINS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes),
      copy, on_device(to), on_host(from), bytes)
TWINS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes),
      copy, on_host(to), on_device(from), bytes)
TWINS(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
      copy, on_device(to), on_device(from), bytes)
TWINS(cuMemcpyPeer, cuMemcpyPeerAsync,
      (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes),
      copy_between, to, to_context, from, from_context, bytes)
TWINS(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *rows),
      copy_rows, rows)
TWINS(cuMemsetD8_v2, cuMemsetD8Async, (CUdeviceptr address, unsigned char value, size_t count),
      fill, address, value, sizeof value, count)
TWINS(cuMemsetD16_v2, cuMemsetD16Async, (CUdeviceptr address, unsigned short value, size_t count),
      fill, address, value, sizeof value, count)
TWINS(cuMemsetD32_v2, cuMemsetD32Async, (CUdeviceptr address, unsigned value, size_t count),
      fill, address, value, sizeof value, count)

GYRE_EMU_ALIAS(cuMemcpyHtoD, cuMemcpyHtoD_v2);
/* clang-format on */
GYRE_EMU_ALIAS(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2);
GYRE_EMU_ALIAS(cuMemcpyDtoH, cuMemcpyDtoH_v2);
GYRE_EMU_ALIAS(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2);
GYRE_EMU_ALIAS(cuMemcpyDtoD, cuMemcpyDtoD_v2);
GYRE_EMU_ALIAS(cuMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2);
GYRE_EMU_ALIAS(cuMemcpy2D, cuMemcpy2D_v2);
GYRE_EMU_ALIAS(cuMemcpy2DUnaligned_v2, cuMemcpy2D_v2);
GYRE_EMU_ALIAS(cuMemcpy2DAsync, cuMemcpy2DAsync_v2);
GYRE_EMU_ALIAS(cuMemsetD8, cuMemsetD8_v2);
GYRE_EMU_ALIAS(cuMemsetD16, cuMemsetD16_v2);
GYRE_EMU_ALIAS(cuMemsetD32, cuMemsetD32_v2);
