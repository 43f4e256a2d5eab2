/* The part of the CUDA driver's interface that gyre, its tools and its emulator use, so that all of them build without
 * a CUDA toolkit. GYRE_CUDA_FUNCTIONS lists each function as X(name, exported symbol, parameters).
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUgraphExec_st *CUgraphExec;
typedef void (*CUhostFn)(void *argument);

typedef struct {
    char bytes[16];
} CUuuid;

typedef struct {
    char reserved[64];
} CUipcMemHandle;

typedef struct {
    size_t srcXInBytes, srcY;
    int srcMemoryType;
    const void *srcHost;
    CUdeviceptr srcDevice;
    void *srcArray;
    size_t srcPitch;
    size_t dstXInBytes, dstY;
    int dstMemoryType;
    void *dstHost;
    CUdeviceptr dstDevice;
    void *dstArray;
    size_t dstPitch;
    size_t WidthInBytes, Height;
} CUDA_MEMCPY2D;

typedef struct {
    CUfunction func;
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    void **kernelParams, **extra;
} CUDA_KERNEL_NODE_PARAMS_v1;

typedef struct {
    int type, id;
} CUmemLocation;

typedef struct {
    int type, requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    unsigned char allocFlags[8];
} CUmemAllocationProp;

typedef struct {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_DEINITIALIZED = 4,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_INVALID_IMAGE = 200,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_MAP_FAILED = 205,
    CUDA_ERROR_ALREADY_MAPPED = 208,
    CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = 217,
    CUDA_ERROR_INVALID_HANDLE = 400,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
    CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
    CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713,
    CUDA_ERROR_MISALIGNED_ADDRESS = 716,
    CUDA_ERROR_LAUNCH_FAILED = 719,
    CUDA_ERROR_NOT_SUPPORTED = 801,
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
    CUDA_ERROR_STREAM_CAPTURE_UNJOINED = 904,
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = 906,
    CUDA_ERROR_UNKNOWN = 999,
};

enum {
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
    CU_POINTER_ATTRIBUTE_HOST_POINTER = 4,
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_POINTER_ATTRIBUTE_MAPPED = 13,
};

enum {
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED = 116,
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS = 117,
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING = 118,
    CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED = 124,
    CU_DEVICE_ATTRIBUTE_MPS_ENABLED = 133,
};

enum {
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMORYTYPE_UNIFIED = 4,
    CU_STREAM_NON_BLOCKING = 1,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_MEMHOSTREGISTER_PORTABLE = 1,
    CU_MEMHOSTREGISTER_DEVICEMAP = 2,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
    CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_STREAM_CAPTURE_STATUS_NONE = 0,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
    CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER = 100,
    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX = 0,
    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER = 100,
};

/* clang-format off */
#define GYRE_CUDA_FUNCTIONS(X) \
    X(cuInit, cuInit, (unsigned flags)) \
    X(cuDriverGetVersion, cuDriverGetVersion, (int *version)) \
    X(cuGetErrorName, cuGetErrorName, (CUresult error, const char **name)) \
    X(cuGetErrorString, cuGetErrorString, (CUresult error, const char **text)) \
    X(cuDeviceGetCount, cuDeviceGetCount, (int *count)) \
    X(cuDeviceGet, cuDeviceGet, (CUdevice *device, int ordinal)) \
    X(cuDeviceGetName, cuDeviceGetName, (char *name, int length, CUdevice device)) \
    X(cuDeviceGetUuid, cuDeviceGetUuid_v2, (CUuuid *uuid, CUdevice device)) \
    X(cuDeviceGetPCIBusId, cuDeviceGetPCIBusId, (char *id, int length, CUdevice device)) \
    X(cuDeviceGetAttribute, cuDeviceGetAttribute, (int *value, int attribute, CUdevice device)) \
    X(cuDeviceTotalMem, cuDeviceTotalMem_v2, (size_t *bytes, CUdevice device)) \
    X(cuDeviceCanAccessPeer, cuDeviceCanAccessPeer, (int *can, CUdevice device, CUdevice peer)) \
    X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device)) \
    X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, (CUdevice device)) \
    X(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2, (CUdevice device)) \
    X(cuDevicePrimaryCtxGetState, cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active)) \
    X(cuCtxCreate, cuCtxCreate_v2, (CUcontext *context, unsigned flags, CUdevice device)) \
    X(cuCtxDestroy, cuCtxDestroy_v2, (CUcontext context)) \
    X(cuCtxGetCurrent, cuCtxGetCurrent, (CUcontext *context)) \
    X(cuCtxSetCurrent, cuCtxSetCurrent, (CUcontext context)) \
    X(cuCtxPushCurrent, cuCtxPushCurrent_v2, (CUcontext context)) \
    X(cuCtxPopCurrent, cuCtxPopCurrent_v2, (CUcontext *context)) \
    X(cuCtxGetDevice, cuCtxGetDevice, (CUdevice *device)) \
    X(cuCtxSynchronize, cuCtxSynchronize, (void)) \
    X(cuCtxRecordEvent, cuCtxRecordEvent, (CUcontext context, CUevent event)) \
    X(cuCtxGetStreamPriorityRange, cuCtxGetStreamPriorityRange, (int *least, int *greatest)) \
    X(cuMemGetInfo, cuMemGetInfo_v2, (size_t *free_bytes, size_t *total_bytes)) \
    X(cuMemAlloc, cuMemAlloc_v2, (CUdeviceptr *address, size_t bytes)) \
    X(cuMemFree, cuMemFree_v2, (CUdeviceptr address)) \
    X(cuMemAllocAsync, cuMemAllocAsync, (CUdeviceptr *address, size_t bytes, CUstream stream)) \
    X(cuMemFreeAsync, cuMemFreeAsync, (CUdeviceptr address, CUstream stream)) \
    X(cuMemAllocManaged, cuMemAllocManaged, (CUdeviceptr *address, size_t bytes, unsigned flags)) \
    X(cuMemAllocHost, cuMemAllocHost_v2, (void **address, size_t bytes)) \
    X(cuMemHostAlloc, cuMemHostAlloc, (void **address, size_t bytes, unsigned flags)) \
    X(cuMemFreeHost, cuMemFreeHost, (void *address)) \
    X(cuMemHostRegister, cuMemHostRegister_v2, (void *address, size_t bytes, unsigned flags)) \
    X(cuMemHostUnregister, cuMemHostUnregister, (void *address)) \
    X(cuMemHostGetDevicePointer, cuMemHostGetDevicePointer_v2, (CUdeviceptr *address, void *host, unsigned flags)) \
    X(cuMemGetAddressRange, cuMemGetAddressRange_v2, (CUdeviceptr *base, size_t *bytes, CUdeviceptr address)) \
    X(cuMemGetAllocationGranularity, cuMemGetAllocationGranularity, \
      (size_t *bytes, const CUmemAllocationProp *properties, int option)) \
    X(cuMemAddressReserve, cuMemAddressReserve, \
      (CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long flags)) \
    X(cuMemAddressFree, cuMemAddressFree, (CUdeviceptr address, size_t bytes)) \
    X(cuMemCreate, cuMemCreate, \
      (CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties, \
       unsigned long long flags)) \
    X(cuMemRelease, cuMemRelease, (CUmemGenericAllocationHandle handle)) \
    X(cuMemMap, cuMemMap, \
      (CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, \
       unsigned long long flags)) \
    X(cuMemUnmap, cuMemUnmap, (CUdeviceptr address, size_t bytes)) \
    X(cuMemSetAccess, cuMemSetAccess, (CUdeviceptr address, size_t bytes, const CUmemAccessDesc *who, size_t count)) \
    X(cuMemGetHandleForAddressRange, cuMemGetHandleForAddressRange, \
      (void *handle, CUdeviceptr address, size_t bytes, int type, unsigned long long flags)) \
    X(cuFlushGPUDirectRDMAWrites, cuFlushGPUDirectRDMAWrites, (int target, int scope)) \
    X(cuPointerGetAttribute, cuPointerGetAttribute, (void *value, int attribute, CUdeviceptr address)) \
    X(cuPointerGetAttributes, cuPointerGetAttributes, \
      (unsigned count, int *attributes, void **values, CUdeviceptr address)) \
    X(cuIpcGetMemHandle, cuIpcGetMemHandle, (CUipcMemHandle *handle, CUdeviceptr address)) \
    X(cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2, (CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)) \
    X(cuIpcCloseMemHandle, cuIpcCloseMemHandle, (CUdeviceptr address)) \
    X(cuMemcpy, cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t bytes)) \
    X(cuMemcpyHtoD, cuMemcpyHtoD_v2, (CUdeviceptr to, const void *from, size_t bytes)) \
    X(cuMemcpyDtoH, cuMemcpyDtoH_v2, (void *to, CUdeviceptr from, size_t bytes)) \
    X(cuMemcpyAsync, cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)) \
    X(cuMemcpy2DAsync, cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *copy, CUstream stream)) \
    X(cuMemsetD8Async, cuMemsetD8Async, (CUdeviceptr address, unsigned char value, size_t count, CUstream stream)) \
    X(cuMemsetD32Async, cuMemsetD32Async, (CUdeviceptr address, unsigned value, size_t count, CUstream stream)) \
    X(cuStreamCreate, cuStreamCreate, (CUstream *stream, unsigned flags)) \
    X(cuStreamCreateWithPriority, cuStreamCreateWithPriority, (CUstream *stream, unsigned flags, int priority)) \
    X(cuStreamDestroy, cuStreamDestroy_v2, (CUstream stream)) \
    X(cuStreamQuery, cuStreamQuery, (CUstream stream)) \
    X(cuStreamSynchronize, cuStreamSynchronize, (CUstream stream)) \
    X(cuStreamWaitEvent, cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags)) \
    X(cuStreamBeginCapture, cuStreamBeginCapture_v2, (CUstream stream, int mode)) \
    X(cuStreamEndCapture, cuStreamEndCapture, (CUstream stream, CUgraph *graph)) \
    X(cuStreamIsCapturing, cuStreamIsCapturing, (CUstream stream, int *status)) \
    X(cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, (int *mode)) \
    X(cuGraphDestroy, cuGraphDestroy, (CUgraph graph)) \
    X(cuGraphCreate, cuGraphCreate, (CUgraph *graph, unsigned flags)) \
    X(cuGraphAddKernelNode, cuGraphAddKernelNode, \
      (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, \
       const CUDA_KERNEL_NODE_PARAMS_v1 *launch)) \
    X(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, \
      (CUgraphExec *executable, CUgraph graph, unsigned long long flags)) \
    X(cuGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams, \
      (CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *launch)) \
    X(cuGraphLaunch, cuGraphLaunch, (CUgraphExec executable, CUstream stream)) \
    X(cuGraphExecDestroy, cuGraphExecDestroy, (CUgraphExec executable)) \
    X(cuEventCreate, cuEventCreate, (CUevent *event, unsigned flags)) \
    X(cuEventDestroy, cuEventDestroy_v2, (CUevent event)) \
    X(cuEventRecord, cuEventRecord, (CUevent event, CUstream stream)) \
    X(cuEventQuery, cuEventQuery, (CUevent event)) \
    X(cuEventSynchronize, cuEventSynchronize, (CUevent event)) \
    X(cuEventElapsedTime, cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end)) \
    X(cuModuleLoadData, cuModuleLoadData, (CUmodule *module, const void *image)) \
    X(cuModuleUnload, cuModuleUnload, (CUmodule module)) \
    X(cuModuleGetFunction, cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name)) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor, \
      (int *blocks, CUfunction function, int threads, size_t shared_bytes)) \
    X(cuLaunchKernel, cuLaunchKernel, \
      (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
       unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra)) \
    X(cuLaunchHostFunc, cuLaunchHostFunc, (CUstream stream, CUhostFn function, void *argument))
/* clang-format on */
