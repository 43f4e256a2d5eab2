/* Have hwloc load a file of its own format.
 *
 * hwloc reads only what it wrote itself: no comments, other quotes, encodings or order of attributes. So it gets the
 * document that expat has read, spelled its way.
 */
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"
#include "topo/sources.h"

enum { OPENFABRICS_BIT = 32 }; /* in an OS device's type, from format 3 on */

static long format_of(const gyre_reader_t *reader)
{
    return strtol(gyre_element_get(reader->xml.root, "version"), NULL, 10);
}

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

static void write_text(FILE *stream, const char *text)
{
    for (; *text; text++) {
        const char *entity = *text == '"' ? "&quot;" : *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : "&gt;";
        if (strchr("\"&<>", *text))
            fputs(entity, stream);
        else
            fputc(strchr("\t\r\n", *text) ? ' ' : *text, stream);
    }
}

static void write_value(FILE *stream, gyre_reader_t *reader, const gyre_element_t *element, const char *name)
{
    const char *value = gyre_element_get(element, name);
    char bus_id[GYRE_BUS_ID_BYTES];
    double rate;
    if (strcmp(name, "length") == 0)
        fprintf(stream, "%zu", element->text_bytes);
    else if (strcmp(name, "osdev_type") == 0 && format_of(reader) >= 3)
        fprintf(stream, "%d", strtol(value, NULL, 10) & OPENFABRICS_BIT ? HWLOC_OBJ_OSDEV_OPENFABRICS : 0);
    else if (strcmp(name, "pci_link_speed") == 0 && gyre_read_decimal(value, &rate))
        fprintf(stream, "%.0fe-6", rate * 1e6); /* without a decimal mark, on which locales differ */
    else if (strcmp(name, "pci_busid") == 0 && gyre_read_bus_id(reader, element, name, bus_id))
        fputs(bus_id, stream);
    else
        write_text(stream, value);
}

/* Without these, hwloc crashes or makes a value up. */
static void check_object(gyre_xml_t *xml, const gyre_element_t *object)
{
    static const char *const pairs[][2] = {
        {"cpuset", "complete_cpuset"}, {"nodeset", "complete_nodeset"}, {"pci_busid", "pci_type"}};
    for (size_t i = 0; i < GYRE_LENGTH(pairs); i++)
        if (!*gyre_element_get(object, pairs[i][0]) != !*gyre_element_get(object, pairs[i][1]))
            gyre_xml_fail(xml, object->line, "<object> needs both %s and %s, or neither", pairs[i][0], pairs[i][1]);
}

static void write_element(FILE *stream, gyre_reader_t *reader, const gyre_element_t *element)
{
    if (gyre_element_is(element, "object"))
        check_object(&reader->xml, element);
    fprintf(stream, "<%s", element->name);
    for (int is_type = 1; is_type >= 0; is_type--) {
        for (const char *name = after(element->name); *name; name = after(after(name))) {
            if ((strcmp(name, "type") == 0) != is_type)
                continue;
            fprintf(stream, " %s=\"", name);
            write_value(stream, reader, element, name);
            fputc('"', stream);
        }
    }
    if (!element->child && !element->text) {
        fputs("/>", stream);
        return;
    }
    fputc('>', stream);
    write_text(stream, element->text ? element->text : "");
    for (const gyre_element_t *child = element->child; child; child = child->next)
        write_element(stream, reader, child);
    fprintf(stream, "</%s>", element->name);
}

/* NULL without memory. hwloc 2 refuses format 3, which differs in nothing else that gyre uses. */
static char *respell(gyre_reader_t *reader, size_t *bytes)
{
    char *text = NULL;
    FILE *stream = open_memstream(&text, bytes);
    if (!stream)
        return NULL;
    fputs(format_of(reader) >= 2 ? "<topology version=\"2.0\">" : "<topology>", stream);
    for (const gyre_element_t *child = reader->xml.root->child; child; child = child->next)
        if (!gyre_element_is(child, "info"))
            write_element(stream, reader, child);
    fputs("</topology>", stream);
    fclose(stream);
    return text;
}

void gyre_load_hwloc(gyre_reader_t *reader)
{
    const gyre_element_t *root = reader->xml.root;
    const gyre_element_t *top = gyre_element_child(root, "object");
    if (!top)
        gyre_xml_fail(&reader->xml, root->line, "<topology> holds no <object>");
    else if (strcasecmp(gyre_element_get(top, "type"), "Machine") != 0 &&
             strcasecmp(gyre_element_get(top, "type"), "System") != 0)
        gyre_xml_fail(&reader->xml, top->line, "the first <object> needs type=\"Machine\"");
    size_t bytes;
    char *text = respell(reader, &bytes);
    hwloc_topology_t topology = NULL;
    if (text && reader->xml.status == GYRE_OK && hwloc_topology_init(&topology) == 0 &&
        hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL) == 0 &&
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) == 0 &&
        hwloc_topology_set_xmlbuffer(topology, text, (int)bytes + 1) == 0 && hwloc_topology_load(topology) == 0)
        gyre_read_hwloc(reader, root, topology);
    else
        gyre_xml_fail(&reader->xml, root->line, "hwloc cannot load this <topology>: HWLOC_XML_VERBOSE=1 shows why");
    if (topology)
        hwloc_topology_destroy(topology);
    free(text);
}
