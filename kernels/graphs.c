/* Lists of graphs in the order of their last use: one with the trailer and one without, for all kernels that may have
 * it.
 *
 * A launch that is not in the list takes over an old graph. Giving that other parameters and starting it still
 * takes no longer than a plain launch, so a program that never repeats itself loses nothing.
 */
#include "kernels/graphs.h"

#include "base/log.h"

#include <stdlib.h>
#include <string.h>

enum { SHARED_LIST = 48 }; /* a graph holds 64 KiB of device memory, and takes 30 us to make */

typedef struct gyre_graph {
    TAILQ_ENTRY(gyre_graph) recency;
    CUgraph source; /* which must live for its node to be named */
    CUgraphNode node;
    CUgraphExec executable;
    int kernel;
    gyre_grid_t grid;
    size_t bytes; /* 0 until it holds a launch */
    uint64_t parameter[GYRE_PARAMETER_BYTES / sizeof(uint64_t)];
} gyre_graph_t;

static bool matches(const gyre_graph_t *graph, const gyre_launch_t *launch)
{
    return graph->kernel == launch->kernel && graph->bytes == launch->bytes &&
           memcmp(&graph->grid, &launch->grid, sizeof graph->grid) == 0 &&
           memcmp(graph->parameter, launch->parameter, launch->bytes) == 0;
}

static CUDA_KERNEL_NODE_PARAMS_v1 describe(const gyre_device_t *device, const gyre_launch_t *launch)
{
    return (CUDA_KERNEL_NODE_PARAMS_v1){.func = device->kernels[launch->kernel],
                                        .gridDimX = launch->grid.x,
                                        .gridDimY = launch->grid.y,
                                        .gridDimZ = launch->grid.z,
                                        .blockDimX = GYRE_THREADS,
                                        .blockDimY = 1,
                                        .blockDimZ = 1,
                                        .kernelParams = (void **)&launch->parameter};
}

static CUresult instantiate(gyre_graph_t *graph, const gyre_device_t *device, const gyre_launch_t *kernels, int count)
{
    CUgraphNode nodes[2] = {0};
    CUresult result = gyre_cuda.cuGraphCreate(&graph->source, 0);
    for (int i = 0; i < count && result == CUDA_SUCCESS; i++) {
        CUDA_KERNEL_NODE_PARAMS_v1 node = describe(device, &kernels[i]);
        result = gyre_cuda.cuGraphAddKernelNode(&nodes[i], graph->source, i ? nodes : NULL, (size_t)i, &node);
    }
    graph->node = nodes[0];
    return result ? result : gyre_cuda.cuGraphInstantiateWithFlags(&graph->executable, graph->source, 0);
}

/* A waiting kernel's parameter is new each time, and the trailer's never, so each of those keeps to one graph. */
static int list_of(int kernel)
{
    return kernel < GYRE_KERNEL_TRAILER ? 0 : kernel;
}

static int list_length(int kernel, bool trailed)
{
    if (kernel >= GYRE_KERNEL_TRAILER)
        return !trailed && kernel < GYRE_KERNEL_ENQUEUED;
    return kernel == list_of(kernel) ? SHARED_LIST : 0;
}

static CUresult make_list(gyre_device_t *device, int kernel, bool trailed)
{
    gyre_finish_t finish = gyre_device_finish(device, GYRE_LAST_GRAPH);
    TAILQ_INIT(&device->graphs[kernel][trailed]);
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < list_length(kernel, trailed) && result == CUDA_SUCCESS; i++) {
        gyre_graph_t *graph = calloc(1, sizeof *graph);
        if (!graph)
            return CUDA_ERROR_OUT_OF_MEMORY;
        TAILQ_INSERT_HEAD(&device->graphs[kernel][trailed], graph, recency);
        gyre_launch_t kernels[] = {{kernel, {1, 1, 1}, (gyre_finish_t *)graph->parameter, 0}, gyre_trailer(&finish)};
        result = instantiate(graph, device, kernels, 1 + trailed);
    }
    return result;
}

void gyre_graphs_make(gyre_device_t *device)
{
    CUresult result = CUDA_SUCCESS;
    for (int list = 0; list < 2 * GYRE_KERNELS && result == CUDA_SUCCESS; list++)
        result = make_list(device, list / 2, list % 2);
    if (gyre_cuda_check(result, GYRE_LOG_PATHS, "making a graph, so kernels start later") != GYRE_OK)
        gyre_graphs_free(device);
}

static bool rewrite(gyre_graph_t *graph, const gyre_device_t *device, const gyre_launch_t *launch)
{
    CUDA_KERNEL_NODE_PARAMS_v1 node = describe(device, launch);
    CUresult result = gyre_cuda.cuGraphExecKernelNodeSetParams(graph->executable, graph->node, &node);
    graph->kernel = launch->kernel;
    graph->grid = launch->grid;
    graph->bytes = result == CUDA_SUCCESS ? launch->bytes : 0;
    memcpy(graph->parameter, launch->parameter, graph->bytes);
    return gyre_cuda_check(result, GYRE_LOG_PATHS, "changing a graph") == GYRE_OK;
}

/* Changing a graph's kernel too took 2 us longer on an H100, so one of the oldest that has the right kernel goes first.
 */
static gyre_graph_t *choose_victim(gyre_graphs_t *graphs, int kernel)
{
    if (TAILQ_EMPTY(graphs))
        return NULL;
    gyre_graph_t *graph = TAILQ_LAST(graphs, gyre_graphs);
    for (int i = 0; graph && i < SHARED_LIST / 4; i++, graph = TAILQ_PREV(graph, gyre_graphs, recency))
        if (graph->kernel == kernel)
            return graph;
    return TAILQ_LAST(graphs, gyre_graphs);
}

CUgraphExec gyre_graph_find(gyre_device_t *device, const gyre_launch_t *launch, bool trailed)
{
    gyre_graphs_t *graphs = &device->graphs[list_of(launch->kernel)][trailed];
    gyre_graph_t *graph;
    TAILQ_FOREACH (graph, graphs, recency)
        if (matches(graph, launch))
            break;
    if (!graph && (!(graph = choose_victim(graphs, launch->kernel)) || !rewrite(graph, device, launch)))
        return NULL;
    TAILQ_REMOVE(graphs, graph, recency);
    TAILQ_INSERT_HEAD(graphs, graph, recency);
    return graph->executable;
}

bool gyre_graph_replace(const gyre_device_t *device, CUgraphNode captured, const gyre_launch_t *launch)
{
    CUDA_KERNEL_NODE_PARAMS_v1 node = describe(device, launch);
    return gyre_cuda_check(gyre_cuda.cuGraphKernelNodeSetParams(captured, &node), GYRE_LOG_PATHS,
                           "changing a captured launch") == GYRE_OK;
}

void gyre_graphs_free(gyre_device_t *device)
{
    for (int list = 0; list < 2 * GYRE_KERNELS; list++) {
        gyre_graphs_t *graphs = &device->graphs[list / 2][list % 2];
        for (gyre_graph_t *graph; (graph = TAILQ_FIRST(graphs));) {
            TAILQ_REMOVE(graphs, graph, recency);
            if (graph->executable && !device->dead)
                gyre_cuda.cuGraphExecDestroy(graph->executable);
            if (graph->source && !device->dead)
                gyre_cuda.cuGraphDestroy(graph->source);
            free(graph);
        }
    }
}
