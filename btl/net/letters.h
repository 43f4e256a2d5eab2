/* Letters whose memory comes from malloc. */
#ifndef GYRE_BTL_NET_LETTERS_H
#define GYRE_BTL_NET_LETTERS_H

#include "btl/courier.h"

#include <stdbool.h>

/* Give up a letter if it is still in flight, and say whether it was. */
bool gyre_letter_drop(gyre_courier_t *courier, gyre_letter_t **letter);

/* Free memory: now, or in gyre_letter_finalize if a dropped letter may still touch it. */
void gyre_letter_free(void *memory, bool dropped);

void gyre_letter_finalize(void);

#endif
