/* Bus ids and UUIDs as text. */
#include "topo/ids.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"

enum { MAX_DOMAIN = 0xfffffff /* seven digits fill a bus id */, MAX_BYTE = 0xff, MAX_FUNCTION = 0xf };

static bool take_field(const char **text, unsigned most, char separator, unsigned *field)
{
    if (!isxdigit((unsigned char)**text))
        return false;
    char *end;
    unsigned long value = strtoul(*text, &end, 16);
    if (value > most || *end != separator)
        return false;
    *field = (unsigned)value;
    *text = end + 1;
    return true;
}

bool gyre_bus_id_split(const char *text, gyre_pci_address_t *address)
{
    address->domain = 0;
    bool has_domain = strchr(text, ':') != strrchr(text, ':');
    return (!has_domain || take_field(&text, MAX_DOMAIN, ':', &address->domain)) &&
           take_field(&text, MAX_BYTE, ':', &address->bus) && take_field(&text, MAX_BYTE, '.', &address->device) &&
           take_field(&text, MAX_FUNCTION, '\0', &address->function);
}

void gyre_bus_id_format(gyre_pci_address_t address, char bus_id[GYRE_BUS_ID_BYTES])
{
    snprintf(bus_id, GYRE_BUS_ID_BYTES, "%04x:%02x:%02x.%x", address.domain & MAX_DOMAIN, address.bus & MAX_BYTE,
             address.device & MAX_BYTE, address.function & MAX_FUNCTION);
}

bool gyre_bus_id_parse(const char *text, char bus_id[GYRE_BUS_ID_BYTES])
{
    gyre_pci_address_t address;
    memset(bus_id, 0, GYRE_BUS_ID_BYTES);
    if (!gyre_bus_id_split(text, &address))
        return false;
    gyre_bus_id_format(address, bus_id);
    return true;
}

bool gyre_uuid_parse(const char *text, unsigned char uuid[GYRE_UUID_BYTES])
{
    unsigned char bytes[GYRE_UUID_BYTES];
    if (strncasecmp(text, "GPU-", strlen("GPU-")) == 0)
        text += strlen("GPU-");
    for (int i = 0; i < GYRE_UUID_BYTES; i++, text += 2) {
        text += *text == '-';
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        bytes[i] = (unsigned char)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    if (*text)
        return false;
    memcpy(uuid, bytes, sizeof bytes);
    return true;
}

void gyre_uuid_format(const unsigned char uuid[GYRE_UUID_BYTES], char text[GYRE_UUID_TEXT_BYTES])
{
    size_t used = (size_t)snprintf(text, GYRE_UUID_TEXT_BYTES, "GPU");
    for (int i = 0; i < GYRE_UUID_BYTES; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        used += (size_t)snprintf(text + used, GYRE_UUID_TEXT_BYTES - used, "%s%02x", starts_group ? "-" : "", uuid[i]);
    }
}

bool gyre_uuid_is_set(const unsigned char uuid[GYRE_UUID_BYTES])
{
    static const unsigned char unset[GYRE_UUID_BYTES];
    return memcmp(uuid, unset, GYRE_UUID_BYTES) != 0;
}

void gyre_uuid_invent(gyre_gpu_id_t *id)
{
    uint64_t hash = GYRE_HASH_SEED;
    for (int i = 0; i < GYRE_UUID_BYTES; i++) {
        hash = gyre_hash(hash, id->bus_id, strlen(id->bus_id));
        id->uuid[i] = (unsigned char)(hash >> 32);
    }
}
