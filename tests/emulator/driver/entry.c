/* The driver's life, from cuInit to the end of the process, and the checks that all of its functions share. */
#include "tests/emulator/driver/entry.h"

#include "tests/emulator/driver/capture.h"
#include "tests/emulator/driver/failures.h"
#include "tests/emulator/driver/ledger.h"
#include "tests/emulator/driver/regions.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DRIVER_VERSION = 13000 };

typedef enum { UNBORN, RUNNING, FORKED, ENDED } life_t;

pthread_mutex_t gyre_emu_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool gyre_emu_in_callback;

static _Atomic life_t life;
static _Thread_local void (*observer)(const char *function);

/* For tests: this thread calls `callback` inside each driver function, where it holds up no other thread. */
__attribute__((visibility("default"))) void gyre_emu_observe_thread(void (*callback)(const char *function))
{
    observer = callback;
}

int gyre_emu_rank(void)
{
    const char *rank = getenv("PMIX_RANK");
    return rank ? (int)strtol(rank, NULL, 10) : 0;
}

void gyre_emu_say(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "gyre emulator [rank %d]: %s\n", gyre_emu_rank(), text);
}

CUresult gyre_emu_enter(const char *function, const void *caller, int needs, bool *locked)
{
    life_t now = life;
    if (now == FORKED)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (now == ENDED)
        return CUDA_ERROR_DEINITIALIZED;
    if (now == UNBORN && needs != GYRE_EMU_NOTHING)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (gyre_emu_in_callback)
        return CUDA_ERROR_NOT_PERMITTED;
    GYRE_EMU_TRY(gyre_emu_failure_due(function, strstr(function, "_body") ? gyre_emu_entered_from : caller));
    if (observer)
        observer(function);
    pthread_mutex_lock(&gyre_emu_lock);
    *locked = true;
    if (needs & GYRE_EMU_CONTEXT)
        GYRE_EMU_TRY(gyre_emu_context_health(gyre_emu_current()));
    return needs & GYRE_EMU_NO_CAPTURE ? gyre_emu_capture_check_thread() : CUDA_SUCCESS;
}

void gyre_emu_leave(const bool *locked)
{
    if (*locked)
        pthread_mutex_unlock(&gyre_emu_lock);
}

/* As with the real driver, a child inherits nothing that it can use. */
static void after_fork(void)
{
    life = FORKED;
}

static CUresult start(void)
{
    GYRE_EMU_TRY(gyre_emu_machine_read());
    GYRE_EMU_TRY(gyre_emu_ledger_join());
    pthread_atfork(NULL, NULL, after_fork);
    life = RUNNING;
    return CUDA_SUCCESS;
}

__attribute__((destructor)) static void end(void)
{
    if (life != RUNNING)
        return;
    life = ENDED;
    gyre_emu_failures_report();
    pthread_mutex_lock(&gyre_emu_lock);
    gyre_emu_regions_abandon();
    gyre_emu_ledger_leave();
    pthread_mutex_unlock(&gyre_emu_lock);
}

GYRE_EMU_API cuInit(unsigned flags)
{
    static CUresult outcome = CUDA_ERROR_NOT_INITIALIZED;
    GYRE_EMU_ENTER(GYRE_EMU_NOTHING);
    GYRE_EMU_REQUIRE(flags == 0);
    if (outcome == CUDA_ERROR_NOT_INITIALIZED)
        outcome = start();
    return outcome;
}

GYRE_EMU_API cuDriverGetVersion(int *version)
{
    GYRE_EMU_ENTER(GYRE_EMU_NOTHING);
    GYRE_EMU_REQUIRE(version);
    *version = DRIVER_VERSION;
    return CUDA_SUCCESS;
}
