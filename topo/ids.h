/* Bus ids and UUIDs as text. */
#pragma once

#include "topo/machine.h"

enum { GYRE_UUID_TEXT_BYTES = sizeof "GPU-01234567-0123-0123-0123-0123456789ab" };

typedef struct {
    unsigned domain, bus, device, function;
} gyre_pci_address_t;

/* Reads [DOMAIN:]BUS:DEVICE.FUNCTION in either letter case and with any leading zeros. */
bool gyre_bus_id_split(const char *text, gyre_pci_address_t *address);
void gyre_bus_id_format(gyre_pci_address_t address, char bus_id[GYRE_BUS_ID_BYTES]);

/* The one spelling that the model uses, padded with zero bytes. False if the text is no bus id. */
bool gyre_bus_id_parse(const char *text, char bus_id[GYRE_BUS_ID_BYTES]);

bool gyre_uuid_parse(const char *text, unsigned char uuid[GYRE_UUID_BYTES]);
void gyre_uuid_format(const unsigned char uuid[GYRE_UUID_BYTES], char text[GYRE_UUID_TEXT_BYTES]);
bool gyre_uuid_is_set(const unsigned char uuid[GYRE_UUID_BYTES]);

/* Gives a GPU a UUID that depends only on its bus id. */
void gyre_uuid_invent(gyre_gpu_id_t *id);
