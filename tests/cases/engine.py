"""Forcing a driver or a protocol, and threads that must not wait for each other."""

from runner.case import EMULATOR, EVERYWHERE, GPU, MPS, Case
from runner.expect import drivers, native, never, no_drivers, prints
from runner.suite import OWN_LAUNCH, SCENARIOS, SHARED_GPU

RING = {"algorithm": "ring", **OWN_LAUNCH}
FORCED = {"driver": "fused", "protocol": "ll", **RING}
NATIVE = [native("allreduce"), never(path="staged")]
STEPPED = [*NATIVE, drivers("stepped"), no_drivers("fused", "ll")]
ABOVE_LL = f"{SCENARIOS} sums_above_the_ll_limit"

CASES = [
    # With a GPU for each rank, the quickest sum is one launch that waits for nothing.
    Case("forcing/driver-auto", ABOVE_LL, ranks=3, expect=STEPPED, quick_twin=False),
    Case(
        "forcing/driver-fused",
        ABOVE_LL,
        ranks=3,
        gyre={"driver": "fused"},
        expect=[*NATIVE, drivers("fused"), no_drivers("stepped", "ll")],
    ),
    Case(
        "forcing/protocol-auto",
        ABOVE_LL,
        ranks=3,
        gyre=RING,
        expect=[*NATIVE, drivers("fused"), no_drivers("ll")],
        modes=EMULATOR | MPS,
    ),
    Case(
        "forcing/protocol-ll",
        ABOVE_LL,
        ranks=3,
        gyre={"protocol": "ll", **RING},
        expect=[*NATIVE, drivers("ll"), no_drivers("stepped")],
        modes=EMULATOR | MPS,
    ),
    Case(
        "forcing/not-beyond-the-control-area",
        f"{SCENARIOS} sums_too_large_for_ll",
        ranks=3,
        gyre=FORCED,
        expect=[*NATIVE, drivers("fused"), no_drivers("ll")],
        modes=EMULATOR | MPS,
    ),
    Case(
        "forcing/not-without-mps", ABOVE_LL, ranks=3, gyre=FORCED, env=SHARED_GPU, expect=STEPPED, modes=EMULATOR | GPU
    ),
    Case(
        "forcing/not-unless-blocking",
        f"{SCENARIOS} sums_that_do_not_block",
        ranks=3,
        gyre=FORCED,
        expect=STEPPED,
        modes=EVERYWHERE,
    ),
    Case(
        "threads/held-in-an-allocation",
        f"{SCENARIOS} another_thread_allocates",
        ranks=2,
        gyre={"protocol": "simple"},  # with flags in the data, the sums need no scratch
        expect=[*NATIVE, prints("a thread was in cuMemAlloc"), prints("a thread was in cuIpcOpenMemHandle")],
    ),
]
