/* Requests whose memory comes from malloc. */
#pragma once

#include "btl/net/oob.h"

#include <stdbool.h>

/* Give up a request if it is still in flight, and say whether it was. */
bool gyre_oob_drop(gyre_oob_t *oob, gyre_oob_request_t **request);

/* Free memory: now, or in gyre_oob_free_dropped if a dropped request may still touch it. */
void gyre_oob_free_buffer(void *memory, bool dropped);

void gyre_oob_free_dropped(void);
