/* Why a call did not run natively, and what the user can do about it. */
#pragma once

/* X(name, cause, remedy). When ranks have different reasons, the later one in this list is reported. */
/* clang-format off */
#define GYRE_REASONS(X) \
    X(NONE, "nothing stood in the way", "") \
    X(EMPTY, "there is no data to move", "") \
    X(NO_CONTEXT, "a rank with nothing to move has no CUDA context", "make a context current on every rank") \
    X(HOST_MEMORY, "a rank passed host memory", "pass device memory on every rank") \
    X(NESTED, "Open MPI made the call for itself", "") \
    X(COLD, "no vote has seen device memory on this communicator yet", \
      "make one early allreduce on device memory, or set coll_gyre_check=1") \
    X(TINY, "tiny nonblocking calls that could be Open MPI's own do not vote", "use the blocking or the persistent form") \
    X(NEIGHBOURS, "neighbourhood collectives need gyre's messages on every rank", \
      "start all ranks alike, with coll_gyre_messages=1 and coll_gyre_native=1") \
    X(INTERCOMMUNICATOR, "intercommunicators do not vote", "") \
    X(SMALL_REMOTE, "small calls between nodes are quicker through host memory", "see coll_gyre_network_threshold") \
    X(LATE, "a rank was late, or passed host memory, and a small rooted call does not wait", "see coll_gyre_eager_wait") \
    X(SHORT_MESSAGE, "a message under 61 bytes, or a buffered one, is copied at once", "") \
    X(EARLY_MESSAGE, "a small send does not wait for its receive", "post receives before the sends") \
    X(STAGED_MESSAGE, "the sender passed host memory, or staged the message", "") \
    X(OTHER_NODE, "the other rank is on another node", "") \
    X(FOR_HOST, "files, external32 and data that is packed for the host pass through host memory", "") \
    X(SERVED, "only the target can carry this one-sided call out", "see docs/windows.md") \
    X(PROXIED, "an enqueued message outside the eager buffers, or collective whose kernels may not wait, is staged", \
      "see the ways in docs/streams.md") \
    X(GPU_BUSY, "the kernels were not loaded yet, and loading them would have waited for the program's", \
      "make one early call while the GPU is idle") \
    X(DISABLED, "coll_gyre_native is 0", "set coll_gyre_native=1") \
    X(NO_DRIVER, "no rank has a CUDA driver", "") \
    X(OPERATION, "the kernels lack this operation or type", "use a predefined operation, on a type other than long double") \
    X(UNEVEN, "a rank's send and receive blocks differ in size", "pass matching counts and types") \
    X(MIXED, "a rank's buffers lie in several contexts, or in host and device memory", \
      "keep a call's buffers in one context") \
    X(NO_PLAN, "no algorithm fits the scratch memory", "raise coll_gyre_scratch_size and coll_gyre_host_scratch_size") \
    X(BUSY, "other calls hold the scratch memory or the network's tags", \
      "raise coll_gyre_scratch_size, or keep fewer requests") \
    X(NO_MEMORY, "a rank is out of device, pinned or shared memory", "leave 64 MiB of each GPU free") \
    X(NO_MAPPING, "a rank could not map another's memory", \
      "with Slurm, use --gres-flags=allow-task-sharing or --gpu-bind=none") \
    X(NO_KERNELS, "a rank could not load the kernels", "build gyre --with-cuda, for this GPU") \
    X(NO_SHARED_MEMORY, "the ranks of a node could not share memory", \
      "run them as one user in one PID namespace, at most 64 to a node") \
    X(STRANGER, "a rank lacks gyre, or has another version or other settings", "start all ranks alike") \
    X(COUNTS, "send and receive counts do not match", "") \
    X(CUDA_ERROR, "CUDA reported an error", "") \
    X(RANGE, "a count runs past the end of its allocation", "")
/* clang-format on */

typedef enum {
#define GYRE_NAME(name, cause, remedy) GYRE_REASON_##name,
    GYRE_REASONS(GYRE_NAME)
#undef GYRE_NAME
        GYRE_REASON_COUNT,
    GYRE_FIRST_FAULT = GYRE_REASON_COUNTS /* from here on the call fails */
} gyre_reason_t;

extern const char *const gyre_reason_causes[GYRE_REASON_COUNT];
extern const char *const gyre_reason_remedies[GYRE_REASON_COUNT]; /* "" where there is nothing to do */

/* X(name, cause, remedy): why a native call went through scratch memory on a rank. The later one is reported. */
/* clang-format off */
#define GYRE_DETOURS(X) \
    X(NONE, "it did not", "") \
    X(ALGORITHM, "the algorithm keeps partial results there", "") \
    X(NETWORK, "data between nodes is sent from there", "") \
    X(IN_PLACE, "in place, the call would overwrite what other ranks have yet to read", "pass separate buffers") \
    X(DATATYPE, "a derived datatype is packed there", "") \
    X(FIRST_USE, "an allocation is mapped only from its second use on", "reuse buffers") \
    X(SCATTERED, "a buffer lies in several allocations", "") \
    X(MEMORY_KIND, "other ranks cannot map pool or managed memory, nor most VMM memory", "allocate with cudaMalloc") \
    X(SMALL, "allocations under 2 MiB are not mapped", "see coll_gyre_map_small and coll_gyre_hooks") \
    X(UNHOOKED, "without the hooks, a mapping could be in the way of Open MPI's own", "leave coll_gyre_messages at 1") \
    X(BUDGET, "too many allocations or bytes are mapped already", "raise coll_gyre_mapping_budget, or use fewer allocations") \
    X(NOT_MAPPED, "another rank could not map the buffer just then", "") \
    X(NO_PEER_ACCESS, "some GPUs cannot use each other's memory, or coll_gyre_p2p is 0", "run gyre-info")
/* clang-format on */

typedef enum {
#define GYRE_NAME(name, cause, remedy) GYRE_DETOUR_##name,
    GYRE_DETOURS(GYRE_NAME)
#undef GYRE_NAME
        GYRE_DETOUR_COUNT
} gyre_detour_t;

extern const char *const gyre_detour_causes[GYRE_DETOUR_COUNT];
extern const char *const gyre_detour_remedies[GYRE_DETOUR_COUNT];
