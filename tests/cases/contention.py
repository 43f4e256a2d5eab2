"""Threads that meet in what their communicators share: scratch, mappings, the probe and the network."""

from runner.case import Case
from runner.expect import ran
from runner.suite import SCENARIOS

# Calls listen for probes after 50 ms, scratch is too small for all threads, and each tick gives idle memory back.
RESTLESS = {"warn_after": 5, "scratch_size": "256K", "idle_release": 1e-9}

CASES = [
    Case(
        f"threads/contention-{btl}",
        f"{SCENARIOS} threads_free_communicators",
        ranks=2,
        gyre={**RESTLESS, "btl": btl},
        expect=[ran(path="native")],
    )
    for btl in ("auto", "pml")
]
