/* Waiting for messages in device memory: one launch for all that a Waitall receives, and a name for what is missing. */
#pragma once

#include "component/pml/message.h"

/* Before any thread can be waiting. */
void gyre_wait_open(void);

/* Stand before Open MPI's wait and waitall from now on. Cheap once it does. */
void gyre_wait_take_over(void);
void gyre_wait_give_back(void);
