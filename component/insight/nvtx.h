/* NVTX ranges and marks in a domain named "gyre". Only once it is attached; then safe on any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False if no profiler has set NVTX_INJECTION64_PATH. */
bool gyre_nvtx_attach(void);

#ifdef GYRE_HAVE_NVTX
/* A range either nests on its thread, or may overlap others and end on another thread. */
uint64_t gyre_nvtx_start(const char *text, uint64_t payload, bool nests);
void gyre_nvtx_end(uint64_t range, bool nests);

void gyre_nvtx_mark(const char *text, uint64_t payload);
#else /* nothing attaches, so these are never reached */
#define gyre_nvtx_start(text, payload, nests) ((void)(text), (void)(payload), (void)(nests), 0)
#define gyre_nvtx_end(range, nests) ((void)(range), (void)(nests))
#define gyre_nvtx_mark(text, payload) ((void)(text), (void)(payload))
#endif
