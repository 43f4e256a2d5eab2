/* Two ranks at the two ends of the wires of tests/testbeds/rxe-vm. */
#pragma once

#include "tests/net/rig.h"

enum { COUNT = 16, BYTES = 256 * 1024 };

static inline int other(void)
{
    return 1 - test_rank;
}

/* With `spare`, the first wire is the nearest, and the second is used only if it fails. */
setup_t on_both_wires(const setup_t *given, bool spare);

/* The packets that this rank's end of a wire has received. */
long packets(int wire);
