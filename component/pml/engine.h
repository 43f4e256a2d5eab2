/* Advance the messages that need more than the PML, from Open MPI's progress, and launch their copies together.
 *
 * Safe on any thread, and in the PML's callbacks: nothing here but progress takes more than a leaf lock.
 */
#pragma once

#include "component/pml/message.h"

void gyre_engine_start(void);
void gyre_engine_stop(void);

/* From now on its `advance` is called, until the message is complete. */
void gyre_engine_add(gyre_message_t *message);

/* Call `arrived` once, when the message's inner request is complete. Until it is freed, that request then stays as
 * the PML left it. */
void gyre_engine_await(gyre_message_t *message, void (*arrived)(gyre_message_t *message));

/* A thread waits for this receive among others, so launches are held back a little until it is matched. */
void gyre_engine_hold_for(gyre_message_t *message);

/* Set on the proxy's thread. It opens none of the program's own receives, whose copies a cudaFree might hold up. */
extern _Thread_local bool gyre_engine_is_proxy;
