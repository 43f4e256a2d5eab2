/* Tell the two file formats apart, and read what they have in common. */
#include <ctype.h>
#include <string.h>

#include "topo/ids.h"
#include "topo/sources.h"

gyre_status_t gyre_read_text(gyre_machine_t *machine, const char *name, const char *text, size_t bytes)
{
    gyre_reader_t reader = {.machine = machine};
    gyre_xml_parse(&reader.xml, name, text, bytes);
    const gyre_element_t *root = reader.xml.root;
    if (reader.xml.status == GYRE_OK) {
        if (gyre_element_is(root, "system"))
            gyre_read_nccl(&reader);
        else if (gyre_element_is(root, "topology"))
            gyre_load_hwloc(&reader);
        else
            gyre_xml_fail(&reader.xml, root->line, "expected NCCL's <system> or hwloc's <topology>, not <%.40s>",
                          root->name);
    }
    gyre_xml_free(&reader.xml);
    return reader.xml.status;
}

int gyre_read_added(gyre_reader_t *reader, const gyre_element_t *element, int index)
{
    if (index == GYRE_NONE)
        gyre_xml_fail(&reader->xml, element->line, "a machine may have at most %d GPUs, %d NICs and %d parts in all",
                      GYRE_MACHINE_GPUS, GYRE_MACHINE_NICS, GYRE_MACHINE_PARTS);
    return index;
}

bool gyre_read_bus_id(gyre_reader_t *reader, const gyre_element_t *element, const char *attribute, char *bus_id)
{
    const char *text = gyre_element_get(element, attribute);
    if (gyre_bus_id_parse(text, bus_id))
        return true;
    gyre_xml_fail(&reader->xml, element->line, "<%s> needs a bus id such as %s=\"0000:3b:00.0\", not \"%.40s\"",
                  element->name, attribute, text);
    return false;
}

void gyre_read_uuid(gyre_reader_t *reader, const gyre_element_t *element, const char *text, int gpu)
{
    unsigned char uuid[GYRE_UUID_BYTES];
    if (!gyre_uuid_parse(text, uuid)) {
        gyre_xml_fail(&reader->xml, element->line, "\"%.60s\" is not a GPU's UUID as nvidia-smi -L prints it", text);
        return;
    }
    int owner = gyre_model_gpu_with(reader->machine, uuid);
    if (owner != GYRE_NONE && owner != gpu)
        gyre_xml_fail(&reader->xml, element->line, "two GPUs have the UUID %s", text);
    memcpy(reader->machine->gpu[gpu].id.uuid, uuid, sizeof uuid);
}

int gyre_read_gpu(gyre_reader_t *reader, const gyre_element_t *element, int parent, const char *bus_id, float rate)
{
    if (gyre_model_gpu_at(reader->machine, bus_id) != GYRE_NONE) {
        gyre_xml_fail(&reader->xml, element->line, "two GPUs have the bus id %s", bus_id);
        return GYRE_NONE;
    }
    int part = gyre_model_add_part(reader->machine, GYRE_PART_GPU, parent, bus_id, rate);
    return gyre_read_added(reader, element, gyre_model_add_gpu(reader->machine, part));
}

/* Names go into comma-separated lists, XML, JSON and dot as they are. */
static bool is_nic_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isascii(*c) || !isgraph(*c) || strchr(",\"&<>\\", *c))
            return false;
    return *name && strlen(name) < GYRE_NIC_NAME_BYTES;
}

int gyre_read_nic(gyre_reader_t *reader, const gyre_element_t *element, const char *name, int part, bool verbs)
{
    if (!is_nic_name(name)) {
        gyre_xml_fail(&reader->xml, element->line, "<%s> needs a device's name such as name=\"mlx5_0\", not \"%.70s\"",
                      element->name, name);
        return GYRE_NONE;
    }
    int nic = gyre_model_nic_named(reader->machine, name); /* NCCL lists a device once for each port */
    if (nic != GYRE_NONE)
        return nic;
    return gyre_read_added(reader, element, gyre_model_add_nic(reader->machine, part, name, verbs));
}

const char *gyre_read_decimal(const char *text, double *value)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    for (*value = 0; isdigit((unsigned char)*text); text++)
        *value = *value * 10 + (*text - '0');
    if (*text != '.' && *text != ',') /* old releases of hwloc wrote in the user's locale */
        return text;
    double weight = 1;
    for (text++; isdigit((unsigned char)*text); text++) {
        weight /= 10;
        *value += weight * (*text - '0');
    }
    return text;
}
