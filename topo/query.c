/* Find things in a machine, and the way between two of them. */
#include <string.h>

#include "topo/ids.h"
#include "topo/model.h"
#include "topo/rates.h"

bool gyre_machine_can_map(const gyre_machine_t *machine, int a, int b)
{
    return a == b || !machine->gpu[a].refuses[b];
}

int gyre_machine_find_gpu(const gyre_machine_t *machine, const gyre_gpu_id_t *id)
{
    if (!machine)
        return GYRE_NONE;
    int gpu = gyre_model_gpu_with(machine, id->uuid);
    if (gpu != GYRE_NONE)
        return gpu;
    char text[GYRE_BUS_ID_BYTES + 1] = ""; /* NVML's spelling leaves no room for a terminator */
    char bus_id[GYRE_BUS_ID_BYTES];
    memcpy(text, id->bus_id, GYRE_BUS_ID_BYTES);
    return gyre_bus_id_parse(text, bus_id) ? gyre_model_gpu_at(machine, bus_id) : GYRE_NONE;
}

int gyre_model_gpu_at(const gyre_machine_t *machine, const char *bus_id)
{
    for (int i = 0; i < machine->gpu_count; i++)
        if (strcmp(machine->gpu[i].id.bus_id, bus_id) == 0)
            return i;
    return GYRE_NONE;
}

int gyre_model_gpu_with(const gyre_machine_t *machine, const unsigned char *uuid)
{
    if (!gyre_uuid_is_set(uuid))
        return GYRE_NONE;
    for (int i = 0; i < machine->gpu_count; i++)
        if (memcmp(machine->gpu[i].id.uuid, uuid, GYRE_UUID_BYTES) == 0)
            return i;
    return GYRE_NONE;
}

int gyre_model_nic_named(const gyre_machine_t *machine, const char *name)
{
    for (int i = 0; i < machine->nic_count; i++)
        if (strcmp(machine->nic[i].name, name) == 0)
            return i;
    return GYRE_NONE;
}

int gyre_model_above(const gyre_machine_t *machine, int part, gyre_part_kind_t kind)
{
    while (part != GYRE_NONE && machine->part[part].kind != kind)
        part = machine->part[part].parent;
    return part;
}

int gyre_model_depth(const gyre_machine_t *machine, int part)
{
    int depth = 0;
    for (; part != GYRE_NONE; part = machine->part[part].parent)
        depth++;
    return depth;
}

int gyre_model_common_ancestor(const gyre_machine_t *machine, int a, int b)
{
    for (int deeper = gyre_model_depth(machine, a) - gyre_model_depth(machine, b); a != b;) {
        int *lower = deeper > 0 ? &a : &b;
        *lower = machine->part[*lower].parent;
        deeper += deeper > 0 ? -1 : 1;
    }
    return a;
}

gyre_link_kind_t gyre_model_pci_kind(const gyre_machine_t *machine, int a, int b)
{
    int top = gyre_model_common_ancestor(machine, a, b);
    if (top == GYRE_NONE)
        return GYRE_LINK_SYSTEM;
    return machine->part[top].kind <= GYRE_PART_NUMA ? GYRE_LINK_PCIE_HOST : GYRE_LINK_PCIE_SWITCH;
}

float gyre_model_pci_rate(const gyre_machine_t *machine, int a, int b)
{
    int top = gyre_model_common_ancestor(machine, a, b);
    float rate = 0;
    for (; a != top; a = machine->part[a].parent)
        rate = gyre_rate_limit(rate, machine->part[a].rate);
    for (; b != top; b = machine->part[b].parent)
        rate = gyre_rate_limit(rate, machine->part[b].rate);
    return rate;
}

gyre_link_kind_t gyre_model_gpu_kind(const gyre_machine_t *machine, int a, int b)
{
    if (a == b)
        return GYRE_LINK_SAME_GPU;
    if (machine->gpu[a].switch_links && machine->gpu[b].switch_links)
        return GYRE_LINK_NVSWITCH;
    if (machine->gpu[a].links[b])
        return GYRE_LINK_NVLINK;
    return gyre_model_pci_kind(machine, machine->gpu[a].part, machine->gpu[b].part);
}
