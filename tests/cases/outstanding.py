"""Thousands of requests at once, and persistent requests that have to fall back."""

from runner.case import EVERYWHERE, Case
from runner.expect import native, never, prints, ran
from runner.suite import SCENARIOS

LINEAR = "linear_when_native linear_when_persistent linear_through_scratch linear_in_communicators"
ANY_ORDER = f"{SCENARIOS} persistent_in_any_order"
NO_SCRATCH = {"GYRE_EMULATOR_FAIL": "gyre.cuMemAlloc:2+@1"}
STAGED_ONLY = [ran(path="staged"), never(path="native")]

# Warming a communicator is a native call.
PATHS = {
    **dict.fromkeys(LINEAR.split(), "native"),
    "tiny_requests_are_small": "staged native?",
    "broadcast_behind_many_requests": "staged native?",
    "linear_when_staged": "staged native?",
    "linear_on_the_host": "passed native?",
    "persistent_holds_no_message": "native",
    "persistent_in_any_order": "native staged",
    "persistent_beside_host_memory": "staged passed",
}

CASES = [
    Case(
        "outstanding/staged",
        f"{SCENARIOS} tiny_requests_are_small broadcast_behind_many_requests linear_when_staged linear_on_the_host",
        ranks=2,
        expect=[ran(path="staged"), ran(path="passed")],
        modes=EVERYWHERE,
    ),
    Case(
        "outstanding/native",
        f"{SCENARIOS} {LINEAR}",
        ranks=2,
        expect=[native("allreduce")],
        modes=EVERYWHERE,
        quick_twin=False,
    ),
    Case(
        "outstanding/persistent",
        f"{SCENARIOS} persistent_holds_no_message persistent_in_any_order persistent_beside_host_memory",
        ranks=3,
        expect=[native("allreduce", "alltoallv"), ran(path="staged", collective="alltoallv")],
        modes=EVERYWHERE,
    ),
    Case(
        "outstanding/persistent-reproducible",
        f"{SCENARIOS} persistent_holds_no_message",
        ranks=3,
        gyre={"reproducible": 1},
        expect=[native("allreduce"), never(path="staged")],
    ),
    Case(
        "outstanding/persistent-staged",
        f"{SCENARIOS} persistent_holds_no_message",
        ranks=3,
        gyre={"native": 0},
        env={"MALLOC_PERTURB_": 85},
        expect=STAGED_ONLY,
    ),
    Case("outstanding/starts-fall-back", ANY_ORDER, ranks=3, env=NO_SCRATCH, expect=STAGED_ONLY, talks=True),
    Case(
        "outstanding/starts-fall-back-reproducible",
        f"{SCENARIOS} persistent_sums_in_any_order",
        ranks=3,
        gyre={"reproducible": 1},
        env=NO_SCRATCH,
        expect=STAGED_ONLY,
        talks=True,
    ),
    Case(
        "outstanding/persistent-beside-a-stranger",
        f"{SCENARIOS} persistent_beside_host_memory",
        ranks=3,
        rank_env={1: {"OMPI_MCA_coll": "^gyre"}},
        expect=[prints("runs without gyre"), *STAGED_ONLY],
        talks=True,
    ),
]
