/* Make a machine from its sources. */
#include "topo/machine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "topo/sources.h"

static gyre_machine_t *new_machine(void)
{
    gyre_machine_t *machine = calloc(1, sizeof *machine);
    if (!machine)
        gyre_warn("out of memory for the model of the machine");
    return machine;
}

void gyre_machine_free(gyre_machine_t *machine)
{
    free(machine);
}

static gyre_status_t hand_over(gyre_machine_t *made, gyre_status_t status, gyre_machine_t **machine)
{
    if (status == GYRE_OK)
        gyre_model_finish(made);
    else
        gyre_machine_free(made);
    *machine = status == GYRE_OK ? made : NULL;
    return status;
}

gyre_status_t gyre_read_text(gyre_machine_t *machine, const char *name, const char *text, size_t bytes)
{
    gyre_reader_t reader = {.machine = machine};
    gyre_xml_t *xml = &reader.xml;
    gyre_xml_parse(xml, name, text, bytes);
    if (xml->status == GYRE_OK && gyre_element_is(xml->root, "system"))
        gyre_read_nccl(&reader);
    else if (xml->status == GYRE_OK && gyre_element_is(xml->root, "topology"))
        gyre_read_hwloc(&reader);
    else if (xml->status == GYRE_OK)
        gyre_xml_fail(xml, xml->root->line, "expected NCCL's <system> or hwloc's <topology>, not <%.40s>",
                      xml->root->name);
    gyre_xml_free(xml);
    return xml->status;
}

static gyre_status_t read_file(gyre_machine_t *machine, const char *file)
{
    /* It may be a pipe, whose size is not known. One byte too many is enough to refuse it. */
    char *text = malloc(GYRE_XML_MAX_BYTES + 1);
    FILE *stream = text ? fopen(file, "re") : NULL;
    size_t bytes = stream ? fread(text, 1, GYRE_XML_MAX_BYTES + 1, stream) : 0;
    gyre_status_t status = GYRE_ERR_SYSTEM;
    if (!stream || ferror(stream))
        gyre_warn("%s: cannot read this topology file: %s", file, strerror(errno));
    else
        status = gyre_read_text(machine, file, text, bytes);
    if (stream)
        fclose(stream);
    free(text);
    return status;
}

gyre_status_t gyre_machine_read(const char *file, gyre_machine_t **machine)
{
    gyre_machine_t *made = new_machine();
    return hand_over(made, made ? read_file(made, file) : GYRE_ERR_MEMORY, machine);
}

static bool has_only_foreign_bus_ids(const gyre_machine_t *stated, const gyre_machine_t *machine)
{
    bool has_any = false;
    for (const gyre_part_t *part = stated->part; part < stated->part + stated->part_count; part++) {
        has_any |= part->bus_id[0] != '\0';
        for (int i = 0; i < machine->part_count && part->bus_id[0]; i++)
            if (strcmp(part->bus_id, machine->part[i].bus_id) == 0)
                return false;
    }
    return has_any;
}

static gyre_status_t discover(gyre_machine_t *machine, void *topology, const char *name, const gyre_machine_t *stated)
{
    gyre_probe_hwloc(machine, topology);
    gyre_probe_nvml(machine);
    int found = machine->gpu_count;
    /* Where discovery finds no GPU, a file's own GPUs are all there is to know. */
    if ((found > 0 || stated->gpu_count == 0) && has_only_foreign_bus_ids(stated, machine))
        gyre_warn("%s: none of its bus ids is on this machine: check that the file is for this kind of node", name);
    if (!gyre_model_merge(machine, stated)) {
        gyre_warn("%s: with this machine's own, there are more than %d GPUs, %d NICs or %d parts in all", name,
                  GYRE_MACHINE_GPUS, GYRE_MACHINE_NICS, GYRE_MACHINE_PARTS);
        return GYRE_ERR_INVALID;
    }
    if (found > 0 && machine->gpu_count > found)
        gyre_log(GYRE_LOG_PATHS, "%s: %d of its %d GPUs were not found on this machine: check their bus ids", name,
                 machine->gpu_count - found, stated->gpu_count);
    gyre_log(GYRE_LOG_SETUP, "this machine has %d GPUs and %d NICs", machine->gpu_count, machine->nic_count);
    return GYRE_OK;
}

gyre_status_t gyre_machine_load(void *hwloc_topology, const char *file, gyre_machine_t **machine)
{
    gyre_machine_t *made = new_machine();
    gyre_machine_t *stated = made ? new_machine() : NULL;
    gyre_status_t status = stated ? GYRE_OK : GYRE_ERR_MEMORY;
    if (status == GYRE_OK && file && *file)
        status = read_file(stated, file);
    if (status == GYRE_OK)
        status = discover(made, hwloc_topology, file ? file : "", stated);
    gyre_machine_free(stated);
    return hand_over(made, status, machine);
}
