/* Lists of devices:   list = [ ["^"] entry {"," entry} ]    entry = name [":" port] */
#include "btl/net/device_list.h"

#include "btl/net/net.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 63, MAX_PORT = 255, DECIMAL = 10 };

typedef struct {
    const char *name;
    size_t length;
    long port;
} entry_t;

/* Reads one entry and leaves *cursor at the next, or NULL after the last. Returns what is wrong, or NULL. */
static const char *read_entry(const char **cursor, entry_t *entry)
{
    const char *at = *cursor;
    *entry = (entry_t){.name = at, .port = GYRE_ANY_PORT};
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '-' || *at == '.')
        at++;
    entry->length = (size_t)(at - entry->name);
    if (*at == ':') {
        char *end = NULL;
        entry->port = strtol(at + 1, &end, DECIMAL);
        if (!isdigit((unsigned char)at[1]) || entry->port < 1 || entry->port > MAX_PORT || (*end && *end != ','))
            return "a port must be a number from 1 to 255, as in mlx5_0:1";
        at = end;
    }
    if (*at == '^')
        return "^ may only come first, where it excludes every device of the list";
    if (*at && *at != ',')
        return "a device's name has only letters, digits, '_', '-' and '.', and commas separate the names";
    if (entry->length == 0)
        return "a device's name is missing";
    if (entry->length > MAX_NAME)
        return "a device's name has at most 63 characters";
    *cursor = *at ? at + 1 : NULL;
    return NULL;
}

static const char *first_entry(const char *list)
{
    if (!list || !*list)
        return NULL;
    return *list == '^' ? list + 1 : list;
}

const char *gyre_net_check_devices(const char *devices)
{
    const char *fault = NULL;
    entry_t entry;
    for (const char *cursor = first_entry(devices); cursor && !fault;)
        fault = read_entry(&cursor, &entry);
    return fault;
}

int gyre_device_list_find(const char *list, const char *device, int port)
{
    const char *cursor = first_entry(list);
    entry_t entry;
    for (int place = 0; cursor && !read_entry(&cursor, &entry); place++)
        if (entry.length == strlen(device) && memcmp(entry.name, device, entry.length) == 0 &&
            (entry.port == GYRE_ANY_PORT || port == GYRE_ANY_PORT || entry.port == port))
            return place;
    return -1;
}

bool gyre_device_list_selects(const char *list)
{
    return list && *list && *list != '^';
}

bool gyre_device_list_allows(const char *list, const char *device, int port)
{
    if (gyre_device_list_selects(list))
        return gyre_device_list_find(list, device, port) >= 0;
    /* Only an entry without a port matches one that cannot exist, and only such an entry excludes a whole device. */
    return gyre_device_list_find(list, device, port == GYRE_ANY_PORT ? MAX_PORT + 1 : port) < 0;
}
