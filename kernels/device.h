/* What gyre keeps in one of the program's contexts: streams, flags, and once it is armed, the kernels.
 *
 * A device is never freed before the end, so pointers to it stay good. When its context is reset or destroyed, all that
 * it held is gone with it; it is marked dead and a new one takes its place. Safe on any thread.
 */
#pragma once

#include "kernels/context.h"
#include "kernels/pointer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

/* X(NAME, symbol). A kernel with short parameters is followed by its twin with long ones. Those before the
 * trailer may have one, and those after it may wait. From ENQUEUED on, they are for the program's streams. */
#define GYRE_KERNEL_TWINS(X, NAME, name) X(NAME, name "_short") X(NAME##_LONG, name "_long")
/* clang-format off */
#define GYRE_KERNEL_LIST(X) \
    GYRE_KERNEL_TWINS(X, TINY, "gyre_tiny") \
    GYRE_KERNEL_TWINS(X, EVEN_FEW, "gyre_even_few") \
    GYRE_KERNEL_TWINS(X, EVEN_MANY, "gyre_even_many") \
    GYRE_KERNEL_TWINS(X, SHIFTED_FEW, "gyre_shifted_few") \
    GYRE_KERNEL_TWINS(X, SHIFTED_MANY, "gyre_shifted_many") \
    GYRE_KERNEL_TWINS(X, MOVE, "gyre_move") \
    GYRE_KERNEL_TWINS(X, STRIDED, "gyre_strided") \
    X(DEEP, "gyre_deep") \
    X(SCAN, "gyre_scan") \
    X(PACK, "gyre_pack") \
    X(SWITCHED, "gyre_switched") \
    X(TRAILER, "gyre_trailer") \
    GYRE_KERNEL_TWINS(X, FUSED, "gyre_fused") \
    GYRE_KERNEL_TWINS(X, POLLED, "gyre_polled") \
    GYRE_KERNEL_TWINS(X, LL128, "gyre_ll128") \
    X(ENQUEUED, "gyre_enqueued") \
    X(ENQUEUED_LL, "gyre_enqueued_ll") \
    X(ENQUEUED_SMALL, "gyre_enqueued_small") \
    GYRE_KERNEL_TWINS(X, POST, "gyre_post") \
    X(WAIT, "gyre_wait") \
    X(DELIVER, "gyre_deliver")
#define GYRE_KERNEL_NUMBER(NAME, symbol) GYRE_KERNEL_##NAME,

enum { GYRE_KERNEL_LIST(GYRE_KERNEL_NUMBER) GYRE_KERNELS };
/* clang-format on */

/* The control area is device memory that peers keep mapped. gyre's kernels count their blocks in its first line. Then
 * come a random number, and the inboxes in which peers prove that they can read that number and write here. */
enum {
    GYRE_CONTROL_BYTES = 10 << 20,
    GYRE_CONTROL_SECRET = 128,
    GYRE_CONTROL_INBOXES = 256,
    GYRE_INBOXES = 64,
    GYRE_INBOX_WORDS = 64,
    GYRE_CONTROL_RESERVED = GYRE_CONTROL_INBOXES + GYRE_INBOXES * GYRE_INBOX_WORDS * 8,
};

enum { GYRE_PROXY_CHANNELS = 2, GYRE_PROXY_BLOCKS = 64 };

/* Pinned host memory. */
typedef struct {
    _Alignas(128) _Atomic uint64_t finished; /* the sequence number of the last kernel that is complete */
    _Atomic uint64_t interrupted;            /* the last fused kernel ended before its program did */
    _Alignas(128) uint64_t inboxes[GYRE_INBOXES][GYRE_INBOX_WORDS]; /* copies, for the host to read */
    struct { /* between the host and each block of a waiting kernel that it is the proxy of */
        _Atomic uint64_t granted[GYRE_PROXY_BLOCKS], complete[GYRE_PROXY_BLOCKS];
    } stages[GYRE_PROXY_CHANNELS];
} gyre_device_flags_t;

enum { GYRE_COPY_EVENTS = 31 };

typedef TAILQ_HEAD(gyre_graphs, gyre_graph) gyre_graphs_t;

typedef struct gyre_device {
    struct gyre_device *next;
    CUcontext context;
    atomic_bool dead;
    _Atomic uint64_t live_buffer; /* the id of a buffer that was last seen alive in this context */
    CUdevice gpu;
    CUuuid uuid;
    char bus_id[16];
    int multiprocessors;
    bool mps;
    CUstream _Atomic copy_stream; /* for staging, once it is made */
    _Atomic uint64_t stream_tries;
    gyre_device_flags_t *flags;
    uint64_t flags_address; /* as kernels see them */
    uint64_t flags_id;

    pthread_mutex_t lock; /* for arming, and for what activity.c keeps here */
    CUevent all_work;
    bool was_busy;
    int refills;
    atomic_bool awaits_arming;

    pthread_mutex_t memcpy_lock; /* these are memcpy.c's */
    CUevent copied[GYRE_COPY_EVENTS];
    atomic_uint copying; /* a bit for each of those that may be incomplete */

    atomic_bool armed, unarmable;
    CUstream stream; /* kernels, in the order of their sequence numbers */
    CUmodule module;
    CUfunction kernels[GYRE_KERNELS];
    int fused_blocks; /* that can run at once on the whole GPU */
    gyre_memory_t control;
    uint64_t secret;
    atomic_uint inboxes_used;

    pthread_mutex_t launch_lock;
    uint64_t launched;                     /* the sequence number of the last kernel */
    _Atomic uint64_t graph_seq;            /* and of the last graph */
    gyre_graphs_t graphs[GYRE_KERNELS][2]; /* without and with the trailer; see graphs.c */

    atomic_bool takes_turns; /* these two are tenants.c's */
    _Atomic uint64_t tenants_seen_at;

    atomic_bool fusing;     /* a call has the right to launch a kernel that waits */
    _Atomic uint64_t epoch; /* see gyre_fused_head_t */
} gyre_device_t;

/* The device of a context, made if need be; NULL if that fails. `memory`, if given, is a live allocation in it. */
gyre_device_t *gyre_device_find(CUcontext context, const gyre_memory_t *memory);

/* The others follow by `next`. */
gyre_device_t *gyre_device_newest(void);

/* Asks the driver. False too if it will not say, since the context's handles may then be stale. */
bool gyre_device_is_alive(gyre_device_t *device);

/* Load the kernels, allocate the control area and make the graphs, once. It may wait for the context's kernels. */
gyre_status_t gyre_device_arm(gyre_device_t *device);

/* Unless it has one. The context is current, and this too may wait for its kernels. */
void gyre_device_make_copy_stream(gyre_device_t *device);

/* A CU_DEVICE_ATTRIBUTE, or 0 if the driver does not know it. */
int gyre_device_attribute(const gyre_device_t *device, int attribute);

void gyre_device_finalize(void);
