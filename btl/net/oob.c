/* Drop OOB requests and free their buffers. Only a failed call drops requests, so little memory is ever kept. */
#include "btl/net/oob.h"

#include <stdlib.h>

static void **kept;
static size_t kept_count;

bool gyre_oob_drop(gyre_oob_t *oob, gyre_oob_request_t **request)
{
    if (!*request || oob->test(request) != GYRE_PENDING)
        return false;
    oob->cancel(request);
    *request = NULL;
    return true;
}

void gyre_oob_free_buffer(void *memory, bool dropped)
{
    if (!dropped || !memory) {
        free(memory);
        return;
    }
    void **longer = realloc(kept, (kept_count + 1) * sizeof *kept);
    if (!longer)
        return; /* a leak is better than a write to freed memory */
    kept = longer;
    kept[kept_count++] = memory;
}

void gyre_oob_free_dropped(void)
{
    while (kept_count > 0)
        free(kept[--kept_count]);
    free(kept);
    kept = NULL;
}
