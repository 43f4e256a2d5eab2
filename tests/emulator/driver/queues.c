/* Run the tasks of streams in order. */
#include "tests/emulator/driver/queues.h"

#include "tests/emulator/driver/regions.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

gyre_emu_stream_t *gyre_emu_streams;

static uint64_t last_number;
static int stalls;
static pthread_cond_t task_done = PTHREAD_COND_INITIALIZER, stalls_over = PTHREAD_COND_INITIALIZER;

gyre_emu_task_t *gyre_emu_task_new(CUresult (*run)(gyre_emu_task_t *), const void *payload, size_t bytes, size_t extra)
{
    gyre_emu_task_t *task = malloc(sizeof *task + bytes + extra);
    if (!task)
        return NULL;
    *task = (gyre_emu_task_t){.run = run, .bytes = sizeof *task + bytes + extra};
    if (bytes)
        memcpy(task->payload, payload, bytes);
    return task;
}

void gyre_emu_tasks_append(gyre_emu_tasks_t *tasks, gyre_emu_task_t *task)
{
    task->next = NULL;
    *(tasks->first ? &tasks->last->next : &tasks->first) = task;
    tasks->last = task;
}

static void drop_first(gyre_emu_tasks_t *tasks)
{
    gyre_emu_task_t *task = tasks->first;
    tasks->first = task->next;
    if (task->holds && --task->holds->references == 0) {
        task->holds->destroy(task->holds->argument);
        free(task->holds);
    }
    free(task);
}

void gyre_emu_tasks_clear(gyre_emu_tasks_t *tasks)
{
    while (tasks->first)
        drop_first(tasks);
}

static bool has_task_up_to(const gyre_emu_stream_t *stream, uint64_t number)
{
    return stream->tasks.first && stream->tasks.first->number <= number;
}

/* Is work up to this number left in a stream that `stream` follows by the rule of the legacy stream? */
static bool held_up(const gyre_emu_stream_t *stream, uint64_t number)
{
    for (const gyre_emu_stream_t *other = gyre_emu_streams; other; other = other->next)
        if (other != stream && other->object.context == stream->object.context &&
            (stream->role == GYRE_EMU_LEGACY || other->role == GYRE_EMU_LEGACY) && gyre_emu_stream_blocks(stream) &&
            gyre_emu_stream_blocks(other) && has_task_up_to(other, number))
            return true;
    return false;
}

static bool holds_up_loading(const gyre_emu_task_t *task)
{
    return task->running && (task->is_kernel || task->is_wait);
}

static bool is_busy(CUcontext context, uint64_t number, bool only_kernels)
{
    for (const gyre_emu_stream_t *stream = gyre_emu_streams; stream; stream = stream->next)
        if ((!context || stream->object.context == context) && has_task_up_to(stream, number) &&
            (!only_kernels || holds_up_loading(stream->tasks.first)))
            return true;
    return false;
}

gyre_emu_mark_t gyre_emu_mark(const gyre_emu_stream_t *stream)
{
    return (gyre_emu_mark_t){.stream = stream->object.handle, .number = last_number};
}

gyre_emu_mark_t gyre_emu_mark_all(CUcontext context)
{
    return (gyre_emu_mark_t){.context = context, .number = last_number};
}

bool gyre_emu_passed(gyre_emu_mark_t mark)
{
    if (mark.context)
        return !is_busy(mark.context, mark.number, false);
    for (const gyre_emu_stream_t *stream = gyre_emu_streams; stream; stream = stream->next)
        if (stream->object.handle == mark.stream)
            return !has_task_up_to(stream, mark.number) &&
                   !(stream->role == GYRE_EMU_LEGACY && held_up(stream, mark.number));
    return true;
}

void gyre_emu_await(gyre_emu_mark_t mark)
{
    while (!gyre_emu_passed(mark))
        pthread_cond_wait(&task_done, &gyre_emu_lock);
}

CUresult gyre_emu_poll(gyre_emu_mark_t mark)
{
    if (gyre_emu_passed(mark))
        return CUDA_SUCCESS;
    pthread_mutex_unlock(&gyre_emu_lock);
    sched_yield();
    pthread_mutex_lock(&gyre_emu_lock);
    return CUDA_ERROR_NOT_READY;
}

void gyre_emu_drain(CUcontext context)
{
    for (uint64_t number = last_number; is_busy(context, number, false);)
        pthread_cond_wait(&task_done, &gyre_emu_lock);
}

void gyre_emu_stall(CUcontext context, bool only_kernels)
{
    stalls++;
    for (uint64_t number = last_number; is_busy(context, number, only_kernels);)
        pthread_cond_wait(&task_done, &gyre_emu_lock);
    if (--stalls == 0)
        pthread_cond_broadcast(&stalls_over);
}

void gyre_emu_await_stalls(void)
{
    while (stalls > 0)
        pthread_cond_wait(&stalls_over, &gyre_emu_lock);
}

static bool can_start(const gyre_emu_stream_t *stream)
{
    const gyre_emu_task_t *task = stream->tasks.first;
    return task && !task->running && gyre_emu_passed(task->after) && !held_up(stream, task->number);
}

static void run_task(gyre_emu_task_t *task)
{
    if (gyre_emu_machine.delay_us) {
        uint64_t lot = gyre_hash(GYRE_HASH_SEED + (uint64_t)gyre_emu_rank(), &task->number, sizeof task->number);
        usleep((useconds_t)(lot % gyre_emu_machine.delay_us));
    }
    CUresult result = task->run && !task->context->fault ? task->run(task) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        task->context->fault = result;
}

static void run_first(gyre_emu_stream_t *stream)
{
    gyre_emu_task_t *task = stream->tasks.first;
    task->running = true;
    gyre_emu_regions_pin();
    pthread_mutex_unlock(&gyre_emu_lock);
    run_task(task);
    pthread_mutex_lock(&gyre_emu_lock);
    gyre_emu_regions_unpin();
    drop_first(&stream->tasks);
    for (gyre_emu_stream_t *other = gyre_emu_streams; other; other = other->next)
        if (other->destroyed || can_start(other))
            pthread_cond_signal(&other->wake);
    pthread_cond_broadcast(&task_done);
}

static void unlink_stream(gyre_emu_stream_t *stream)
{
    gyre_emu_stream_t **link = &gyre_emu_streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    pthread_cond_destroy(&stream->wake);
    free(stream);
}

static void *serve(void *argument)
{
    gyre_emu_stream_t *stream = argument;
    pthread_mutex_lock(&gyre_emu_lock);
    while (!stream->destroyed || stream->tasks.first) {
        if (can_start(stream))
            run_first(stream);
        else
            pthread_cond_wait(&stream->wake, &gyre_emu_lock);
    }
    unlink_stream(stream);
    pthread_mutex_unlock(&gyre_emu_lock);
    return NULL;
}

/* The program's signals are for the program's threads; faults are not masked, so that they are reported. */
static CUresult start_serving(gyre_emu_stream_t *stream)
{
    sigset_t masked, before;
    sigfillset(&masked);
    sigdelset(&masked, SIGSEGV);
    sigdelset(&masked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &masked, &before);
    pthread_t thread;
    stream->served = pthread_create(&thread, NULL, serve, stream) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!stream->served)
        return CUDA_ERROR_OPERATING_SYSTEM;
    pthread_detach(thread);
    return CUDA_SUCCESS;
}

static void dispose_stream(void *object)
{
    gyre_emu_stream_t *stream = object;
    gyre_emu_tasks_clear(&stream->capture.tasks);
    stream->capture.status = CU_STREAM_CAPTURE_STATUS_NONE;
    stream->destroyed = true;
    if (stream->served)
        pthread_cond_signal(&stream->wake);
    else
        unlink_stream(stream);
}

CUresult gyre_emu_stream_new(CUcontext context, gyre_emu_stream_role_t role, gyre_emu_stream_t **stream)
{
    gyre_emu_stream_t *made = gyre_emu_object_new(GYRE_EMU_STREAM, sizeof *made, context);
    if (!made)
        return CUDA_ERROR_OUT_OF_MEMORY;
    made->object.dispose = dispose_stream;
    made->role = role;
    made->creator = pthread_self();
    pthread_cond_init(&made->wake, NULL);
    made->next = gyre_emu_streams;
    *stream = gyre_emu_streams = made;
    return CUDA_SUCCESS;
}

static CUresult enqueue(gyre_emu_stream_t *stream, gyre_emu_task_t *task)
{
    CUresult result = !task ? CUDA_ERROR_OUT_OF_MEMORY : stream->served ? CUDA_SUCCESS : start_serving(stream);
    if (result != CUDA_SUCCESS) {
        free(task);
        return result;
    }
    task->context = stream->object.context;
    task->number = ++last_number;
    gyre_emu_tasks_append(stream->capture.status ? &stream->capture.tasks : &stream->tasks, task);
    return CUDA_SUCCESS;
}

CUresult gyre_emu_submit(gyre_emu_stream_t *stream, gyre_emu_task_t *task)
{
    GYRE_EMU_TRY(enqueue(stream, task));
    if (can_start(stream))
        pthread_cond_signal(&stream->wake);
    return CUDA_SUCCESS;
}

/* No one can tell which thread ran a task that was waited for, and this one spares two switches of threads. */
CUresult gyre_emu_complete(gyre_emu_stream_t *stream, gyre_emu_task_t *task)
{
    CUcontext context = stream->object.context;
    GYRE_EMU_TRY(enqueue(stream, task));
    if (stream->tasks.first == task && can_start(stream))
        run_first(stream);
    else
        gyre_emu_await(gyre_emu_mark(stream));
    return context->fault;
}
