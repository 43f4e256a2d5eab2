/* The network of one communicator: tagged messages over verbs or over the OOB, whichever works.
 *
 * Nothing here waits for a rank. One lock guards all networks of the process. But for forgetting, the caller is inside
 * an MPI call and holds a worker. A message has the same length on both sides, never 0. Messages between two ranks with
 * one tag match in the order of their start. A send may stay pending until its receive has started.
 */
#pragma once

#include "btl/net/oob.h"

#include <stdbool.h>

/* The network owns the OOB's tags from GYRE_NET_FIRST_TAG on, and offers GYRE_NET_TAGS to its caller. */
enum { GYRE_NET_FIRST_TAG = 1 << 10, GYRE_NET_TAGS = 1 << 14 };

typedef enum { GYRE_BTL_AUTO, GYRE_BTL_VERBS, GYRE_BTL_PML } gyre_btl_t;

/* Whoever reads these from the user has checked them. */
typedef struct {
    gyre_btl_t btl;      /* GYRE_BTL_VERBS warns when it has to fall back; GYRE_BTL_AUTO only logs */
    const char *devices; /* such as "mlx5_0:1,mlx5_1" or "^mlx5_2"; empty for all */
    const char *nearest; /* the devices nearest to this rank's GPU, best first, separated by commas; may be empty */
    int service_level;
    int traffic_class;
    int gid_index;   /* -1: find it */
    int ack_timeout; /* a packet is sent again after 4.096 us * 2^ack_timeout, from 1 to 31; 0 for the default */
} gyre_net_settings_t;

/* What is wrong with this list of devices, or NULL if it is well formed. */
const char *gyre_net_check_devices(const char *devices);

/* One allocation, which messages are parts of. */
typedef struct gyre_region {
    void *base;
    size_t bytes;
    uint64_t id; /* differs for memory that was freed and allocated again at the same address */
    /* The rest is for device memory, and NULL for host memory. A dma-buf starts at the page that holds `base`. A copy
     * is complete when it returns. The functions are called on whichever thread makes progress. */
    void *device;
    int (*export_dmabuf)(const struct gyre_region *region);   /* a new descriptor, or -1 */
    gyre_status_t (*flush)(const struct gyre_region *region); /* make the NIC's writes visible to kernels */
    gyre_status_t (*copy)(const struct gyre_region *region, void *to, const void *from, size_t bytes);
} gyre_region_t;

typedef struct gyre_net gyre_net_t;
typedef struct gyre_transfer gyre_transfer_t;

/* Local: sends nothing. Ranks need not agree on whether verbs works. The OOB outlives the network. */
gyre_status_t gyre_net_open(gyre_oob_t *oob, const gyre_net_settings_t *settings, gyre_net_t **net);
void gyre_net_close(gyre_net_t *net);

/* Does this rank have a verbs device to use? */
bool gyre_net_has_verbs(const gyre_net_t *net);

/* Can the NIC reach this device memory? If not, the caller should use host memory, which always works. */
bool gyre_net_reaches(gyre_net_t *net, const gyre_region_t *region);

/* Call before freeing a region. */
void gyre_net_forget(const gyre_region_t *region);

/* The region outlives the transfer. */
gyre_status_t gyre_net_send(gyre_net_t *net, int peer, int tag, const gyre_region_t *region, size_t offset,
                            size_t bytes, gyre_transfer_t **transfer);
gyre_status_t gyre_net_receive(gyre_net_t *net, int peer, int tag, const gyre_region_t *region, size_t offset,
                               size_t bytes, gyre_transfer_t **transfer);

/* Unless the answer is GYRE_PENDING, the transfer is gone and *transfer is NULL. */
gyre_status_t gyre_net_test(gyre_transfer_t **transfer);

/* Give a transfer up, after an error elsewhere. Its network's other transfers with that peer may fail from then on. */
void gyre_net_cancel(gyre_transfer_t **transfer);

/* Advance every network of the process. Needless between transfers: none ends while its partner needs an answer. */
void gyre_net_progress(void);

/* After the last network is closed. */
void gyre_net_finalize(void);
