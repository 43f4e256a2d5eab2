/* Device addresses: a stretch of the process's address space that faults when the host touches it. */
#pragma once

#include "tests/emulator/driver/entry.h"

/* The lowest free range, so that what was just freed is usually given out again. */
CUresult gyre_emu_arena_take(size_t bytes, size_t alignment, uint64_t *address);
void gyre_emu_arena_return(uint64_t address);

/* Makes a range that was shown to the host fault again. */
void gyre_emu_arena_hide(uint64_t address, size_t bytes);

bool gyre_emu_arena_contains(uint64_t address);
