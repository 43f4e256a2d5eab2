/* The way into the emulated driver: one lock guards all of its state, and every function starts with GYRE_EMU_ENTER.
 *
 * Unless their comment says otherwise, the gyre_emu_ functions expect the lock. Those that wait drop it meanwhile, so
 * whatever was looked up before a wait must be looked up again.
 */
#pragma once

#include "base/numbers.h"
#include "tests/emulator/driver/dispatch.h"

#include "tests/emulator/cuda_extra.h"

#include <pthread.h>
#include <stdbool.h>

#define GYRE_EMU_PAGE ((size_t)65536) /* a multiple of every Linux page size */

#define GYRE_EMU_API __attribute__((visibility("default"))) CUresult
#define GYRE_EMU_TEXT(name) #name
#define GYRE_EMU_ALIAS(name, target)                                                                                   \
    extern __typeof__(target)(name) __attribute__((alias(GYRE_EMU_TEXT(target)), visibility("default")))

#define GYRE_EMU_TRY(call)                                                                                             \
    do {                                                                                                               \
        CUresult tried = (call);                                                                                       \
        if (tried != CUDA_SUCCESS)                                                                                     \
            return tried;                                                                                              \
    } while (0)

#define GYRE_EMU_REQUIRE(condition) GYRE_EMU_TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

/* What a function asks for. */
enum {
    GYRE_EMU_DRIVER = 0,     /* cuInit has succeeded */
    GYRE_EMU_CONTEXT = 1,    /* and a healthy context is current */
    GYRE_EMU_NO_CAPTURE = 2, /* and no stream capture forbids this thread the calls that CUDA names unsafe */
    GYRE_EMU_NOTHING = 4,
};

/* Holds the lock until the function returns. */
#define GYRE_EMU_ENTER(needs)                                                                                          \
    __attribute__((cleanup(gyre_emu_leave))) bool locked = false;                                                      \
    GYRE_EMU_TRY(gyre_emu_enter(__func__, __builtin_return_address(0), needs, &locked))

extern pthread_mutex_t gyre_emu_lock;

/* Set on a thread while it runs a program's host function, from which CUDA may not be called. */
extern _Thread_local bool gyre_emu_in_callback;

CUresult gyre_emu_enter(const char *function, const void *caller, int needs, bool *locked);
void gyre_emu_leave(const bool *locked);

/* These need no lock. */
int gyre_emu_rank(void);
bool gyre_emu_find_symbol(const char *symbol, void **address);
__attribute__((format(printf, 1, 2))) void gyre_emu_say(const char *format, ...);

static inline void *gyre_emu_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}
