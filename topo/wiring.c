/* Follow transfers along the wires of a machine. */
#include "topo/wiring.h"

#include <string.h>

#include "topo/rates.h"

/* A GPU that the machine does not know is taken to be an A100 on an NVSwitch. */
enum { ASSUMED_LINKS = 12 };

enum { OUT, IN }; /* the two directions of a wire */

/* A transfer through host memory is two copies, and it keeps the kernels from running as one. */
#define DETOUR_COST_FACTOR 4

/* One transfer on its way. Without traffic, it is alone. */
typedef struct {
    gyre_traffic_t *traffic;
    float weight, rate, cost;
} trip_t;

static void cross(trip_t *trip, float *load, float capacity)
{
    if (capacity <= 0)
        return;
    if (load)
        *load += trip->weight;
    trip->rate = fminf(trip->rate, load ? capacity / *load : capacity);
    trip->cost += 1 / capacity;
}

#define LOAD(trip, wire) ((trip)->traffic ? &(trip)->traffic->wire : NULL)

static void climb(trip_t *trip, const gyre_wiring_t *wiring, int site, int top, int direction)
{
    cross(trip, LOAD(trip, port[site][direction]), wiring->site[site].port_rate);
    for (int part = wiring->site[site].part; part != top; part = wiring->machine->part[part].parent)
        cross(trip, LOAD(trip, part[part][direction]), wiring->machine->part[part].rate);
}

static void travel(trip_t *trip, const gyre_wiring_t *wiring, int from, int to)
{
    const gyre_link_t *link = &wiring->fabric->link[from][to];
    const gyre_machine_t *machine = wiring->machine;
    int a = wiring->site_of[from];
    int b = wiring->site_of[to];
    const gyre_site_t *source = &wiring->site[a];
    const gyre_site_t *target = &wiring->site[b];
    if (link->reachable && link->kind == GYRE_LINK_SAME_GPU) {
        trip->rate = fminf(trip->rate, source->copy_rate / trip->weight);
    } else if (link->kind == GYRE_LINK_NVSWITCH) {
        cross(trip, LOAD(trip, switch_port[a][OUT]), source->switch_rate);
        cross(trip, LOAD(trip, switch_port[b][IN]), target->switch_rate);
    } else if (link->kind == GYRE_LINK_NVLINK) {
        float each = fminf(source->nvlink_rate, target->nvlink_rate);
        cross(trip, LOAD(trip, nvlink[a][b]), each * (float)machine->gpu[source->gpu].links[target->gpu]);
    } else {
        int top = gyre_model_common_ancestor(machine, source->part, target->part);
        if (!link->reachable && top != GYRE_NONE && machine->part[top].kind == GYRE_PART_SWITCH)
            top = gyre_model_above(machine, top, GYRE_PART_NUMA);
        climb(trip, wiring, a, top, OUT);
        climb(trip, wiring, b, top, IN);
    }
}

/* Loads only grow, so the least rate that any transfer has seen is the least that the final loads allow. */
void gyre_traffic_add(gyre_traffic_t *traffic, const gyre_wiring_t *wiring, int from, int to, float weight)
{
    trip_t trip = {.traffic = traffic, .weight = weight, .rate = traffic->rate};
    travel(&trip, wiring, from, to);
    traffic->rate = trip.rate;
    const gyre_link_t *link = &wiring->fabric->link[from][to];
    traffic->detours += !link->reachable;
    traffic->has_pci |= !link->reachable || link->kind > GYRE_LINK_NVLINK;
}

float gyre_wiring_host_rate(const gyre_wiring_t *wiring, const gyre_site_t *site)
{
    trip_t trip = {.weight = 1, .rate = FLT_MAX};
    int numa = gyre_model_above(wiring->machine, site->part, GYRE_PART_NUMA);
    climb(&trip, wiring, (int)(site - wiring->site), numa, OUT);
    return trip.rate;
}

static gyre_site_t make_site(const gyre_machine_t *machine, int index, int member)
{
    const gyre_gpu_t *gpu = index == GYRE_NONE ? NULL : &machine->gpu[index];
    const gyre_gpu_family_t *family = gyre_gpu_family(gpu ? gpu->sm : 0);
    gyre_site_t site = {.gpu = index, .first = member, .part = GYRE_NONE};
    site.nvlink_rate = family->nvlink_rate;
    site.copy_rate = family->copy_rate;
    site.switch_rate = family->nvlink_rate * (float)(gpu ? gpu->switch_links : ASSUMED_LINKS);
    if (!gpu) {
        site.port_rate = gyre_gpu_assumed_pcie_rate(family->sm);
    } else if (gpu->cpu_links) {
        site.part = gyre_model_above(machine, gpu->part, GYRE_PART_NUMA);
        site.port_rate = family->nvlink_rate * (float)gpu->cpu_links;
    } else {
        site.part = machine->part[gpu->part].parent;
        site.port_rate = machine->part[gpu->part].rate;
    }
    return site;
}

static bool is_same_id(const gyre_gpu_id_t *a, const gyre_gpu_id_t *b)
{
    return memcmp(a->uuid, b->uuid, GYRE_UUID_BYTES) == 0 && strncmp(a->bus_id, b->bus_id, GYRE_BUS_ID_BYTES) == 0;
}

static void find_sites(gyre_wiring_t *wiring, const gyre_gpu_id_t *members, int count)
{
    wiring->site_count = 0;
    for (int member = 0; member < count; member++) {
        int gpu = gyre_machine_find_gpu(wiring->machine, &members[member]);
        int at = 0;
        for (; at < wiring->site_count; at++) {
            const gyre_site_t *site = &wiring->site[at];
            if (site->gpu == gpu && (gpu != GYRE_NONE || is_same_id(&members[site->first], &members[member])))
                break;
        }
        if (at == wiring->site_count)
            wiring->site[wiring->site_count++] = make_site(wiring->machine, gpu, member);
        wiring->site[at].members++;
        wiring->site_of[member] = at;
    }
}

static gyre_link_kind_t kind_between(const gyre_machine_t *machine, const gyre_site_t *a, const gyre_site_t *b,
                                     bool reachable)
{
    if (a == b)
        return GYRE_LINK_SAME_GPU;
    if (reachable && a->switch_rate > 0 && b->switch_rate > 0)
        return GYRE_LINK_NVSWITCH;
    if (a->gpu == GYRE_NONE || b->gpu == GYRE_NONE)
        return a->gpu == b->gpu ? GYRE_LINK_PCIE_HOST : GYRE_LINK_SYSTEM;
    if (reachable && machine->gpu[a->gpu].links[b->gpu])
        return GYRE_LINK_NVLINK;
    gyre_link_kind_t kind = gyre_model_pci_kind(machine, a->part, b->part);
    return kind == GYRE_LINK_PCIE_SWITCH && !reachable ? GYRE_LINK_PCIE_HOST : kind;
}

/* Sets the link field by field, so that its padding stays zero. Returns its cost. */
static float make_link(gyre_wiring_t *wiring, int from, int to, const bool *reachable)
{
    const gyre_site_t *a = &wiring->site[wiring->site_of[from]];
    const gyre_site_t *b = &wiring->site[wiring->site_of[to]];
    gyre_link_t *link = &wiring->fabric->link[from][to];
    if (reachable)
        link->reachable = from == to || reachable[from * wiring->fabric->size + to];
    else
        link->reachable =
            a->gpu == GYRE_NONE || b->gpu == GYRE_NONE || gyre_machine_can_map(wiring->machine, a->gpu, b->gpu);
    link->kind = (uint8_t)kind_between(wiring->machine, a, b, link->reachable);
    trip_t trip = {.weight = 1, .rate = FLT_MAX};
    travel(&trip, wiring, from, to);
    link->rate = trip.rate;
    wiring->uniform &= link->reachable && link->kind <= GYRE_LINK_NVSWITCH;
    return link->reachable ? trip.cost : trip.cost * DETOUR_COST_FACTOR;
}

void gyre_wiring_make(gyre_wiring_t *wiring, const gyre_machine_t *machine, const gyre_gpu_id_t *members, int count,
                      const bool *reachable, gyre_fabric_t *fabric)
{
    wiring->machine = machine;
    wiring->fabric = fabric;
    fabric->size = count;
    find_sites(wiring, members, count);
    wiring->uniform = wiring->site_count == 1 || wiring->site_count == count;
    for (int a = 0; a < count; a++) {
        for (int b = 0; b <= a; b++) {
            float there = make_link(wiring, a, b, reachable);
            wiring->cost[a][b] = wiring->cost[b][a] = there + make_link(wiring, b, a, reachable);
        }
    }
}
