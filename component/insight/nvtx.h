/* NVTX ranges and marks in a domain named "gyre". Only once it is attached; then safe on any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False if no profiler has set NVTX_INJECTION64_PATH. */
bool gyre_nvtx_attach(void);

#ifdef GYRE_HAVE_NVTX
/* These nest on their thread. */
void gyre_nvtx_push(const char *text, uint64_t payload);
void gyre_nvtx_pop(void);

/* These may overlap, and end on another thread. */
uint64_t gyre_nvtx_start(const char *text, uint64_t payload);
void gyre_nvtx_end(uint64_t range);

void gyre_nvtx_mark(const char *text, uint64_t payload);
#else /* nothing attaches, so these are never reached */
#define gyre_nvtx_push(text, payload) ((void)(text), (void)(payload))
#define gyre_nvtx_pop() ((void)0)
#define gyre_nvtx_start(text, payload) ((void)(text), (void)(payload), 0)
#define gyre_nvtx_end(range) ((void)(range))
#define gyre_nvtx_mark(text, payload) ((void)(text), (void)(payload))
#endif
