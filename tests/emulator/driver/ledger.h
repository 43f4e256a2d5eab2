/* How much of each GPU's memory is in use, shared by the processes of one job on one host. */
#pragma once

#include "tests/emulator/driver/machine.h"

CUresult gyre_emu_ledger_join(void);
void gyre_emu_ledger_leave(void);

/* The same in the processes that share a ledger. */
uint64_t gyre_emu_ledger_id(void);

size_t gyre_emu_ledger_used(int gpu);
CUresult gyre_emu_ledger_charge(int gpu, size_t bytes);
void gyre_emu_ledger_refund(int gpu, size_t bytes);
