/* Make, change and launch graphs. A node's handle is its place in the row, from 1 on, and above
 * that the id of its capture. */
#include "tests/emulator/driver/graphs.h"

#include "tests/emulator/driver/capture.h"
#include "tests/emulator/driver/grids.h"

#include <stdlib.h>
#include <string.h>

enum { PLACE_BITS = 32 };

typedef struct {
    gyre_emu_object_t object;
    gyre_emu_tasks_t tasks;
} graph_t;

static void dispose_graph(void *object)
{
    graph_t *graph = object;
    gyre_emu_tasks_clear(&graph->tasks);
    free(graph);
}

static gyre_emu_task_t *copy_task(const gyre_emu_task_t *task)
{
    gyre_emu_task_t *copy = malloc(task->bytes);
    if (copy && task->holds)
        task->holds->references++;
    return copy ? memcpy(copy, task, task->bytes) : NULL;
}

static CUresult make_graph(gyre_emu_object_kind_t kind, CUcontext context, const gyre_emu_tasks_t *tasks,
                           CUgraph *handle)
{
    GYRE_EMU_REQUIRE(handle);
    graph_t *graph = gyre_emu_object_new(kind, sizeof *graph, context);
    if (!graph)
        return CUDA_ERROR_OUT_OF_MEMORY;
    graph->object.dispose = dispose_graph;
    for (const gyre_emu_task_t *task = tasks->first; task; task = task->next) {
        gyre_emu_task_t *copy = copy_task(task);
        if (!copy) {
            gyre_emu_object_destroy(kind, graph->object.handle);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        gyre_emu_tasks_append(&graph->tasks, copy);
    }
    *handle = graph->object.handle;
    return CUDA_SUCCESS;
}

CUresult gyre_emu_graph_new(CUcontext context, const gyre_emu_tasks_t *tasks, CUgraph *graph)
{
    return make_graph(GYRE_EMU_GRAPH, context, tasks, graph);
}

GYRE_EMU_API cuGraphCreate(CUgraph *graph, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    GYRE_EMU_REQUIRE(flags == 0);
    return gyre_emu_graph_new(gyre_emu_current(), &(gyre_emu_tasks_t){0}, graph);
}

/* Only after the last node, since there are no branches. */
GYRE_EMU_API cuGraphAddKernelNode(CUgraphNode *node, CUgraph handle, const CUgraphNode *after, size_t count,
                                  const CUDA_KERNEL_NODE_PARAMS_v1 *launch)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    graph_t *graph = gyre_emu_object_find(GYRE_EMU_GRAPH, handle);
    GYRE_EMU_REQUIRE(node && graph && launch && !after == !count);
    uintptr_t nodes = 0;
    for (const gyre_emu_task_t *task = graph->tasks.first; task; task = task->next)
        nodes++;
    if (count > 1 || (count ? (uintptr_t)*after : 0) != nodes)
        return CUDA_ERROR_NOT_SUPPORTED;
    gyre_emu_task_t *task;
    GYRE_EMU_TRY(gyre_emu_launch_task(launch, &task));
    gyre_emu_tasks_append(&graph->tasks, task);
    *node = gyre_emu_pointer(nodes + 1);
    return CUDA_SUCCESS;
}

CUgraphNode gyre_emu_last_captured(const gyre_emu_stream_t *stream)
{
    uint64_t place = 0, last = 0;
    for (const gyre_emu_task_t *task = stream->capture.tasks.first; task; task = task->next) {
        place++;
        last = task->holds ? last : place;
    }
    return last ? gyre_emu_pointer(stream->capture.id << PLACE_BITS | last) : NULL;
}

static CUresult replace_kernel(gyre_emu_tasks_t *tasks, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *launch)
{
    GYRE_EMU_REQUIRE(node && launch);
    gyre_emu_task_t **link = &tasks->first, *task;
    for (uint32_t place = 1; *link && place < (uint32_t)(uintptr_t)node; place++)
        link = &(*link)->next;
    GYRE_EMU_REQUIRE(*link && (*link)->is_kernel);
    GYRE_EMU_TRY(gyre_emu_launch_task(launch, &task));
    task->next = (*link)->next;
    free(*link);
    *link = task;
    if (!task->next)
        tasks->last = task;
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            const CUDA_KERNEL_NODE_PARAMS_v1 *launch)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    graph_t *graph = gyre_emu_object_find(GYRE_EMU_EXECUTABLE_GRAPH, executable);
    GYRE_EMU_REQUIRE(graph);
    return replace_kernel(&graph->tasks, node, launch);
}

/* Only in a capture that is under way. */
GYRE_EMU_API cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *launch)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    for (gyre_emu_stream_t *stream = gyre_emu_streams; stream; stream = stream->next)
        if (stream->capture.status && stream->capture.id == (uintptr_t)node >> PLACE_BITS)
            return replace_kernel(&stream->capture.tasks, node, launch);
    return CUDA_ERROR_NOT_SUPPORTED;
}

GYRE_EMU_API cuGraphDestroy(CUgraph graph)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return gyre_emu_object_destroy(GYRE_EMU_GRAPH, graph);
}

GYRE_EMU_API cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle, unsigned long long flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    (void)flags;
    gyre_emu_await_kernels(gyre_emu_current());
    const graph_t *graph = gyre_emu_object_find(GYRE_EMU_GRAPH, handle);
    GYRE_EMU_REQUIRE(graph);
    return make_graph(GYRE_EMU_EXECUTABLE_GRAPH, graph->object.context, &graph->tasks, (CUgraph *)executable);
}

GYRE_EMU_API cuGraphLaunch(CUgraphExec executable, CUstream handle)
{
    GYRE_EMU_ENTER(GYRE_EMU_CONTEXT);
    const graph_t *graph = gyre_emu_object_find(GYRE_EMU_EXECUTABLE_GRAPH, executable);
    GYRE_EMU_REQUIRE(graph);
    gyre_emu_stream_t *stream;
    GYRE_EMU_TRY(gyre_emu_stream_use(handle, &stream));
    GYRE_EMU_TRY(gyre_emu_capture_check_stream(stream));
    /* A launch holds the user objects until its end. */
    for (int holding = 0; holding < 2; holding++)
        for (const gyre_emu_task_t *task = graph->tasks.first; task; task = task->next)
            if ((task->holds != NULL) == holding)
                GYRE_EMU_TRY(gyre_emu_submit(stream, copy_task(task)));
    return CUDA_SUCCESS;
}

GYRE_EMU_API cuGraphExecDestroy(CUgraphExec executable)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    return gyre_emu_object_destroy(GYRE_EMU_EXECUTABLE_GRAPH, executable);
}

GYRE_EMU_API cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned references,
                                unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    GYRE_EMU_REQUIRE(object && destroy && references > 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (!(*object = malloc(sizeof **object)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    **object = (gyre_emu_user_object_t){destroy, argument, references};
    return CUDA_SUCCESS;
}

/* Only for the graph of a capture that is under way, whose handle is the stream's. */
GYRE_EMU_API cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    GYRE_EMU_ENTER(GYRE_EMU_DRIVER);
    gyre_emu_stream_t *stream = gyre_emu_object_find(GYRE_EMU_STREAM, graph);
    GYRE_EMU_REQUIRE(object && stream && stream->capture.status && count == 1);
    gyre_emu_task_t *task = gyre_emu_task_new(NULL, NULL, 0, 0);
    if (!task)
        return CUDA_ERROR_OUT_OF_MEMORY;
    task->holds = object;
    object->references += flags != CU_GRAPH_USER_OBJECT_MOVE;
    return gyre_emu_submit(stream, task);
}
