/* Offer one of a call's buffers to the node's other ranks. Safe on any thread. */
#pragma once

#include "btl/exports.h"
#include "coll/desc/call.h"

/* A new one for each call's gyre_use_t. */
uint64_t gyre_use_number(void);

/* Returns why there is no export, if so. Sets *fresh, if given, when some of the use's peers have yet to map it. */
gyre_detour_t gyre_buffer_export(const gyre_buffer_t *buffer, gyre_use_t use, gyre_export_t *export, bool *fresh);
