/* Read an XML document with expat, within fixed limits and without entities. */
#include "topo/xml.h"

#include <expat.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"

enum { CAUSE_BYTES = 256 };

#define BLANKS " \t\r\n"
#define UTF8_MARK "\xef\xbb\xbf"

typedef struct {
    gyre_xml_t *xml;
    XML_Parser parser;
    gyre_element_t *open;  /* the innermost element that has not ended */
    gyre_element_t **slot; /* where the next element goes */
    unsigned long skipped_lines;
    int depth, count;
} builder_t;

void gyre_xml_fail(gyre_xml_t *xml, unsigned long line, const char *format, ...)
{
    if (xml->status != GYRE_OK)
        return;
    char cause[CAUSE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    gyre_warn("%s:%lu: %s", xml->name, line, cause);
    xml->status = GYRE_ERR_INVALID;
}

static unsigned long line_now(const builder_t *builder)
{
    return builder->skipped_lines + XML_GetCurrentLineNumber(builder->parser);
}

/* Expat may call a handler or two after it is told to stop. */
static bool has_stopped(const builder_t *builder)
{
    if (builder->xml->status != GYRE_OK)
        XML_StopParser(builder->parser, XML_FALSE);
    return builder->xml->status != GYRE_OK;
}

static void run_out_of_memory(gyre_xml_t *xml)
{
    gyre_warn("%s: out of memory", xml->name);
    xml->status = GYRE_ERR_MEMORY;
}

static char *append_trimmed(char *to, const char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    memcpy(to, text, length);
    to[length] = '\0';
    return to + length + 1;
}

static gyre_element_t *new_element(const char *name, const char **attributes)
{
    size_t bytes = strlen(name) + 2;
    for (const char **text = attributes; *text; text++)
        bytes += strlen(*text) + 1;
    gyre_element_t *element = calloc(1, sizeof *element + bytes);
    if (!element)
        return NULL;
    char *end = append_trimmed(element->name, name);
    for (const char **text = attributes; *text; text++)
        end = append_trimmed(end, *text);
    return element;
}

static void on_start(void *data, const char *name, const char **attributes)
{
    builder_t *builder = data;
    if (++builder->depth > GYRE_XML_MAX_DEPTH)
        gyre_xml_fail(builder->xml, line_now(builder), "elements nest more than %d deep", GYRE_XML_MAX_DEPTH);
    if (++builder->count > GYRE_XML_MAX_ELEMENTS)
        gyre_xml_fail(builder->xml, line_now(builder), "there are more than %d elements", GYRE_XML_MAX_ELEMENTS);
    if (has_stopped(builder))
        return;
    gyre_element_t *element = new_element(name, attributes);
    if (!element) {
        run_out_of_memory(builder->xml);
        return;
    }
    element->line = line_now(builder);
    element->parent = builder->open;
    *builder->slot = element;
    builder->open = element;
    builder->slot = &element->child;
}

static void on_end(void *data, const char *name)
{
    (void)name;
    builder_t *builder = data;
    if (has_stopped(builder))
        return;
    builder->depth--;
    builder->slot = &builder->open->next;
    builder->open = builder->open->parent;
}

static void on_text(void *data, const char *text, int length)
{
    builder_t *builder = data;
    if (has_stopped(builder))
        return;
    gyre_element_t *element = builder->open;
    for (; !element->text && length > 0 && strchr(BLANKS, *text); length--)
        text++;
    if (length == 0)
        return;
    char *longer = realloc(element->text, element->text_bytes + (size_t)length + 1);
    if (!longer) {
        run_out_of_memory(builder->xml);
        return;
    }
    memcpy(longer + element->text_bytes, text, (size_t)length);
    element->text = longer;
    element->text_bytes += (size_t)length;
    longer[element->text_bytes] = '\0';
}

/* hwloc names an external DTD, which expat does not fetch. Entities can only be declared in an internal one. */
static void on_doctype(void *data, const char *name, const char *system_id, const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id;
    builder_t *builder = data;
    if (!has_subset)
        return;
    gyre_xml_fail(builder->xml, line_now(builder), "a DOCTYPE may not declare entities or anything else");
    XML_StopParser(builder->parser, XML_FALSE);
}

/* NCCL accepts comments that XML forbids: with "--" or any bytes inside, or before the declaration. Sites have such
 * files, so comments become blanks, on the same lines, before expat sees them. */
static void blank_comments(char *text, char *end)
{
    while ((text = memmem(text, (size_t)(end - text), "<!--", strlen("<!--")))) {
        const char *close = memmem(text, (size_t)(end - text), "-->", strlen("-->"));
        if (!close)
            return;
        for (; text < close + strlen("-->"); text++)
            if (*text != '\n' && *text != '\r')
                *text = ' ';
    }
}

/* `text` ends in a zero byte. */
static const char *skip_leading_blanks(builder_t *builder, const char *text)
{
    if (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
        text += strlen(UTF8_MARK);
    for (; *text && strchr(BLANKS, *text); text++)
        builder->skipped_lines += text[0] == '\n' || (text[0] == '\r' && text[1] != '\n');
    return text;
}

static void explain(const builder_t *builder)
{
    enum XML_Error error = XML_GetErrorCode(builder->parser);
    const gyre_element_t *open = builder->open;
    if (open && (error == XML_ERROR_NO_ELEMENTS || error == XML_ERROR_TAG_MISMATCH))
        gyre_xml_fail(builder->xml, line_now(builder), "<%s> from line %lu is not closed", open->name, open->line);
    else if (error == XML_ERROR_NO_ELEMENTS)
        gyre_xml_fail(builder->xml, line_now(builder), "the file is empty, or holds only comments");
    else
        gyre_xml_fail(builder->xml, line_now(builder), "bad XML: %s", XML_ErrorString(error));
}

void gyre_xml_parse(gyre_xml_t *xml, const char *name, const char *text, size_t bytes)
{
    *xml = (gyre_xml_t){.name = name};
    if (bytes > GYRE_XML_MAX_BYTES) {
        gyre_warn("%s: a topology file may hold at most %d MiB", name, GYRE_XML_MAX_BYTES >> 20);
        xml->status = GYRE_ERR_INVALID;
        return;
    }
    builder_t builder = {.xml = xml, .parser = XML_ParserCreate(NULL), .slot = &xml->root};
    char *copy = calloc(bytes + 1, 1);
    if (builder.parser && copy) {
        memcpy(copy, text, bytes);
        blank_comments(copy, copy + bytes);
        const char *start = skip_leading_blanks(&builder, copy);
        XML_SetUserData(builder.parser, &builder);
        XML_SetElementHandler(builder.parser, on_start, on_end);
        XML_SetCharacterDataHandler(builder.parser, on_text);
        XML_SetStartDoctypeDeclHandler(builder.parser, on_doctype);
        if (XML_Parse(builder.parser, start, (int)(copy + bytes - start), XML_TRUE) != XML_STATUS_OK)
            explain(&builder);
    } else {
        run_out_of_memory(xml);
    }
    free(copy);
    XML_ParserFree(builder.parser);
}

void gyre_xml_free(gyre_xml_t *xml)
{
    for (gyre_element_t *element = xml->root, *following; element; element = following) {
        following = element->child;
        element->child = NULL;
        if (following)
            continue;
        following = element->next ? element->next : element->parent;
        free(element->text);
        free(element);
    }
    xml->root = NULL;
}

bool gyre_element_is(const gyre_element_t *element, const char *name)
{
    return strcmp(element->name, name) == 0;
}

const gyre_element_t *gyre_element_child(const gyre_element_t *element, const char *name)
{
    const gyre_element_t *child = element->child;
    while (child && !gyre_element_is(child, name))
        child = child->next;
    return child;
}

const gyre_element_t *gyre_element_after(const gyre_element_t *element, const gyre_element_t *top)
{
    if (element->child)
        return element->child;
    while (element != top && !element->next)
        element = element->parent;
    return element == top ? NULL : element->next;
}

const char *gyre_element_get(const gyre_element_t *element, const char *attribute)
{
    for (const char *name = strchr(element->name, '\0') + 1; *name;) {
        const char *value = strchr(name, '\0') + 1;
        if (strcmp(name, attribute) == 0)
            return value;
        name = strchr(value, '\0') + 1;
    }
    return "";
}

long gyre_xml_number(gyre_xml_t *xml, const gyre_element_t *element, const char *attribute, long least, long most,
                     long absent)
{
    const char *text = gyre_element_get(element, attribute);
    if (!*text)
        return absent;
    char *end;
    long value = strtol(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!*end && value >= least && value <= most)
        return value;
    gyre_xml_fail(xml, element->line, "%s=\"%.40s\" is not a whole number from %ld to %ld", attribute, text, least,
                  most);
    return absent;
}
