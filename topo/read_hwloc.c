/* Read hwloc's XML, of any version. hwloc's own loader is not used: it trusts its input, and names no line. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "topo/sources.h"

enum {
    OPENFABRICS = 3,      /* an OS device's type up to hwloc 2 */
    OPENFABRICS_BIT = 32, /* and from hwloc 3 on */
    MAX_ENDS = 512,       /* of NVLinks: GPUs, NVSwitch ports and CPUs */
};

#define BLANKS " \t\r\n"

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

static double read_speed(gyre_xml_t *xml, const gyre_element_t *object)
{
    const char *text = gyre_element_get(object, "pci_link_speed");
    double rate = 0;
    const char *end = *text ? gyre_read_decimal(text, &rate) : text;
    if (!end || *end)
        gyre_xml_fail(xml, object->line, "pci_link_speed=\"%.40s\" is not a number of GB/s", text);
    return rate;
}

static void read_nic(gyre_walk_t *walk, const gyre_element_t *device)
{
    gyre_xml_t *xml = &walk->reader->xml;
    long type = gyre_xml_number(xml, device, "osdev_type", -1, LONG_MAX, 0);
    if (strtol(gyre_element_get(xml->root, "version"), NULL, 10) >= 3 ? !(type & OPENFABRICS_BIT) : type != OPENFABRICS)
        return;
    int ports = 0;
    for (const gyre_element_t *info = device->child; info; info = info->next)
        ports |= gyre_walk_port(gyre_element_get(info, "name"), gyre_element_get(info, "value"));
    walk->element = device;
    gyre_walk_nic(walk, gyre_element_get(device, "name"), ports);
}

/* pci_type reads "0302 [10de:1db8] ...": class, vendor and device. */
static void read_device(gyre_walk_t *walk, const gyre_element_t *object, double speed)
{
    const char *text = gyre_element_get(object, "pci_type");
    char *end;
    unsigned long class = strtoul(text, &end, 16);
    if (strncmp(end, " [", 2) != 0) {
        gyre_xml_fail(&walk->reader->xml, object->line, "pci_type=\"%.40s\" does not start like \"0302 [10de:1db8]\"",
                      text);
        return;
    }
    unsigned long vendor = strtoul(end + 2, &end, 16);
    int gpu = gyre_walk_device(walk, speed, class, vendor, *end == ':' ? (unsigned)strtoul(end + 1, NULL, 16) : 0);
    if (gpu != GYRE_NONE)
        walk->reader->gpu_source[gpu] = object;
    for (const gyre_element_t *at = object; at; at = gyre_element_after(at, object)) {
        if (gpu != GYRE_NONE && gyre_element_is(at, "info") && has(at, "name", "NVIDIAUUID"))
            gyre_read_uuid(walk->reader, at, gyre_element_get(at, "value"), gpu);
        else if (gpu == GYRE_NONE && at->parent == object && is_object(at, "OSDev"))
            read_nic(walk, at);
    }
}

static void read_object(gyre_walk_t walk, const gyre_element_t *object)
{
    gyre_xml_t *xml = &walk.reader->xml;
    walk.element = object;
    if (is_object(object, "PCIDev")) {
        if (gyre_read_bus_id(walk.reader, object, "pci_busid", walk.bus_id))
            read_device(&walk, object, read_speed(xml, object));
        return;
    }
    if (!is_object(object, "Bridge")) {
        walk.numa = first_number(xml, object, "NUMANode", walk.numa);
        walk.socket = first_number(xml, object, "Package", walk.socket);
    } else if (*gyre_element_get(object, "bridge_type") != '0' &&
               gyre_read_bus_id(walk.reader, object, "pci_busid", walk.bus_id)) {
        gyre_walk_bridge(&walk, read_speed(xml, object));
    }
    for (const gyre_element_t *child = object->child; child && xml->status == GYRE_OK; child = child->next)
        if (gyre_element_is(child, "object"))
            read_object(walk, child);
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

static int end_of(const gyre_reader_t *reader, const gyre_element_t *object)
{
    if (is_object(object, "OSDev"))
        object = object->parent;
    if (!is_object(object, "PCIDev"))
        return GYRE_END_CPU;
    unsigned long class = strtoul(gyre_element_get(object, "pci_type"), NULL, 16);
    return gyre_walk_end(reader, object, class, gyre_element_get(object, "subtype"));
}

/* The matrix names its objects as "OSDev:802" or "802", by their gp_index. Returns how many there are. */
static int read_ends(gyre_reader_t *reader, const gyre_element_t *matrix, int *ends)
{
    gyre_xml_t *xml = &reader->xml;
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
        ends[count] = GYRE_END_OTHER;
    }
    for (const gyre_element_t *at = xml->root->child; at; at = gyre_element_after(at, xml->root)) {
        const char *text = gyre_element_get(at, "gp_index");
        unsigned long long id = strtoull(text, NULL, 10);
        for (int i = 0; i < count && *text; i++)
            if (ids[i] == id && ends[i] == GYRE_END_OTHER)
                ends[i] = end_of(reader, at);
    }
    return count;
}

static void read_links(gyre_reader_t *reader, const gyre_element_t *matrix)
{
    int ends[MAX_ENDS];
    int count = read_ends(reader, matrix, ends);
    words_t words = {matrix->child, "u64values", "", matrix->line};
    for (int i = 0; i < count * count; i++) {
        const char *word = next_word(&words);
        double mbytes = 0;
        if (!word || gyre_read_decimal(word, &mbytes) != words.rest) {
            gyre_xml_fail(&reader->xml, words.line, "NVLinkBandwidth needs %d numbers, and number %d is %s",
                          count * count, i + 1, word ? "something else" : "missing");
            return;
        }
        gyre_walk_link(reader->machine, ends[i / count], ends[i % count], mbytes);
    }
}

void gyre_read_hwloc(gyre_reader_t *reader)
{
    const gyre_element_t *root = reader->xml.root;
    const gyre_element_t *top = gyre_element_child(root, "object");
    if (!top) {
        gyre_xml_fail(&reader->xml, root->line, "<topology> holds no <object>");
        return;
    }
    read_object((gyre_walk_t){.reader = reader, .socket = GYRE_NONE, .parent = GYRE_NONE, .adapter = GYRE_NONE}, top);
    const gyre_element_t *matrix = root->child;
    while (matrix && !has(matrix, "name", "NVLinkBandwidth"))
        matrix = matrix->next;
    if (matrix)
        read_links(reader, matrix);
}
