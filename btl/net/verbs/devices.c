/* The machine's verbs devices: list, open and describe them. */
#include "btl/net/verbs/devices.h"

#include "base/numbers.h"

#include <stdlib.h>

enum { MAX_GIDS = 256 }; /* a queue pair names its GID in 8 bits */

static struct ibv_device **handles;
static gyre_verbs_device_t *known;
static int known_count;

static void list(void)
{
    int count = 0;
    handles = gyre_ibv.get_device_list(&count);
    if (!handles || count == 0)
        return;
    known = calloc((size_t)count, sizeof *known);
    known_count = known ? count : 0;
    for (int i = 0; i < known_count; i++)
        known[i] = (gyre_verbs_device_t){.name = gyre_ibv.get_device_name(handles[i]), .handle = handles[i]};
}

const char *gyre_verbs_devices_list(gyre_verbs_device_t **devices, int *count)
{
    const char *fault = gyre_verbs_library_open();
    if (fault)
        return fault;
    if (!handles)
        list();
    *devices = known;
    *count = known_count;
    return known_count > 0 ? NULL : "this machine has no verbs device";
}

/* A port that cannot be described is left as if it were down. */
static void describe_port(struct ibv_context *context, int number, gyre_verbs_port_t *port)
{
    if (gyre_verbs_query_port(context, number, &port->attributes) != 0)
        port->attributes.state = IBV_PORT_DOWN;
    if (port->attributes.state != IBV_PORT_ACTIVE)
        return;
    size_t length = gyre_min((size_t)port->attributes.gid_tbl_len, MAX_GIDS);
    port->gids = calloc(length, sizeof *port->gids);
    for (uint32_t index = 0; port->gids && index < length; index++)
        if (gyre_ibv.query_gid(context, (uint32_t)number, index, &port->gids[port->gid_count], 0, sizeof *port->gids) ==
            0)
            port->gid_count++;
}

static const char *open_device(gyre_verbs_device_t *device)
{
    if (device->handle->transport_type != IBV_TRANSPORT_IB)
        return "is neither InfiniBand nor RoCE";
    device->context = gyre_ibv.open_device(device->handle);
    if (!device->context)
        return "cannot be opened (see the permissions of /dev/infiniband)";
    struct ibv_device_attr attributes;
    if (gyre_ibv.query_device(device->context, &attributes) != 0)
        return "does not answer queries";
    device->domain = gyre_ibv.alloc_pd(device->context);
    device->ports = calloc(attributes.phys_port_cnt, sizeof *device->ports);
    if (!device->domain || !device->ports)
        return "is out of resources";
    device->port_count = attributes.phys_port_cnt;
    for (int i = 0; i < device->port_count; i++)
        describe_port(device->context, i + 1, &device->ports[i]);
    return NULL;
}

const char *gyre_verbs_device_open(gyre_verbs_device_t *device)
{
    if (!device->tried)
        device->fault = open_device(device);
    device->tried = true;
    return device->fault;
}

static void close_device(gyre_verbs_device_t *device)
{
    for (int i = 0; i < device->port_count; i++)
        free(device->ports[i].gids);
    free(device->ports);
    if (device->domain)
        gyre_ibv.dealloc_pd(device->domain);
    if (device->context)
        gyre_ibv.close_device(device->context);
}

void gyre_verbs_devices_close(void)
{
    while (known_count > 0)
        close_device(&known[--known_count]);
    free(known);
    known = NULL;
    if (handles)
        gyre_ibv.free_device_list(handles);
    handles = NULL;
}
