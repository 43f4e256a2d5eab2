/* Copies and fills as tasks, which block the caller just where the real driver's do. */
#pragma once

#include "tests/emulator/driver/entry.h"

typedef struct {
    uint64_t address;
    int type;     /* the CU_MEMORYTYPE_ that the caller claims */
    size_t pitch; /* from one row to the next */
} gyre_emu_side_t;

typedef struct {
    gyre_emu_side_t to, from;
    size_t width, height;
    size_t pattern_bytes; /* not 0 in a fill, which has no `from` */
    uint32_t pattern;
} gyre_emu_transfer_t;

/* `async` tells which family the call is of; it is not a promise either way. */
CUresult gyre_emu_transfer(gyre_emu_transfer_t transfer, CUstream stream, bool async);
