"""gyre beside Open MPI's own arithmetic, priorities, tags and PMIx."""

from dataclasses import replace

from runner.case import EMULATOR, EVERYWHERE, GPU, Case, Expectation, Settings
from runner.expect import native, never, prints, ran, transports
from runner.suite import OPEN_MPI_5, PROPERTY, REDUCTIONS, REGULAR, SCENARIOS


def has(framework: str, component: str) -> str:
    return f"ompi_info | grep -q 'MCA {framework}: {component} ' || ! echo this Open MPI lacks {framework}/{component}"


def integers(name: str, scenarios: str, ranks: int, *expect: Expectation) -> Case:
    """With every component of the op framework, since op/avx is one of the things to get right."""
    return Case(f"integers/{name}", f"{SCENARIOS} {scenarios}", ranks=ranks, mca={"op": ""}, expect=expect)


PATHS = {"integers_warm": "native", "integers_local": "native passed", "fortran_kinds_of_reals": "native"}
STAGED = [ran(path="staged"), never(path="native")]
WARM = integers("native", "integers_warm integers_local fortran_kinds_of_reals", 3, native(*REDUCTIONS))
COLD = integers("cold", "integers_cold_beside_host_memory", 3, *STAGED, ran(collective="scan", path="passed"))
INTEGERS = [
    replace(WARM, expect=[*WARM.expect, never(path="staged")], modes=EVERYWHERE),
    replace(WARM, name="integers/staged", gyre={"native": 0}, expect=STAGED, paths=dict.fromkeys(PATHS, "staged")),
    replace(COLD, modes=EMULATOR | GPU, quick_twin=True),
    integers("between-groups", "integers_between_groups", 4, *STAGED),
    replace(integers("nodes", "integers_warm", 2, ran(path="staged")), nodes=(1, 2)),
    replace(
        integers("network", "integers_warm", 2, native("allreduce", "scan"), transports("pml")),
        gyre={"btl": "pml", "network_threshold": 0},
    ),
    replace(
        integers("ucc", "integers_warm", 2, *STAGED),
        gyre={"native": 0},
        mca={"op": "", "coll_ucc_enable": 1, "coll_ucc_priority": 100},
        needs=has("coll", "ucc"),
    ),
]


def outranked(name: str, mca: Settings, priority: int = 110) -> Case:
    return Case(
        f"priority/{name}",
        f"{PROPERTY} --seed 21 --cases 60 --native --comm world --max-bytes 16K",
        ranks=2,
        gyre={"priority": priority},
        mca=mca,
        expect=[native(*REGULAR), never(path="staged")],
    )


PRIORITIES = [
    outranked("others-at-100", {f"coll_{name}_priority": 100 for name in ("sm", "tuned", "libnbc")}),
    outranked("others-above", {f"coll_{name}_priority": 1000 for name in ("tuned", "libnbc")}),
    outranked("10", {}, priority=10),
    outranked("0", {}, priority=0),
    Case(
        "priority/staged-to-sm",
        f"{PROPERTY} --seed 22 --cases 30 --collective bcast,allreduce --shape plain --comm world --max-bytes 16K",
        ranks=2,
        gyre={"native": 0},
        mca={"coll_sm_priority": 100},
        expect=STAGED,
    ),
]


def matching(name: str, scenarios: str, mca: Settings, needs: str = "") -> Case:
    return Case(
        f"matching/{name}",
        f"tests/mpi/matching {scenarios}",
        ranks=2,
        gyre={"btl": "pml", "network_threshold": 0},
        mca=mca,
        env={"UCX_TLS": "self,posix", "GYRE_TEST_PATIENCE": 30},
        needs=needs,
        expect=[native("allreduce"), transports("pml")],
    )


UCX = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
TCP_LINKS = {"btl": "self,tcp", "btl_tcp_if_include": "lo", "btl_tcp_links": 4}
WITHOUT_GYRE = {"OMPI_MCA_coll": "^gyre"}
MATCHING = [
    matching("tags", "tags_of_nonblocking_calls tags_of_persistent_calls", {}),
    matching("tags-ucx", "tags_of_persistent_calls tags_of_nonblocking_calls", UCX, has("pml", "ucx")),
    matching("tags-adapt", "tags_of_blocking_calls", {**UCX, "coll_adapt_priority": 90}, has("pml", "ucx")),
    matching("overtaking", "overtaking", TCP_LINKS),
    replace(
        matching("overtaking-stranger", "overtaking_with_a_stranger", {}),
        rank_env={1: WITHOUT_GYRE},
        talks=True,
        expect=[prints("rank 1 .* runs without gyre", times=1)],
    ),
    Case(
        "matching/late-in-a-session",
        "tests/mpi/sessions 1 late",
        ranks=3,
        gyre={"warn_after": 0.2},
        needs=OPEN_MPI_5,
        talks=True,
        expect=[prints(r"on late has waited \d+ s: rank 2 on \S+ has not entered MPI_Allreduce$", times=1)],
    ),
]

TIMEOUT, UNREACHABLE, NOT_FOUND = -24, -25, -46  # PMIx's statuses
ON_DEMAND = {"pmix_base_collect_data": 0, "pmix_base_async_modex": 1}


def flaky(name: str, status: int, failures: int, mca: Settings) -> Case:
    env = {
        "LD_PRELOAD": "{build}/tests/site/.libs/libflaky_pmix.so",
        "GYRE_TEST_PMIX_STATUS": status,
        "GYRE_TEST_PMIX_FAILURES": failures,
    }
    return Case(
        f"pmix/{name}",
        "tests/mpi/faults with_a_stranger",
        ranks=3,
        mca=mca,
        env={"GYRE_TEST_PATIENCE": 30},
        rank_env={1: env},
        expect=[native("allreduce")],
    )


GIVES_UP = [prints("cannot read the card of rank 0 .* through PMIx", times=1), prints("without gyre", times=0)]
PMIX = [
    flaky("times-out", TIMEOUT, 1, {}),
    flaky("unreachable", UNREACHABLE, 2, {}),
    flaky("fetch-fails", NOT_FOUND, 3, ON_DEMAND),
    replace(flaky("down", TIMEOUT, 1000, ON_DEMAND), fails=True, talks=True, expect=GIVES_UP),
    Case(
        "pmix/on-demand",
        "tests/mpi/faults with_a_stranger",
        nodes=(1, 2, 3),
        mca=ON_DEMAND,
        expect=[native("allreduce")],
    ),
    Case(
        "pmix/summary-on-demand",
        "tests/mpi/insight/program host",
        nodes=(1, 2, 2),
        mca=ON_DEMAND,
        gyre={"summary": 1},
        rank_env={1: {"OMPI_MCA_coll_gyre_summary": 0}},
        talks=True,
        expect=[prints("summary of 2 of 3 ranks", times=1)],
    ),
    Case(
        "pmix/stranger-on-demand",
        "tests/mpi/faults with_a_stranger",
        nodes=(1, 1, 2),
        mca=ON_DEMAND,
        rank_env={2: WITHOUT_GYRE},
        talks=True,
        expect=[prints("rank 2 .* runs without gyre", times=1), native("allreduce")],
    ),
]

CASES = [*INTEGERS, *PRIORITIES, *MATCHING, *PMIX]
