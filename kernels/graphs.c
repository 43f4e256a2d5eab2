/* For each kernel, with and without the trailer, a list of graphs in the order of their last use.
 *
 * A launch that is not in the list takes over the oldest graph. Giving that other parameters and starting it still
 * takes no longer than a plain launch, so a program that never repeats itself loses nothing.
 */
#include "kernels/graphs.h"

#include "base/log.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LIST = 16 }; /* making a graph takes 10 to 30 us */

struct gyre_graph {
    gyre_graph_t *next;
    CUgraph source; /* which must live for its node to be named */
    CUgraphNode node;
    CUgraphExec executable;
    gyre_grid_t grid;
    size_t bytes;
    char parameter[GYRE_PARAMETER_BYTES];
};

static bool matches(const gyre_graph_t *graph, const gyre_launch_t *launch)
{
    return graph->bytes == launch->bytes && memcmp(&graph->grid, &launch->grid, sizeof graph->grid) == 0 &&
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

static void destroy(gyre_graph_t *graph, bool alive)
{
    if (alive && graph->executable)
        gyre_cuda.cuGraphExecDestroy(graph->executable);
    if (alive && graph->source)
        gyre_cuda.cuGraphDestroy(graph->source);
    free(graph);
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

/* Returns the graph that now holds the launch, or NULL. Takes `old` over, if there is one. */
static gyre_graph_t *make(gyre_device_t *device, gyre_graph_t *old, const gyre_launch_t *kernels, int count)
{
    gyre_graph_t *graph = old ? old : calloc(1, sizeof *graph);
    if (!graph)
        return NULL;
    CUDA_KERNEL_NODE_PARAMS_v1 node = describe(device, kernels);
    CUresult result = old ? gyre_cuda.cuGraphExecKernelNodeSetParams(old->executable, old->node, &node)
                          : instantiate(graph, device, kernels, count);
    if (gyre_cuda_check(result, GYRE_LOG_PATHS, "making a graph, so kernels start later from now on") != GYRE_OK) {
        device->graphs_fail = true;
        destroy(graph, true);
        return NULL;
    }
    graph->grid = kernels->grid;
    graph->bytes = kernels->bytes;
    memcpy(graph->parameter, kernels->parameter, kernels->bytes);
    return graph;
}

CUgraphExec gyre_graph_find(gyre_device_t *device, const gyre_launch_t *kernels, int count)
{
    if (device->graphs_fail)
        return NULL;
    gyre_graph_t **list = &device->graphs[kernels->kernel][count - 1], **link = list;
    bool known = false;
    for (int place = 1; *link && !(known = matches(*link, kernels)) && place < LONGEST_LIST; place++)
        link = &(*link)->next;
    gyre_graph_t *graph = *link;
    if (graph)
        *link = graph->next;
    if (!known && !(graph = make(device, graph, kernels, count)))
        return NULL;
    graph->next = *list;
    *list = graph;
    return graph->executable;
}

void gyre_graphs_free(gyre_device_t *device)
{
    for (int kernel = 0; kernel < GYRE_KERNELS; kernel++) {
        for (gyre_graph_t **list = device->graphs[kernel]; list < device->graphs[kernel] + 2; list++) {
            for (gyre_graph_t *graph; (graph = *list);) {
                *list = graph->next;
                destroy(graph, !device->dead);
            }
        }
    }
}
