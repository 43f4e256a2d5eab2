/* The part of the CUDA driver's interface that gyre and its tools use, so that they build without a CUDA toolkit.
 * GYRE_CUDA_FUNCTIONS lists each function as X(name, suffix of the exported symbol, parameters).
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
typedef struct CUuserObject_st *CUuserObject;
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

typedef struct {
    unsigned numDevices;
    size_t size;
    unsigned long long handleTypes, flags;
} CUmulticastObjectProp;

/* The driver's is a union, of which this is the member for waiting and writing. */
typedef struct {
    int operation;
    CUdeviceptr address;
    uint64_t value;
    unsigned flags;
    uint64_t unused[2];
} CUstreamBatchMemOpParams;

#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_DEINITIALIZED = 4,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_ALREADY_MAPPED = 208,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
    CUDA_ERROR_NOT_SUPPORTED = 801,
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
    CUDA_ERROR_STREAM_CAPTURE_UNJOINED = 904,
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = 906,
    CUDA_ERROR_UNKNOWN = 999,
};

enum {
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES = 14,
};

enum {
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS = 117,
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING = 118,
    CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED = 124,
    CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED = 132,
    CU_DEVICE_ATTRIBUTE_MPS_ENABLED = 133,
};

enum {
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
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
    CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
    CU_STREAM_CAPTURE_STATUS_INVALIDATED = 2,
    CU_STREAM_MEM_OP_WAIT_VALUE_64 = 4,
    CU_STREAM_MEM_OP_WRITE_VALUE_64 = 5,
    CU_STREAM_WAIT_VALUE_EQ = 1,
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1,
    CU_GRAPH_USER_OBJECT_MOVE = 1,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1,
    CU_MULTICAST_GRANULARITY_MINIMUM = 0,
    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
    CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER = 100,
    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX = 0,
    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER = 100,
};

/* clang-format off */
#define GYRE_CUDA_FUNCTIONS(X) \
    X(cuInit, , (unsigned flags)) \
    X(cuDriverGetVersion, , (int *version)) \
    X(cuGetErrorName, , (CUresult error, const char **name)) \
    X(cuDeviceGetCount, , (int *count)) \
    X(cuDeviceGet, , (CUdevice *device, int ordinal)) \
    X(cuDeviceGetName, , (char *name, int length, CUdevice device)) \
    X(cuDeviceGetUuid, _v2, (CUuuid *uuid, CUdevice device)) \
    X(cuDeviceGetPCIBusId, , (char *id, int length, CUdevice device)) \
    X(cuDeviceGetAttribute, , (int *value, int attribute, CUdevice device)) \
    X(cuDeviceCanAccessPeer, , (int *can, CUdevice device, CUdevice peer)) \
    X(cuDevicePrimaryCtxRetain, , (CUcontext *context, CUdevice device)) \
    X(cuDevicePrimaryCtxRelease, _v2, (CUdevice device)) \
    X(cuDevicePrimaryCtxReset, _v2, (CUdevice device)) \
    X(cuDevicePrimaryCtxGetState, , (CUdevice device, unsigned *flags, int *active)) \
    X(cuCtxCreate, _v2, (CUcontext *context, unsigned flags, CUdevice device)) \
    X(cuCtxDestroy, _v2, (CUcontext context)) \
    X(cuCtxGetCurrent, , (CUcontext *context)) \
    X(cuCtxSetCurrent, , (CUcontext context)) \
    X(cuCtxPushCurrent, _v2, (CUcontext context)) \
    X(cuCtxPopCurrent, _v2, (CUcontext *context)) \
    X(cuCtxGetDevice, , (CUdevice *device)) \
    X(cuCtxSynchronize, , (void)) \
    X(cuCtxRecordEvent, , (CUcontext context, CUevent event)) \
    X(cuCtxGetStreamPriorityRange, , (int *least, int *greatest)) \
    X(cuMemGetInfo, _v2, (size_t *free_bytes, size_t *total_bytes)) \
    X(cuMemAlloc, _v2, (CUdeviceptr *address, size_t bytes)) \
    X(cuMemFree, _v2, (CUdeviceptr address)) \
    X(cuMemAllocAsync, , (CUdeviceptr *address, size_t bytes, CUstream stream)) \
    X(cuMemFreeAsync, , (CUdeviceptr address, CUstream stream)) \
    X(cuMemAllocManaged, , (CUdeviceptr *address, size_t bytes, unsigned flags)) \
    X(cuMemAllocHost, _v2, (void **address, size_t bytes)) \
    X(cuMemHostAlloc, , (void **address, size_t bytes, unsigned flags)) \
    X(cuMemFreeHost, , (void *address)) \
    X(cuMemHostRegister, _v2, (void *address, size_t bytes, unsigned flags)) \
    X(cuMemHostUnregister, , (void *address)) \
    X(cuMemHostGetDevicePointer, _v2, (CUdeviceptr *address, void *host, unsigned flags)) \
    X(cuMemGetAllocationGranularity, , (size_t *bytes, const CUmemAllocationProp *properties, int option)) \
    X(cuMemAddressReserve, , \
      (CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long flags)) \
    X(cuMemAddressFree, , (CUdeviceptr address, size_t bytes)) \
    X(cuMemCreate, , (CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties, \
       unsigned long long flags)) \
    X(cuMemRetainAllocationHandle, , (CUmemGenericAllocationHandle *handle, void *address)) \
    X(cuMemGetAddressRange, _v2, (CUdeviceptr *base, size_t *bytes, CUdeviceptr address)) \
    X(cuMemRelease, , (CUmemGenericAllocationHandle handle)) \
    X(cuMemMap, , (CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, \
       unsigned long long flags)) \
    X(cuMemUnmap, , (CUdeviceptr address, size_t bytes)) \
    X(cuMemSetAccess, , (CUdeviceptr address, size_t bytes, const CUmemAccessDesc *who, size_t count)) \
    X(cuMemExportToShareableHandle, , \
      (void *shareable, CUmemGenericAllocationHandle handle, int type, unsigned long long flags)) \
    X(cuMemImportFromShareableHandle, , (CUmemGenericAllocationHandle *handle, void *shareable, int type)) \
    X(cuMulticastGetGranularity, , (size_t *bytes, const CUmulticastObjectProp *properties, int option)) \
    X(cuMulticastCreate, , (CUmemGenericAllocationHandle *handle, const CUmulticastObjectProp *properties)) \
    X(cuMulticastAddDevice, , (CUmemGenericAllocationHandle handle, CUdevice device)) \
    X(cuMulticastBindMem, , (CUmemGenericAllocationHandle handle, size_t offset, CUmemGenericAllocationHandle memory, \
       size_t memory_offset, size_t bytes, unsigned long long flags)) \
    X(cuMulticastUnbind, , (CUmemGenericAllocationHandle handle, CUdevice device, size_t offset, size_t bytes)) \
    X(cuMemGetHandleForAddressRange, , \
      (void *handle, CUdeviceptr address, size_t bytes, int type, unsigned long long flags)) \
    X(cuFlushGPUDirectRDMAWrites, , (int target, int scope)) \
    X(cuPointerGetAttributes, , (unsigned count, int *attributes, void **values, CUdeviceptr address)) \
    X(cuIpcGetMemHandle, , (CUipcMemHandle *handle, CUdeviceptr address)) \
    X(cuIpcOpenMemHandle, _v2, (CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)) \
    X(cuIpcCloseMemHandle, , (CUdeviceptr address)) \
    X(cuMemcpy, , (CUdeviceptr to, CUdeviceptr from, size_t bytes)) \
    X(cuMemcpyHtoD, _v2, (CUdeviceptr to, const void *from, size_t bytes)) \
    X(cuMemcpyDtoH, _v2, (void *to, CUdeviceptr from, size_t bytes)) \
    X(cuMemcpyAsync, , (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)) \
    X(cuMemcpy2DAsync, _v2, (const CUDA_MEMCPY2D *copy, CUstream stream)) \
    X(cuMemsetD8Async, , (CUdeviceptr address, unsigned char value, size_t count, CUstream stream)) \
    X(cuMemsetD32Async, , (CUdeviceptr address, unsigned value, size_t count, CUstream stream)) \
    X(cuStreamCreate, , (CUstream *stream, unsigned flags)) \
    X(cuStreamCreateWithPriority, , (CUstream *stream, unsigned flags, int priority)) \
    X(cuStreamDestroy, _v2, (CUstream stream)) \
    X(cuStreamQuery, , (CUstream stream)) \
    X(cuStreamSynchronize, , (CUstream stream)) \
    X(cuStreamBeginCapture, _v2, (CUstream stream, int mode)) \
    X(cuStreamEndCapture, , (CUstream stream, CUgraph *graph)) \
    X(cuStreamIsCapturing, , (CUstream stream, int *status)) \
    X(cuStreamGetCaptureInfo, _v2, (CUstream stream, int *status, uint64_t *id, CUgraph *graph, \
       const CUgraphNode **last, size_t *count)) \
    X(cuStreamGetCtx, , (CUstream stream, CUcontext *context)) \
    X(cuStreamBatchMemOp, _v2, (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags)) \
    X(cuUserObjectCreate, , \
      (CUuserObject *object, void *argument, CUhostFn destroy, unsigned references, unsigned flags)) \
    X(cuGraphRetainUserObject, , (CUgraph graph, CUuserObject object, unsigned count, unsigned flags)) \
    X(cuThreadExchangeStreamCaptureMode, , (int *mode)) \
    X(cuGraphDestroy, , (CUgraph graph)) \
    X(cuGraphCreate, , (CUgraph *graph, unsigned flags)) \
    X(cuGraphAddKernelNode, , (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, \
       const CUDA_KERNEL_NODE_PARAMS_v1 *launch)) \
    X(cuGraphKernelNodeSetParams, , (CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *launch)) \
    X(cuGraphInstantiateWithFlags, , (CUgraphExec *executable, CUgraph graph, unsigned long long flags)) \
    X(cuGraphExecKernelNodeSetParams, , \
      (CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *launch)) \
    X(cuGraphLaunch, , (CUgraphExec executable, CUstream stream)) \
    X(cuGraphExecDestroy, , (CUgraphExec executable)) \
    X(cuEventCreate, , (CUevent *event, unsigned flags)) \
    X(cuEventDestroy, _v2, (CUevent event)) \
    X(cuEventRecord, , (CUevent event, CUstream stream)) \
    X(cuEventQuery, , (CUevent event)) \
    X(cuEventSynchronize, , (CUevent event)) \
    X(cuModuleLoadData, , (CUmodule *module, const void *image)) \
    X(cuModuleUnload, , (CUmodule module)) \
    X(cuModuleGetFunction, , (CUfunction *function, CUmodule module, const char *name)) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, , \
      (int *blocks, CUfunction function, int threads, size_t shared_bytes)) \
    X(cuLaunchKernel, , \
      (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
       unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra)) \
    X(cuLaunchHostFunc, , (CUstream stream, CUhostFn function, void *argument))
/* clang-format on */
