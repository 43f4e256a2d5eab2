/* An XML document as a tree of elements that know their lines, read within fixed limits.
 *
 * The first error is logged as "NAME:LINE: cause" and kept in the document; later ones are dropped. So a reader need
 * not check after each attribute, and looks at `status` when it is done.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

enum { GYRE_XML_MAX_BYTES = 8 << 20, GYRE_XML_MAX_DEPTH = 64, GYRE_XML_MAX_ELEMENTS = 100000 };

typedef struct gyre_element {
    struct gyre_element *parent, *child, *next;
    unsigned long line;
    char *text; /* NULL if there is only white space */
    size_t text_bytes;
    char name[]; /* and after it each attribute's name and value, and an empty name */
} gyre_element_t;

typedef struct {
    const char *name;
    gyre_element_t *root;
    gyre_status_t status;
} gyre_xml_t;

/* Call gyre_xml_free whatever the outcome. */
void gyre_xml_parse(gyre_xml_t *xml, const char *name, const char *text, size_t bytes);
void gyre_xml_free(gyre_xml_t *xml);

void gyre_xml_fail(gyre_xml_t *xml, unsigned long line, const char *format, ...) __attribute__((format(printf, 3, 4)));

bool gyre_element_is(const gyre_element_t *element, const char *name);

/* The first child of that name, or NULL. */
const gyre_element_t *gyre_element_child(const gyre_element_t *element, const char *name);

/* The element after this one in the file, as long as it is inside `top`; then NULL. */
const gyre_element_t *gyre_element_after(const gyre_element_t *element, const gyre_element_t *top);

/* An attribute without the white space around it; "" if it is missing. */
const char *gyre_element_get(const gyre_element_t *element, const char *attribute);

/* An attribute that is a whole number, decimal or 0x hexadecimal, or `absent` if it is missing, empty or wrong. */
long gyre_xml_number(gyre_xml_t *xml, const gyre_element_t *element, const char *attribute, long least, long most,
                     long absent);
