/* The sources of a machine. Each adds what it knows to a machine that is not finished yet. */
#pragma once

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
    const void *gpu_source[GYRE_MACHINE_GPUS]; /* the element or the object of hwloc that each GPU came from */
} gyre_reader_t;

/* A file of either format. */
gyre_status_t gyre_read_text(gyre_machine_t *machine, const char *name, const char *text, size_t bytes);
void gyre_read_nccl(gyre_reader_t *reader);
void gyre_read_hwloc(gyre_reader_t *reader);

/* What both formats need. A failure is kept in reader->xml, and gives false or GYRE_NONE. */
bool gyre_read_bus_id(gyre_reader_t *reader, const gyre_element_t *element, const char *attribute, char *bus_id);
void gyre_read_uuid(gyre_reader_t *reader, const gyre_element_t *element, const char *text, int gpu);
int gyre_read_gpu(gyre_reader_t *reader, const gyre_element_t *element, int parent, const char *bus_id, float rate);
int gyre_read_nic(gyre_reader_t *reader, const gyre_element_t *element, const char *name, int part, bool verbs);
/* Passes on the result of a gyre_model_add function, and fails if that found no room. */
int gyre_read_added(gyre_reader_t *reader, const gyre_element_t *element, int index);
/* Reads digits with or without a fraction, whatever the program's locale. Returns where they end, or NULL. */
const char *gyre_read_decimal(const char *text, double *value);

/* Where a walk down hwloc's tree has got to, be it a file's or this machine's. */
typedef struct {
    gyre_reader_t *reader;
    const gyre_element_t *element; /* for messages */
    int numa, socket;              /* their numbers */
    int parent, adapter;           /* the switch above and this NIC's part, or GYRE_NONE */
    bool below_port;
    float rate; /* of the link above */
    char bus_id[GYRE_BUS_ID_BYTES];
} gyre_walk_t;

/* What is at one end of an NVLink, if not the GPU of that number. */
enum { GYRE_END_SWITCH = -1, GYRE_END_CPU = -2, GYRE_END_OTHER = -3 };
enum { GYRE_PORT_DOWN = 1, GYRE_PORT_ACTIVE = 2 };

/* Steps to the PCI function at walk->bus_id. `speed` is in GB/s. A device gives its number as a GPU, or GYRE_NONE. */
void gyre_walk_bridge(gyre_walk_t *walk, double speed);
int gyre_walk_device(gyre_walk_t *walk, double speed, unsigned long class, unsigned long vendor, unsigned device);
/* A verbs device of that function. `ports` is the union of gyre_walk_port over its infos. */
void gyre_walk_nic(gyre_walk_t *walk, const char *name, int ports);
int gyre_walk_port(const char *name, const char *value);
/* The NVLinkBandwidth matrix: what a PCI device is in it, and one of its entries. */
int gyre_walk_end(const gyre_reader_t *reader, const void *source, unsigned long class, const char *subtype);
void gyre_walk_link(gyre_machine_t *machine, int from, int to, double mbytes);

/* This machine. Finding nothing is no error. hwloc goes first, into an empty machine. */
void gyre_probe_hwloc(gyre_machine_t *machine, void *hwloc_topology);
void gyre_probe_nvml(gyre_machine_t *machine);
