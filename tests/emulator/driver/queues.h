/* Streams as queues of tasks, each served by its own thread. Tasks are numbered in the order of their submission. */
#pragma once

#include "tests/emulator/driver/objects.h"

#include <stdalign.h>

enum { GYRE_EMU_GREATEST_PRIORITY = -5 };

/* A point in a stream. It is passed when the tasks of that stream up to this number are done. */
typedef struct {
    const void *stream; /* its handle */
    uint64_t number;
    CUcontext context; /* in place of a stream: all of this context's */
} gyre_emu_mark_t;

/* Its function is called when the last task that holds it is gone. */
typedef struct CUuserObject_st {
    CUhostFn destroy;
    void *argument;
    unsigned references;
} gyre_emu_user_object_t;

/* Plain data, so that a graph can submit copies. */
typedef struct gyre_emu_task {
    CUresult (*run)(struct gyre_emu_task *task); /* without the lock; may be NULL; an error sticks to the context */
    gyre_emu_mark_t after;
    bool is_kernel, is_wait, running;
    gyre_emu_user_object_t *holds;
    CUcontext context;
    uint64_t number;
    size_t bytes; /* of the task and its payload */
    struct gyre_emu_task *next;
    alignas(max_align_t) char payload[];
} gyre_emu_task_t;

typedef struct {
    gyre_emu_task_t *first, *last;
} gyre_emu_tasks_t;

typedef enum { GYRE_EMU_CREATED, GYRE_EMU_LEGACY, GYRE_EMU_PER_THREAD } gyre_emu_stream_role_t;

typedef struct gyre_emu_stream {
    gyre_emu_object_t object;
    gyre_emu_stream_role_t role;
    pthread_t creator;
    unsigned flags;
    int priority;
    gyre_emu_tasks_t tasks; /* a task leaves when it is done */
    pthread_cond_t wake;
    bool served, destroyed;
    struct {
        int status, mode;
        pthread_t thread;
        gyre_emu_tasks_t tasks;
        uint64_t id;
        CUgraphNode last; /* as it was last asked for */
    } capture;
    struct gyre_emu_stream *next;
} gyre_emu_stream_t;

/* All streams, with those that were destroyed but still have work. */
extern gyre_emu_stream_t *gyre_emu_streams;

CUresult gyre_emu_stream_new(CUcontext context, gyre_emu_stream_role_t role, gyre_emu_stream_t **stream);

/* Does the legacy stream of its context wait for it, and it for the legacy stream? */
static inline bool gyre_emu_stream_blocks(const gyre_emu_stream_t *stream)
{
    return !(stream->flags & CU_STREAM_NON_BLOCKING);
}

/* The payload is a copy of `payload`, and then `extra` bytes for the caller to fill. NULL if memory is short. */
gyre_emu_task_t *gyre_emu_task_new(CUresult (*run)(gyre_emu_task_t *), const void *payload, size_t bytes, size_t extra);
void gyre_emu_tasks_append(gyre_emu_tasks_t *tasks, gyre_emu_task_t *task);
void gyre_emu_tasks_clear(gyre_emu_tasks_t *tasks);

/* These take over the task, and fail on NULL. The second also waits for it, and is not for a capturing stream. */
CUresult gyre_emu_submit(gyre_emu_stream_t *stream, gyre_emu_task_t *task);
CUresult gyre_emu_complete(gyre_emu_stream_t *stream, gyre_emu_task_t *task);

gyre_emu_mark_t gyre_emu_mark(const gyre_emu_stream_t *stream);
gyre_emu_mark_t gyre_emu_mark_all(CUcontext context);
bool gyre_emu_passed(gyre_emu_mark_t mark);
void gyre_emu_await(gyre_emu_mark_t mark);

/* CUDA_ERROR_NOT_READY if the mark is not passed; then it also yields, since the "GPU" needs a core. */
CUresult gyre_emu_poll(gyre_emu_mark_t mark);

/* Waits for all that was submitted so far in a context (NULL: in all). */
void gyre_emu_drain(CUcontext context);

/* The same, or only for the kernels and waits that have started, and meanwhile no other thread can submit work. */
void gyre_emu_stall(CUcontext context, bool only_kernels);
void gyre_emu_await_stalls(void);

static inline void gyre_emu_await_kernels(CUcontext context)
{
    gyre_emu_stall(context, true);
}
