/* The verbs devices, GPUDirect RDMA and the limit on locked memory. */
#include "contrib/info/checks.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <sys/resource.h>

#if GYRE_HAVE_VERBS
#include "btl/net/device_list.h"
#include "btl/net/verbs/rails.h"
#include "btl/net/verbs/registry.h"

enum { PROBE_BYTES = 2 << 20 };

static int export_dmabuf(const gyre_region_t *region)
{
    int descriptor = -1;
    CUresult result = gyre_cuda.cuMemGetHandleForAddressRange(&descriptor, (uintptr_t)region->base, region->bytes,
                                                              CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    return result == CUDA_SUCCESS ? descriptor : -1;
}

/* It registers device memory just as the transport does. */
static void check_gpudirect(const gyre_verbs_device_t *device)
{
    CUdeviceptr memory = 0;
    if (gyre_cuda.cuMemAlloc(&memory, PROBE_BYTES) != CUDA_SUCCESS)
        return;
    gyre_region_t region = {
        .base = (void *)(uintptr_t)memory, .bytes = PROBE_BYTES, .device = &memory, .export_dmabuf = export_dmabuf};
    gyre_registration_t *registration = gyre_registry_acquire(device, &region, true, false);
    if (registration)
        gyre_info_find(GYRE_INFO_OK, "GPUDirect", "%s can register GPU memory", device->name);
    else
        gyre_info_find(GYRE_INFO_WARNING, "GPUDirect",
                       "%s cannot register GPU memory, so its data goes through the host\n"
                       "Use NVIDIA's open kernel modules (dma-buf), or run modprobe nvidia-peermem.",
                       device->name);
    gyre_registry_release(&registration);
    gyre_registry_clear();
    gyre_cuda.cuMemFree(memory);
}

/* Returns whether the transport would use it. */
static bool check_device(const gyre_net_settings_t *settings, gyre_verbs_device_t *device)
{
    if (!gyre_device_list_allows(settings->devices, device->name, GYRE_ANY_PORT)) {
        gyre_info_find(GYRE_INFO_NOTE, "verbs", "%s is left out by coll_gyre_verbs_devices", device->name);
        return false;
    }
    const char *fault = gyre_verbs_device_open(device);
    if (fault) {
        gyre_info_find(GYRE_INFO_WARNING, "verbs", "%s %s", device->name, fault);
        return false;
    }
    bool active = false;
    for (int i = 0; i < device->port_count; i++) {
        const struct ibv_port_attr *port = &device->ports[i].attributes;
        active |= port->state == IBV_PORT_ACTIVE;
        if (port->state == IBV_PORT_ACTIVE)
            gyre_info_find(GYRE_INFO_OK, "verbs", "%s:%d is active (%s)", device->name, i + 1,
                           port->link_layer == IBV_LINK_LAYER_ETHERNET ? "RoCE" : "InfiniBand");
        else
            gyre_info_find(GYRE_INFO_NOTE, "verbs", "%s:%d is down", device->name, i + 1);
    }
    gyre_verbs_rails_t rails;
    char refusal[GYRE_VERBS_FAULT_BYTES];
    bool usable = gyre_verbs_rails_choose(settings, device, 1, &rails, refusal);
    if (active && !usable)
        gyre_info_find(GYRE_INFO_WARNING, "verbs", "%s, so gyre does not use it", refusal);
    return usable;
}

/* Returns whether some device can be used. */
static bool check_verbs(const gyre_info_job_t *job)
{
    gyre_verbs_device_t *devices = NULL;
    int count = 0;
    const char *fault = gyre_verbs_devices_list(&devices, &count);
    if (fault) {
        gyre_info_find(GYRE_INFO_NOTE, "verbs", "%s; between nodes gyre uses Open MPI's transport", fault);
        return false;
    }
    char *list = gyre_info_read_text("coll_gyre_verbs_devices");
    gyre_net_settings_t settings = {.devices = gyre_net_check_devices(list) ? NULL : list, .gid_index = -1};
    gyre_info_read_number("coll_gyre_verbs_gid_index", &settings.gid_index);
    bool usable = false;
    for (gyre_verbs_device_t *device = devices; device < devices + count; device++) {
        if (!check_device(&settings, device))
            continue;
        usable = true;
        if (job->has_gpu)
            check_gpudirect(device);
    }
    if (!usable)
        gyre_info_find(GYRE_INFO_WARNING, "verbs",
                       "no port is active and usable, so between nodes gyre uses Open MPI's transport\n"
                       "See ibv_devinfo, the cables and the subnet manager.");
    gyre_verbs_devices_close();
    free(list);
    return usable;
}

#else

static bool check_verbs(const gyre_info_job_t *job)
{
    (void)job;
    gyre_info_find(GYRE_INFO_NOTE, "verbs", "gyre was built without verbs; between nodes it uses Open MPI's transport");
    return false;
}

#endif

void gyre_info_check_network(const gyre_info_job_t *job)
{
    bool verbs = check_verbs(job);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    unsigned long long kib = limit.rlim_cur / GYRE_KIB;
    if (limit.rlim_cur == RLIM_INFINITY)
        gyre_info_find(GYRE_INFO_OK, "locked memory", "unlimited");
    else if (!verbs)
        gyre_info_find(GYRE_INFO_NOTE, "locked memory", "limited to %llu KiB, which matters only for verbs", kib);
    else
        gyre_info_find(GYRE_INFO_WARNING, "locked memory",
                       "limited to %llu KiB, so verbs may fail to register memory\n"
                       "Set memlock to unlimited in limits.conf. With Slurm, give slurmd LimitMEMLOCK=infinity and\n"
                       "set PropagateResourceLimitsExcept=MEMLOCK.",
                       kib);
}
