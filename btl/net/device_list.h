/* Lists of devices, such as "mlx5_0:1,mlx5_1" or "^mlx5_2". A NULL list is empty. */
#pragma once

#include <stdbool.h>

enum { GYRE_ANY_PORT = 0 };

/* The place of the first entry that names this port, counted from 0, or -1. A leading ^ is ignored. */
int gyre_device_list_find(const char *list, const char *device, int port);

/* Does the list name the devices to use, rather than none or those to avoid? */
bool gyre_device_list_selects(const char *list);

/* May this port be used? With GYRE_ANY_PORT: is the device worth opening? */
bool gyre_device_list_allows(const char *list, const char *device, int port);
