/* Route a transfer through a machine. */
#include "tests/checker/wires.h"

#include "coll/algorithms/cost.h"
#include "topo/model.h"
#include "topo/rates.h"

/* Each GPU has these, and then an NVLink to each GPU. After all GPUs come the parts of the PCI tree, up and down. */
enum { MEMORY, SWITCH_OUT, SWITCH_IN, NIC_OUT, NIC_IN, NVLINKS };
enum { UP, DOWN };

typedef struct {
    double *free; /* the node's */
    double now, done;
    double bytes;
} trip_t;

void wires_init(wires_t *wires, const cluster_t *cluster)
{
    const gyre_machine_t *machine = cluster->layout.machine;
    int gpus = machine->gpu_count;
    *wires = (wires_t){cluster, gpus, gpus * (NVLINKS + gpus) + 2 * machine->part_count, NULL};
    wires->free = allocate((size_t)wires->count * (size_t)cluster->shape.node_count, sizeof *wires->free);
}

void wires_free(wires_t *wires)
{
    free(wires->free);
}

static trip_t start_trip(const wires_t *wires, double now, int rank, size_t bytes)
{
    return (trip_t){wires->free + (size_t)wires->cluster->shape.node_of[rank] * (size_t)wires->count, now, now,
                    (double)bytes};
}

static void cross(trip_t *trip, int wire, double rate)
{
    if (rate <= 0)
        return;
    trip->free[wire] = gyre_larger(trip->free[wire], trip->now) + trip->bytes * gyre_pace(rate);
    trip->done = gyre_larger(trip->done, trip->free[wire]);
}

static int gpu_wire(const wires_t *wires, int gpu, int which)
{
    return gpu * (NVLINKS + wires->gpus) + which;
}

static int gpu_of(const wires_t *wires, int rank)
{
    return cluster_gpu(wires->cluster, cluster_member(wires->cluster, rank));
}

static void cross_pci(trip_t *trip, const wires_t *wires, int from, int to)
{
    const gyre_machine_t *machine = wires->cluster->layout.machine;
    int top = gyre_model_common_ancestor(machine, from, to), first = gpu_wire(wires, wires->gpus, 0);
    for (int way = UP; way <= DOWN; way++)
        for (int part = way == UP ? from : to; part != top; part = machine->part[part].parent)
            cross(trip, first + 2 * part + way, machine->part[part].rate);
}

/* Net memory is taken to be on the GPU, as with GPUDirect RDMA, and host memory to be near its owner. */
double wires_access(wires_t *wires, double now, int rank, const gyre_place_t *place, bool writes, size_t bytes)
{
    const gyre_machine_t *machine = wires->cluster->layout.machine;
    trip_t trip = start_trip(wires, now, rank, bytes);
    int self = gpu_of(wires, rank), owner = gpu_of(wires, place->rank);
    int from = writes ? self : owner, to = writes ? owner : self;
    const gyre_gpu_t *source = &machine->gpu[from], *target = &machine->gpu[to];
    if (place->slot == GYRE_SLOT_HOST) {
        int numa = gyre_model_above(machine, machine->gpu[owner].part, GYRE_PART_NUMA);
        cross_pci(&trip, wires, writes ? source->part : numa, writes ? numa : target->part);
        return trip.done;
    }
    const gyre_gpu_family_t *family = gyre_gpu_family(source->sm);
    cross(&trip, gpu_wire(wires, owner, MEMORY), 2 * family->copy_rate);
    if (from == to)
        return trip.done;
    if (source->switch_links > 0 && target->switch_links > 0) {
        cross(&trip, gpu_wire(wires, from, SWITCH_OUT), family->nvlink_rate * (float)source->switch_links);
        cross(&trip, gpu_wire(wires, to, SWITCH_IN), family->nvlink_rate * (float)target->switch_links);
    } else if (source->links[to] > 0) {
        cross(&trip, gpu_wire(wires, from, NVLINKS + to), family->nvlink_rate * (float)source->links[to]);
    } else {
        trip.bytes *= writes ? 1 : GYRE_COST_PCIE_READ;
        cross_pci(&trip, wires, source->part, target->part);
    }
    return trip.done;
}

double wires_message(wires_t *wires, double now, int from, int to, size_t bytes)
{
    const gyre_shape_t *shape = &wires->cluster->shape;
    trip_t out = start_trip(wires, now, from, bytes), in = start_trip(wires, now, to, bytes);
    cross(&out, gpu_wire(wires, gpu_of(wires, from), NIC_OUT), shape->net_rate);
    cross(&in, gpu_wire(wires, gpu_of(wires, to), NIC_IN), shape->net_rate);
    return gyre_larger(out.done, in.done) + shape->net_latency;
}
