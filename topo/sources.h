/* The sources of a machine. Each adds what it knows to a machine that is not finished yet. */
#ifndef GYRE_TOPO_SOURCES_H
#define GYRE_TOPO_SOURCES_H

#include "topo/model.h"
#include "topo/xml.h"

/* PCI classes, without their last byte. */
enum {
    GYRE_CLASS_NETWORK = 0x02, /* these two without their subclass as well */
    GYRE_CLASS_DISPLAY = 0x03,
    GYRE_CLASS_INFINIBAND = 0x0c06,
    GYRE_CLASS_NVSWITCH = 0x0680,
    GYRE_VENDOR_NVIDIA = 0x10de,
};

typedef struct {
    gyre_xml_t xml;
    gyre_machine_t *machine;
} gyre_reader_t;

/* A file of either format. */
gyre_status_t gyre_read_text(gyre_machine_t *machine, const char *name, const char *text, size_t bytes);
void gyre_read_nccl(gyre_reader_t *reader);
void gyre_load_hwloc(gyre_reader_t *reader);

/* hwloc's objects. A failure is reported at the line of `source`. */
struct hwloc_topology;
void gyre_read_hwloc(gyre_reader_t *reader, const gyre_element_t *source, struct hwloc_topology *topology);

/* What both formats need. A failure is kept in reader->xml, and gives false or GYRE_NONE. */
bool gyre_read_bus_id(gyre_reader_t *reader, const gyre_element_t *element, const char *attribute, char *bus_id);
void gyre_read_uuid(gyre_reader_t *reader, const gyre_element_t *element, const char *text, int gpu);
int gyre_read_gpu(gyre_reader_t *reader, const gyre_element_t *element, int parent, const char *bus_id, float rate);
int gyre_read_nic(gyre_reader_t *reader, const gyre_element_t *element, const char *name, int part, bool verbs);
/* Passes on the result of a gyre_model_add function, and fails if that found no room. */
int gyre_read_added(gyre_reader_t *reader, const gyre_element_t *element, int index);
/* Reads digits with or without a fraction, whatever the program's locale. Returns where they end, or NULL. */
const char *gyre_read_decimal(const char *text, double *value);

/* This machine. Finding nothing is no error. hwloc goes first, into an empty machine. */
void gyre_probe_hwloc(gyre_machine_t *machine, void *hwloc_topology);
void gyre_probe_nvml(gyre_machine_t *machine);

#endif
