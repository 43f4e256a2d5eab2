"""Neighbourhood collectives. The property test has their datatypes and counts."""

from runner.case import EVERYWHERE, Case
from runner.expect import native, never, prints, ran
from runner.suite import PROPERTY, SCENARIOS, SHARED_GPU

FIVE = [f"neighbor_{name}" for name in ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")]
ALL = f"{SCENARIOS} neighbours_that_repeat neighbours_with_host_memory neighbours_in_any_order"
ANY_CALL = f"{PROPERTY} --seed 21 --cases 120 --collective {','.join(FIVE)}"
NO_MESSAGES = never(collective="send|recv")
WAITED = r"MPI_Neighbor_allgather on pair has waited \d+ s for its neighbour, rank 1 on "

# A small block goes through host memory if its receiver is late.
PATHS = {
    "neighbours_that_repeat": "native staged?",
    "neighbours_with_host_memory": "native staged passed",
    "neighbours_in_any_order": "native staged?",
}

CASES = [
    Case("neighbours/native", ALL, expect=[native(*FIVE), NO_MESSAGES], modes=EVERYWHERE),
    Case("neighbours/any", ANY_CALL, env=SHARED_GPU, expect=[native(*FIVE), NO_MESSAGES], quick_twin=False),
    Case(
        "neighbours/behind-a-kernel",
        f"{SCENARIOS} neighbours_behind_a_kernel",
        ranks=3,
        expect=[native("neighbor_alltoall")],
        modes=EVERYWHERE,
        quick_twin=False,
    ),
    Case(
        "neighbours/between-nodes",
        f"{SCENARIOS} neighbours_with_host_memory",
        gyre={"btl": "pml"},
        expect=[ran(path="staged"), NO_MESSAGES],
    ),
    Case("neighbours/no-messages", ANY_CALL, ranks=3, gyre={"messages": 0}, expect=[never(path="native")]),
    Case(
        "neighbours/no-driver",
        f"{SCENARIOS} neighbours_without_cuda",
        driver=False,
        expect=[ran(4 * 45, collective="neighbor.*", path="passed")],
    ),
    Case(
        "neighbours/one-without-a-driver",
        f"{SCENARIOS} neighbour_without_a_driver",
        rank_env={1: {"LD_LIBRARY_PATH": "{build}/.libs"}},
        expect=[ran(path="native"), ran(path="staged")],
        quick_twin=False,
    ),
    Case(
        "neighbours/missing",
        f"{SCENARIOS} neighbour_stays_away",
        ranks=2,
        gyre={"warn_after": 0.2, "timeout": 0.6},
        wrapper="env OMPI_MCA_odls_base_sigkill_timeout=0",
        fails=True,
        talks=True,
        expect=[prints(WAITED, 2), prints(f"{WAITED}.*the job ends", 1)],
    ),
]
