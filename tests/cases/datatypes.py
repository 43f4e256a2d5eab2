"""Datatypes cost memory for their data, and none for their span or the number of their pieces."""

from runner.case import EMULATOR, GPU, Case
from runner.expect import native, never, ran
from runner.suite import SCENARIOS, SHARED_GPU

MODES = EMULATOR | GPU
DEVICE = f"{SCENARIOS} regular_types_stay_small nested_types"
NATIVE = [native("bcast"), never(path="staged")]

PATHS = {
    "regular_types_stay_small": "native",
    "nested_types": "native",
    "pieces_far_apart": "staged",
    "one_device_piece_among_many": "staged",
    "wide_gaps": "staged",
}

CASES = [
    Case(
        "datatype/host",
        f"{SCENARIOS} host_types_cost_nothing",
        ranks=2,
        expect=[ran(path="passed"), never(path="native|staged")],
        modes=MODES,
    ),
    Case("datatype/native", DEVICE, ranks=2, expect=NATIVE, modes=MODES),
    Case("datatype/shared-gpu", f"{SCENARIOS} nested_types", ranks=2, env=SHARED_GPU, expect=NATIVE),
    Case(
        "datatype/staged",
        f"{SCENARIOS} nested_types",
        ranks=2,
        gyre={"native": 0},
        expect=[ran(path="staged", collective="bcast"), never(path="native")],
        modes=MODES,
    ),
    Case(
        "datatype/far-apart",
        f"{SCENARIOS} pieces_far_apart one_device_piece_among_many wide_gaps",
        ranks=3,
        expect=[ran(path="staged", collective=name) for name in ("bcast", "alltoallw", "allreduce")],
        modes=MODES,
    ),
]
