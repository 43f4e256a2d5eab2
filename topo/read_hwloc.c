/* Take sockets, the PCI tree, NICs and NVLinks from hwloc's objects, be they this machine's or a file's.
 *
 * hwloc shows each port as a bridge. Counting from the host bridge, every second bridge is a switch:
 *
 *     host bridge ── root port ── SWITCH ── downstream port ── SWITCH ── downstream port ── device
 */
#include <fnmatch.h>
#include <hwloc.h>
#include <string.h>

#include "topo/rates.h"
#include "topo/sources.h"

enum { MBYTES_PER_GBYTE = 1000 };

#define PORT_ACTIVE "4"

/* Where the walk through the objects has got to. */
typedef struct {
    int numa, socket; /* their numbers */
    int parent;       /* the switch above, or GYRE_NONE */
    bool below_port;
    float port_rate;
} place_t;

typedef struct {
    gyre_reader_t *reader;
    hwloc_topology_t topology;
    const gyre_element_t *source; /* for messages: objects do not know their lines */
    hwloc_obj_t gpu_object[GYRE_MACHINE_GPUS];
} hwloc_t;

/* Returns the rate of the link above a bridge or a device. */
static float read_address(const struct hwloc_pcidev_attr_s *pci, const place_t *place, char *bus_id)
{
    snprintf(bus_id, GYRE_BUS_ID_BYTES, "%04x:%02x:%02x.%x", pci->domain & 0xfffffffU, pci->bus, pci->dev,
             pci->func & 0xf);
    return gyre_rate_limit(gyre_pcie_rate(gyre_pcie_of_rate(pci->linkspeed)), place->port_rate);
}

static int parent_at(const hwloc_t *hwloc, const place_t *place)
{
    if (place->parent != GYRE_NONE)
        return place->parent;
    gyre_reader_t *reader = hwloc->reader;
    return gyre_read_added(reader, hwloc->source, gyre_model_numa(reader->machine, place->numa, place->socket));
}

static void enter_port(const hwloc_t *hwloc, hwloc_obj_t bridge, place_t *place)
{
    char bus_id[GYRE_BUS_ID_BYTES];
    float rate = read_address(&bridge->attr->bridge.upstream.pci, place, bus_id);
    if (place->below_port) {
        int part = gyre_model_add_part(hwloc->reader->machine, GYRE_PART_SWITCH, parent_at(hwloc, place), bus_id, rate);
        place->parent = gyre_read_added(hwloc->reader, hwloc->source, part);
    }
    place->below_port = !place->below_port;
    place->port_rate = place->below_port ? rate : 0;
}

/* A verbs device, unless it is known that all its ports are down. */
static bool is_working_nic(hwloc_obj_t device)
{
    if (device->type != HWLOC_OBJ_OS_DEVICE || device->attr->osdev.type != HWLOC_OBJ_OSDEV_OPENFABRICS)
        return false;
    bool down = false;
    for (unsigned i = 0; i < device->infos_count; i++) {
        if (fnmatch("Port*State*", device->infos[i].name, 0) != 0)
            continue;
        if (strcmp(device->infos[i].value, PORT_ACTIVE) == 0)
            return true;
        down = true;
    }
    return !down;
}

static void read_device(hwloc_t *hwloc, hwloc_obj_t object, const place_t *place)
{
    gyre_reader_t *reader = hwloc->reader;
    const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
    char bus_id[GYRE_BUS_ID_BYTES];
    float rate = read_address(pci, place, bus_id);
    if (pci->class_id >> 8 == GYRE_CLASS_DISPLAY && pci->vendor_id == GYRE_VENDOR_NVIDIA) {
        int gpu = gyre_read_gpu(reader, hwloc->source, parent_at(hwloc, place), bus_id, rate);
        if (gpu == GYRE_NONE)
            return;
        reader->machine->gpu[gpu].sm = gyre_gpu_sm_of_device(pci->device_id);
        hwloc->gpu_object[gpu] = object;
        for (hwloc_obj_t device = object->io_first_child; device; device = device->next_sibling) {
            const char *uuid = hwloc_obj_get_info_by_name(device, "NVIDIAUUID");
            if (uuid)
                gyre_read_uuid(reader, hwloc->source, uuid, gpu);
        }
        return;
    }
    int part = GYRE_NONE;
    for (hwloc_obj_t device = object->io_first_child; device; device = device->next_sibling) {
        if (!is_working_nic(device))
            continue;
        if (part == GYRE_NONE)
            part = gyre_model_add_part(reader->machine, GYRE_PART_NIC, parent_at(hwloc, place), bus_id, rate);
        gyre_read_nic(reader, hwloc->source, device->name ? device->name : "", part, true);
    }
}

/* What hangs on several NUMA nodes or sockets counts as the first one's. */
static void enter_cpus(const hwloc_t *hwloc, hwloc_obj_t object, place_t *place)
{
    hwloc_obj_t package = object;
    if (object->type != HWLOC_OBJ_PACKAGE)
        package = hwloc_get_next_obj_covering_cpuset_by_type(hwloc->topology, object->cpuset, HWLOC_OBJ_PACKAGE, NULL);
    if (package)
        place->socket = (int)package->os_index < 0 ? GYRE_NONE : (int)package->os_index;
    if (!hwloc_bitmap_iszero(object->nodeset))
        place->numa = hwloc_bitmap_first(object->nodeset);
}

static void read_object(hwloc_t *hwloc, hwloc_obj_t object, place_t place)
{
    if (object->type == HWLOC_OBJ_PCI_DEVICE) {
        read_device(hwloc, object, &place);
        return;
    }
    if (hwloc_obj_type_is_normal(object->type))
        enter_cpus(hwloc, object, &place);
    else if (object->type == HWLOC_OBJ_BRIDGE && object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI)
        enter_port(hwloc, object, &place);
    for (hwloc_obj_t child = NULL; (child = hwloc_get_next_child(hwloc->topology, object, child));)
        read_object(hwloc, child, place);
}

static hwloc_obj_t device_of(hwloc_obj_t object)
{
    return object->type == HWLOC_OBJ_OS_DEVICE ? object->parent : object;
}

static int gpu_of(const hwloc_t *hwloc, hwloc_obj_t object)
{
    for (int gpu = 0; gpu < hwloc->reader->machine->gpu_count; gpu++)
        if (hwloc->gpu_object[gpu] == object)
            return gpu;
    return GYRE_NONE;
}

static void add_bandwidth(const hwloc_t *hwloc, hwloc_obj_t from, hwloc_obj_t to, double mbytes)
{
    int index = gpu_of(hwloc, from);
    int other = gpu_of(hwloc, to);
    if (index == GYRE_NONE || index == other || mbytes == 0)
        return;
    gyre_gpu_t *gpu = &hwloc->reader->machine->gpu[index];
    double links = mbytes / MBYTES_PER_GBYTE / gyre_gpu_family(gpu->sm)->nvlink_rate + 0.5;
    long count = links < 1 ? 1 : (long)(links < GYRE_MAX_NVLINKS ? links : GYRE_MAX_NVLINKS);
    if (other != GYRE_NONE)
        gyre_model_add_links(&gpu->links[other], count);
    else if (to->type != HWLOC_OBJ_PCI_DEVICE)
        gyre_model_add_links(&gpu->cpu_links, count);
    else if (to->attr->pcidev.class_id == GYRE_CLASS_NVSWITCH || (to->subtype && strcmp(to->subtype, "NVSwitch") == 0))
        gyre_model_add_links(&gpu->switch_links, count);
    else
        return;
    gpu->links_stated = true;
}

void gyre_read_hwloc(gyre_reader_t *reader, const gyre_element_t *source, hwloc_topology_t topology)
{
    hwloc_t hwloc = {.reader = reader, .topology = topology, .source = source};
    read_object(&hwloc, hwloc_get_root_obj(topology), (place_t){.socket = GYRE_NONE, .parent = GYRE_NONE});

    struct hwloc_distances_s *matrix;
    unsigned found = 1;
    if (hwloc_distances_get_by_name(topology, "NVLinkBandwidth", &found, &matrix, 0) != 0 || found == 0)
        return;
    for (unsigned from = 0; from < matrix->nbobjs; from++)
        for (unsigned to = 0; to < matrix->nbobjs; to++)
            add_bandwidth(&hwloc, device_of(matrix->objs[from]), device_of(matrix->objs[to]),
                          (double)matrix->values[from * matrix->nbobjs + to]);
    hwloc_distances_release(topology, matrix);
}
