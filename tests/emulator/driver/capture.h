/* Find the stream behind a handle, by the rules of default streams and of stream capture. A call that breaks a rule of
 * capture also spoils the captures concerned.
 */
#pragma once

#include "tests/emulator/driver/queues.h"

/* Set during a _ptsz or _ptds call, where stream 0 is the thread's own and not the legacy stream. */
extern _Thread_local bool gyre_emu_per_thread_default;

CUresult gyre_emu_stream_find(CUstream handle, gyre_emu_stream_t **stream);

/* For submitting work. */
CUresult gyre_emu_stream_use(CUstream handle, gyre_emu_stream_t **stream);

/* Each fails if a capture is under way: on this stream, in this context, or such that it binds this thread. */
CUresult gyre_emu_capture_check_stream(gyre_emu_stream_t *stream);
CUresult gyre_emu_capture_check_context(CUcontext context);
CUresult gyre_emu_capture_check_thread(void);
