/* Letters whose memory comes from malloc. Only a failed call drops letters, so little memory is ever kept. */
#include "btl/net/letters.h"

#include <stdlib.h>

static void **kept;
static size_t kept_count;

bool gyre_letter_drop(gyre_courier_t *courier, gyre_letter_t **letter)
{
    if (!*letter || courier->test(letter) != GYRE_PENDING)
        return false;
    courier->cancel(letter);
    *letter = NULL;
    return true;
}

void gyre_letter_free(void *memory, bool dropped)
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

void gyre_letter_finalize(void)
{
    while (kept_count > 0)
        free(kept[--kept_count]);
    free(kept);
    kept = NULL;
}
