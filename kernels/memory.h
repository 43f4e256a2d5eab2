/* Allocate, share and pin memory in a device's context. Failures are logged at GYRE_LOG_PATHS: callers have other ways.
 *
 * Freeing and unmapping wait for the process's running kernels, and do nothing on a dead device.
 */
#pragma once

#include "kernels/device.h"

gyre_status_t gyre_memory_allocate(gyre_device_t *device, size_t bytes, gyre_memory_t *memory);
void gyre_memory_free(gyre_device_t *device, uint64_t address);

/* For setting memory up, in the stream of an armed device. From 0 come zeros. Waits. */
gyre_status_t gyre_memory_copy(gyre_device_t *device, uint64_t to, uint64_t from, size_t bytes);

void *gyre_memory_allocate_pinned(gyre_device_t *device, size_t bytes);
void gyre_memory_free_pinned(gyre_device_t *device, void *address);

gyre_status_t gyre_memory_export(gyre_device_t *device, uint64_t base, CUipcMemHandle *handle);

/* GYRE_PENDING if an older mapping is in the way. */
gyre_status_t gyre_memory_map(gyre_device_t *device, const CUipcMemHandle *handle, uint64_t *address);
void gyre_memory_unmap(gyre_device_t *device, uint64_t address);

/* Let kernels reach host memory, at *address. Cheap when they already can. */
gyre_status_t gyre_memory_pin(gyre_device_t *device, void *host, size_t bytes, uint64_t *address);
void gyre_memory_unpin(void *host);

/* For GPUDirect RDMA: a new dma-buf descriptor or -1, and making a NIC's writes visible to later kernels. */
int gyre_memory_dmabuf(gyre_device_t *device, uint64_t base, size_t bytes);
gyre_status_t gyre_memory_flush_remote_writes(gyre_device_t *device);
