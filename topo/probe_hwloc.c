/* Ask hwloc for this machine's sockets, PCI tree and NICs. */
#include <hwloc.h>
#include <limits.h>
#include <string.h>

#include "base/log.h"
#include "base/numbers.h"
#include "topo/rates.h"
#include "topo/sources.h"

enum { RATE_TEXT_BYTES = 64, BITS_PER_BYTE = 8 };

/* Open MPI may have been built with a private copy of hwloc, whose objects ours may walk only if the two lay them out
 * alike. It also usually leaves PCI devices out. */
static bool is_usable(hwloc_topology_t topology)
{
    return topology && hwloc_topology_abi_check(topology) == 0 && hwloc_get_next_pcidev(topology, NULL) &&
           hwloc_get_next_bridge(topology, NULL) && hwloc_get_next_osdev(topology, NULL);
}

static hwloc_topology_t load_own(void)
{
    /* These would start GPU drivers, open displays, or run on every core in turn. Linux itself lists PCI devices. */
    static const char *const unwanted[] = {"cuda", "nvml", "opencl", "rsmi", "levelzero", "gl", "x86", "pci"};
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return NULL;
    for (size_t i = 0; i < GYRE_LENGTH(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[i]);
    hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    /* Ranks that are confined to different cores must still see the same machine. */
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(topology) == 0)
        return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

/* hwloc does not tell a port's speed. The file reads like "200 Gb/sec (4X HDR)". */
static void read_nic_rate(gyre_nic_t *nic)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/1/rate", nic->name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char text[RATE_TEXT_BYTES];
    double gbits;
    if (fgets(text, sizeof text, file) && gyre_read_decimal(text, &gbits))
        nic->rate = (float)(gbits / BITS_PER_BYTE);
    fclose(file);
}

static void read_topology(gyre_machine_t *machine, hwloc_topology_t topology)
{
    static const gyre_element_t source = {.name = "object"};
    gyre_reader_t reader = {.machine = machine, .xml.name = "hwloc's view of this machine"};
    gyre_read_hwloc(&reader, &source, topology);
    if (reader.xml.status != GYRE_OK)
        memset(machine, 0, sizeof *machine);
    /* An idle GPU slows its link, so ranks would see different speeds. NVML knows the full one. */
    for (int gpu = 0; gpu < machine->gpu_count; gpu++)
        machine->part[machine->gpu[gpu].part].rate = 0;
    for (int nic = 0; nic < machine->nic_count; nic++)
        read_nic_rate(&machine->nic[nic]);
}

void gyre_probe_hwloc(gyre_machine_t *machine, void *hwloc_topology)
{
    if (is_usable(hwloc_topology)) {
        read_topology(machine, hwloc_topology);
        return;
    }
    hwloc_topology_t own = load_own();
    if (!own) {
        gyre_log(GYRE_LOG_SETUP, "hwloc cannot examine this machine: going on without its PCI tree and NICs");
        return;
    }
    read_topology(machine, own);
    hwloc_topology_destroy(own);
}
