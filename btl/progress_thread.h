/* The progress thread: it advances nonblocking calls while the program computes, and gives idle memory back.
 *
 * It starts when it is first woken, so a host-only job has none. It sleeps while there is nothing to do, and never
 * calls Open MPI. Safe on any thread.
 */
#pragma once

#include <stdbool.h>

/* Device memory is in use. With `advance`, there is also a listed worker that needs no MPI. */
void gyre_progress_thread_wake(bool advance);

/* Such a worker will most likely be served inside MPI. If not, the thread takes over within 2 ms. */
void gyre_progress_thread_look_in(void);

void gyre_progress_thread_stop(void);
