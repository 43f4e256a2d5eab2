/* Read hwloc's XML, of any version. hwloc's own loader is not used: it trusts its input, and names no line.
 *
 * hwloc shows each port as a bridge. Counting from the host bridge, every second bridge is a switch:
 *
 *     host bridge ── root port ── SWITCH ── downstream port ── SWITCH ── downstream port ── device
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "topo/rates.h"
#include "topo/sources.h"

enum {
    OPENFABRICS = 3,      /* an OS device's type up to hwloc 2 */
    OPENFABRICS_BIT = 32, /* and from hwloc 3 on */
    MAX_ENDS = 512,       /* of NVLinks: GPUs, NVSwitch ports and CPUs */
    MBYTES_PER_GBYTE = 1000,
};

#define PORT_ACTIVE "4"
#define BLANKS " \t\r\n"

/* Where the walk through the objects has got to. */
typedef struct {
    int numa, socket; /* their numbers */
    int parent;       /* the switch above, or GYRE_NONE */
    bool below_port;
    float port_rate;
} place_t;

typedef struct {
    gyre_reader_t *reader;
    bool has_type_bits;
    const gyre_element_t *gpu_element[GYRE_MACHINE_GPUS];
} hwloc_t;

/* What is at one end of an NVLink, if not the GPU of that number. */
enum { END_SWITCH = -1, END_CPU = -2, END_OTHER = -3 };

static bool has(const gyre_element_t *element, const char *attribute, const char *value)
{
    return strcmp(gyre_element_get(element, attribute), value) == 0;
}

static bool is_object(const gyre_element_t *element, const char *type)
{
    return gyre_element_is(element, "object") && has(element, "type", type);
}

static int first_number(gyre_xml_t *xml, const gyre_element_t *top, const char *type, int absent)
{
    for (const gyre_element_t *at = top; at; at = gyre_element_after(at, top))
        if (is_object(at, type))
            return (int)gyre_xml_number(xml, at, "os_index", 0, INT_MAX, absent);
    return absent;
}

static float read_rate(gyre_xml_t *xml, const gyre_element_t *object)
{
    const char *text = gyre_element_get(object, "pci_link_speed");
    double rate = 0;
    const char *end = *text ? gyre_read_decimal(text, &rate) : text;
    if (!end || *end)
        gyre_xml_fail(xml, object->line, "pci_link_speed=\"%.40s\" is not a number of GB/s", text);
    return gyre_pcie_rate(gyre_pcie_of_rate(rate));
}

static int parent_at(gyre_reader_t *reader, const gyre_element_t *object, const place_t *place)
{
    if (place->parent != GYRE_NONE)
        return place->parent;
    return gyre_read_added(reader, object, gyre_model_numa(reader->machine, place->numa, place->socket));
}

static void enter_bridge(gyre_reader_t *reader, const gyre_element_t *bridge, place_t *place)
{
    char bus_id[GYRE_BUS_ID_BYTES];
    if (gyre_element_get(bridge, "bridge_type")[0] == '0' || !gyre_read_bus_id(reader, bridge, "pci_busid", bus_id))
        return;
    float rate = gyre_rate_limit(read_rate(&reader->xml, bridge), place->port_rate);
    if (place->below_port) {
        int parent = parent_at(reader, bridge, place);
        int part = gyre_model_add_part(reader->machine, GYRE_PART_SWITCH, parent, bus_id, rate);
        place->parent = gyre_read_added(reader, bridge, part);
    }
    place->below_port = !place->below_port;
    place->port_rate = place->below_port ? rate : 0;
}

/* A verbs device, unless it is known that all its ports are down. */
static bool is_working_nic(const hwloc_t *hwloc, const gyre_element_t *device)
{
    if (!is_object(device, "OSDev"))
        return false;
    long type = gyre_xml_number(&hwloc->reader->xml, device, "osdev_type", -1, LONG_MAX, 0);
    if (hwloc->has_type_bits ? !(type & OPENFABRICS_BIT) : type != OPENFABRICS)
        return false;
    bool down = false;
    for (const gyre_element_t *info = device->child; info; info = info->next) {
        const char *name = gyre_element_get(info, "name");
        if (strncmp(name, "Port", strlen("Port")) != 0 || !strstr(name, "State"))
            continue;
        if (has(info, "value", PORT_ACTIVE))
            return true;
        down = true;
    }
    return !down;
}

/* pci_type reads "0302 [10de:1db8] ...": class, vendor and device. */
static bool is_gpu(gyre_xml_t *xml, const gyre_element_t *object, int *sm)
{
    const char *text = gyre_element_get(object, "pci_type");
    char *end;
    unsigned long class = strtoul(text, &end, 16);
    if (strncmp(end, " [", 2) != 0) {
        gyre_xml_fail(xml, object->line, "pci_type=\"%.40s\" does not start like \"0302 [10de:1db8]\"", text);
        return false;
    }
    unsigned long vendor = strtoul(end + 2, &end, 16);
    *sm = *end == ':' ? gyre_gpu_sm_of_device((unsigned)strtoul(end + 1, NULL, 16)) : 0;
    return class >> 8 == GYRE_CLASS_DISPLAY && vendor == GYRE_VENDOR_NVIDIA;
}

static void read_device(hwloc_t *hwloc, const gyre_element_t *object, const place_t *place)
{
    gyre_reader_t *reader = hwloc->reader;
    char bus_id[GYRE_BUS_ID_BYTES];
    if (!gyre_read_bus_id(reader, object, "pci_busid", bus_id))
        return;
    float rate = gyre_rate_limit(read_rate(&reader->xml, object), place->port_rate);
    int sm;
    if (is_gpu(&reader->xml, object, &sm)) {
        int gpu = gyre_read_gpu(reader, object, parent_at(reader, object, place), bus_id, rate);
        if (gpu == GYRE_NONE)
            return;
        reader->machine->gpu[gpu].sm = sm;
        hwloc->gpu_element[gpu] = object;
        for (const gyre_element_t *info = object; info; info = gyre_element_after(info, object))
            if (gyre_element_is(info, "info") && has(info, "name", "NVIDIAUUID"))
                gyre_read_uuid(reader, info, "value", gpu);
        return;
    }
    int part = GYRE_NONE;
    for (const gyre_element_t *device = object->child; device; device = device->next) {
        if (!is_working_nic(hwloc, device))
            continue;
        if (part == GYRE_NONE)
            part = gyre_model_add_part(reader->machine, GYRE_PART_NIC, parent_at(reader, object, place), bus_id, rate);
        gyre_read_nic(reader, device, gyre_element_get(device, "name"), part, true);
    }
}

static void read_object(hwloc_t *hwloc, const gyre_element_t *object, place_t place)
{
    gyre_xml_t *xml = &hwloc->reader->xml;
    if (is_object(object, "PCIDev")) {
        read_device(hwloc, object, &place);
        return;
    }
    if (is_object(object, "Bridge")) {
        enter_bridge(hwloc->reader, object, &place);
    } else {
        place.numa = first_number(xml, object, "NUMANode", place.numa);
        place.socket = first_number(xml, object, "Package", place.socket);
    }
    for (const gyre_element_t *child = object->child; child && xml->status == GYRE_OK; child = child->next)
        if (gyre_element_is(child, "object"))
            read_object(hwloc, child, place);
}

/* A list of words that hwloc spreads over several elements of one name. */
typedef struct {
    const gyre_element_t *next;
    const char *name, *rest;
    unsigned long line;
} words_t;

static const char *next_word(words_t *words)
{
    for (;; words->next = words->next->next) {
        const char *word = words->rest + strspn(words->rest, BLANKS);
        words->rest = word + strcspn(word, BLANKS);
        if (*word)
            return word;
        if (!words->next)
            return NULL;
        if (gyre_element_is(words->next, words->name) && words->next->text) {
            words->rest = words->next->text;
            words->line = words->next->line;
        }
    }
}

static int end_of(const hwloc_t *hwloc, const gyre_element_t *object)
{
    if (is_object(object, "OSDev"))
        object = object->parent;
    for (int gpu = 0; gpu < hwloc->reader->machine->gpu_count; gpu++)
        if (hwloc->gpu_element[gpu] == object)
            return gpu;
    if (!is_object(object, "PCIDev"))
        return END_CPU;
    unsigned long class = strtoul(gyre_element_get(object, "pci_type"), NULL, 16);
    return class == GYRE_CLASS_NVSWITCH || has(object, "subtype", "NVSwitch") ? END_SWITCH : END_OTHER;
}

/* The matrix names its objects as "OSDev:802" or "802", by their gp_index. Returns how many there are. */
static int read_ends(const hwloc_t *hwloc, const gyre_element_t *matrix, int *ends)
{
    gyre_xml_t *xml = &hwloc->reader->xml;
    unsigned long long ids[MAX_ENDS];
    int count = 0;
    words_t words = {matrix->child, "indexes", "", matrix->line};
    for (const char *word; (word = next_word(&words)); count++) {
        if (count == MAX_ENDS) {
            gyre_xml_fail(xml, words.line, "NVLinks may join at most %d objects", MAX_ENDS);
            return 0;
        }
        const char *colon = memchr(word, ':', strcspn(word, BLANKS));
        ids[count] = strtoull(colon ? colon + 1 : word, NULL, 10);
        ends[count] = END_OTHER;
    }
    for (const gyre_element_t *at = xml->root->child; at; at = gyre_element_after(at, xml->root)) {
        const char *text = gyre_element_get(at, "gp_index");
        unsigned long long id = strtoull(text, NULL, 10);
        for (int i = 0; i < count && *text; i++)
            if (ids[i] == id && ends[i] == END_OTHER)
                ends[i] = end_of(hwloc, at);
    }
    return count;
}

static void add_bandwidth(gyre_gpu_t *gpu, int end, double mbytes)
{
    double links = mbytes / MBYTES_PER_GBYTE / gyre_gpu_family(gpu->sm)->nvlink_rate + 0.5;
    long count = links < 1 ? 1 : (long)(links < GYRE_MAX_NVLINKS ? links : GYRE_MAX_NVLINKS);
    if (end >= 0)
        gyre_model_add_links(&gpu->links[end], count);
    else
        gyre_model_add_links(end == END_SWITCH ? &gpu->switch_links : &gpu->cpu_links, count);
    gpu->links_stated = true;
}

static void read_links(const hwloc_t *hwloc, const gyre_element_t *matrix)
{
    int ends[MAX_ENDS];
    int count = read_ends(hwloc, matrix, ends);
    words_t words = {matrix->child, "u64values", "", matrix->line};
    for (int i = 0; i < count * count; i++) {
        const char *word = next_word(&words);
        double mbytes = 0;
        if (!word || gyre_read_decimal(word, &mbytes) != words.rest) {
            gyre_xml_fail(&hwloc->reader->xml, words.line, "NVLinkBandwidth needs %d numbers, and number %d is %s",
                          count * count, i + 1, word ? "something else" : "missing");
            return;
        }
        int from = ends[i / count];
        int to = ends[i % count];
        if (from >= 0 && to != from && to != END_OTHER && mbytes > 0)
            add_bandwidth(&hwloc->reader->machine->gpu[from], to, mbytes);
    }
}

void gyre_read_hwloc(gyre_reader_t *reader)
{
    const gyre_element_t *root = reader->xml.root;
    hwloc_t hwloc = {.reader = reader, .has_type_bits = strtol(gyre_element_get(root, "version"), NULL, 10) >= 3};
    const gyre_element_t *top = gyre_element_child(root, "object");
    if (!top) {
        gyre_xml_fail(&reader->xml, root->line, "<topology> holds no <object>");
        return;
    }
    read_object(&hwloc, top, (place_t){.socket = GYRE_NONE, .parent = GYRE_NONE});
    const gyre_element_t *matrix = root->child;
    while (matrix && !has(matrix, "name", "NVLinkBandwidth"))
        matrix = matrix->next;
    if (matrix)
        read_links(&hwloc, matrix);
}
