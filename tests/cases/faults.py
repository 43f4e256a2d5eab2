"""What gyre does when something goes wrong, and that it holds no more as time goes by."""

from collections.abc import Sequence
from dataclasses import replace

from runner.case import EMULATOR, EVERYWHERE, GPU, MPS, Case, Expectation, Settings
from runner.expect import drivers, native, never, no_drivers, no_transports, prints, ran, transports
from runner.suite import OWN_LAUNCH, PROPERTY, SHARED_GPU, sweep

HELPERS = "{source}/tests/faults"
TWO_NODES = (1, 1, 2)
FUSED = {"algorithm": "ring", "driver": "fused", **OWN_LAUNCH}
STEPPED = {"algorithm": "ring", "driver": "stepped"}
TOUR = {"rules": "allreduce:0-32K:direct,allreduce:32K-:ring", "driver": "fused"}
QUICK_END = "env OMPI_MCA_odls_base_sigkill_timeout=0"  # or mpirun gives each signal a second


def fault(name: str, scenarios: str, *expect: Expectation, env: Settings | None = None) -> Case:
    env = {"GYRE_TEST_OUTPUT": "{tmp}/output", **(env or {})}
    return Case(f"fault/{name}", f"tests/mpi/faults {scenarios}", ranks=3, env=env, talks=True, expect=expect)


def fatal(name: str, scenarios: str, *expect: Expectation, env: Settings | None = None) -> Case:
    return replace(fault(name, scenarios, *expect, env=env), fails=True, wrapper=QUICK_END)


def says(pattern: str) -> Expectation:
    return prints(rf"^gyre \[rank \d+ on \S+\]: .*{pattern}", times=1)


def messages(count: int) -> Expectation:
    return prints(r"^gyre \[", times=count)


# Ranks that disagree

FORMS = {"blocking": "MPI_Reduce", "nonblocking": "MPI_Ireduce", "persistent": "MPI_Reduce_init"}
ODD_ONES = {
    "collective": r"MPI_I?[Ss]can",
    "size": r"\S+ of 65540 bytes",
    "type": r".* type FLOAT",
    "operation": r".* MPI_MAX",
    "root": r".* root 1",
}
DISAGREEMENTS = [
    says(rf"of {warmth}-{form}-{subject} disagree: ranks 0, 1 called {call} of 65536 .*; rank 2 on \S+ called {odd}")
    for warmth in ("cold", "warm")
    for form, call in FORMS.items()
    for subject, odd in ODD_ONES.items()
]
WRONG_COUNTS = [
    says(rf"on {form}-{collective} do not match: rank 2 sends 204 bytes to rank 0, which expects 200")
    for form in FORMS
    for collective in ("alltoallv", "gatherv", "allgatherv")
]
DISAGREE = fault("disagree", "disagree", *DISAGREEMENTS, messages(len(DISAGREEMENTS)))
CHECK = replace(
    fault("check", "disagree_in_a_small_call counts_differ agree", says("small disagree"), *WRONG_COUNTS, messages(10)),
    gyre={"check": 1},
)
DISPUTES = [
    DISAGREE,
    replace(DISAGREE, name="fault/disagree-nodes", nodes=TWO_NODES),
    fatal("disagree-fatal", "disagree_fatally", says("MPI_COMM_WORLD disagree: .* 65540 bytes"), messages(1)),
    CHECK,
    replace(CHECK, name="fault/check-nodes", nodes=TWO_NODES, slow=True),
]


# Ranks that are late


def misses(comm: str, call: str, rank: int, host: str = r"\S+") -> list[Expectation]:
    """One warning, which names this rank and no other."""
    waited = f"{call} on {comm} has waited"
    return [says(waited), says(rf"{waited} \d+ s: rank {rank} on {host} has not entered {call}(?: \(.*)?$")]


IMPATIENT = {"warn_after": 0.2}
TIMEOUT = {"timeout": 0.5}
LATENESS = [
    replace(
        fault(
            "late",
            "late_on_one_node",
            *misses("warm", "MPI_Allreduce", 2),
            *misses("cold", "MPI_Allgather", 0),
            *misses("unvoted", "MPI_Allreduce", 1),
            *misses("nonblocking", "MPI_Ibcast", 0),
            *misses("persistent", "MPI_Reduce_init", 1),
            *misses("tiny", "MPI_Iallreduce", 2),
        ),
        gyre=IMPATIENT,
    ),
    replace(
        fault(
            "late-nodes",
            "late_across_nodes",
            *misses("large", "MPI_Allreduce", 2, "n2"),
            *misses("small", "MPI_Allreduce", 0, "n1"),
            *misses("rooted", "MPI_Bcast", 0, "n1"),
            *misses("nonblocking", "MPI_Iallreduce", 1, "n1"),
        ),
        gyre=IMPATIENT,
        nodes=TWO_NODES,
    ),
    replace(fault("timeout", "too_late", *misses("impatient", "MPI_Allreduce", 2)), gyre=TIMEOUT),
    replace(
        fault("timeout-nodes", "too_late", prints("impatient has waited .* rank 2 on n2 has not")),
        gyre=TIMEOUT,
        nodes=TWO_NODES,
        slow=True,
    ),
    replace(
        fault(
            "deadlock", "crossed", *misses("left", "MPI_Allreduce", 2), says("right has waited .* rank 0 .*; rank 1 ")
        ),
        gyre=TIMEOUT,
    ),
    replace(
        fault("timeout-cold", "too_late_for_a_request", prints("requested has waited .* rank 0 on .* has not")),
        gyre=TIMEOUT,
    ),
    replace(
        fatal(
            "timeout-unvoted", "too_late_without_a_vote", *misses("unvoted", "MPI_Allreduce", 1), prints("timed out")
        ),
        gyre=TIMEOUT,
    ),
]


# Counts past the end

ONE_OVER = r"^gyre \[rank 2 .* buffer runs past .* needs 4194308 bytes, and the allocation has 4194304"
BOUNDS = [
    replace(
        fault("overrun", "overrun_by_one span_two_mappings", prints(ONE_OVER, 6), messages(6)), modes=EMULATOR | GPU
    ),
    fault(
        "overrun-kinds",
        "overrun_other_kinds overrun_by_stride overrun_alone",
        prints(ONE_OVER, 3),
        says("MPI_Gather: the receive .* needs 393228 bytes, and the allocation has 393220"),
        prints("MPI_Iallreduce: the .* needs 516 bytes, and the allocation has 512"),
    ),
    fatal("overrun-unvoted", "overrun_without_a_vote", says("needs 1024 bytes, .* has 512"), says("so the job ends")),
]


# Shortages. Each tour checks its results, and takes an error for a failure.


def shortage(name: str, rule: str, reason: str, *expect: Expectation, gyre: Settings | None = None) -> Case:
    """Rank 1 fails by the emulator's rule, or has so many bytes of shared memory."""
    case = fault(name, "tour", prints(rf"^gyre \[.*{reason}"), *expect)
    case = replace(case, gyre={**TOUR, "verbose": 1, **(gyre or {})})
    if rule.isdigit():
        return replace(case, rank_env={1: {"GYRE_TEST_SHARED_BYTES": rule}})
    return replace(case, env={"GYRE_EMULATOR_FAIL": rule})


NO_MEMORY = "staged.*out of device, pinned or shared memory"
ALL_STAGED = never(path="native")
SOME_NATIVE = native("allreduce")
NO_P2P = {"p2p": 0}
SCRATCH_TWICE = prints(r"(?s)(?:rank 1 [^\n]*allocated \d+ bytes of scratch.*){2}")
MAPPED_AGAIN = prints(r"(?s)rank 1 [^\n]*MPI_Allreduce_init.*rank 1 [^\n]*offering an allocation of 65536 bytes")
SHORTAGES = [
    replace(
        fault("gpu-full", "fill_the_gpu", ran(6, path="staged"), ran(3, path="native"), messages(0)),
        gyre={"algorithm": "direct", "driver": "stepped"},
    ),
    shortage("no-scratch", "gyre.cuMemAlloc:2+@1", NO_MEMORY, SOME_NATIVE),
    shortage("no-pinned-memory", "gyre.cuMemHostAlloc@1", NO_MEMORY, ALL_STAGED),
    shortage("no-pinned-staging", "gyre.cuMemHostAlloc:2+", "allocating pinned memory", SOME_NATIVE),
    shortage("no-registration", "gyre.cuMemHostRegister@1=2", NO_MEMORY, ALL_STAGED, gyre=NO_P2P),
    shortage("no-network-registration", "gyre.cuMemHostRegister@1", NO_MEMORY, ALL_STAGED, gyre={"btl": "pml"}),
    shortage("no-shared-memory", "0", "staged.*could not share memory", ALL_STAGED),
    shortage("no-shared-scratch", "1000000", NO_MEMORY, ALL_STAGED, gyre=NO_P2P),
    fault("file-size-limit", "limit_file_size tour", ALL_STAGED, messages(0)),
    shortage("one-cannot-map", "gyre.cuIpcOpenMemHandle@1", "cannot map", SOME_NATIVE, transports("shm")),
    shortage("none-can-map", "gyre.cuIpcOpenMemHandle", "cannot map", SOME_NATIVE, no_transports("ipc")),
    shortage("mappings-run-out", "gyre.cuIpcOpenMemHandle:7+@1", "staged.*could not map", SOME_NATIVE),
    shortage("one-cannot-offer", "gyre.cuIpcGetMemHandle@1", "offering a buffer", SOME_NATIVE, transports("shm")),
    shortage("no-events", "gyre.cuEventCreate@1", "Ialltoallv.*native"),
    shortage("no-graphs", "gyre.cuGraphInstantiateWithFlags:20@1", "making a graph", SOME_NATIVE),
    shortage("no-graph-changes", "gyre.cuGraphExecKernelNodeSetParams:3+@1", "changing a graph", SOME_NATIVE),
    shortage("no-graph-memory", "gyre.cuGraphLaunch@1=2", "Ialltoallv.*native"),
    shortage("no-kernels", "gyre.cuModuleLoadData@1=209", "cannot load the kernels", ALL_STAGED),
    replace(
        fault("idle", "idle", SCRATCH_TWICE, MAPPED_AGAIN, env=SHARED_GPU),
        ranks=2,
        gyre={"idle_release": 0.3, "verbose": 2},
        modes=EMULATOR | GPU,
        alone=True,
    ),
    replace(
        fault("idle-after-a-long-wait", "idle_after_a_long_wait", prints(r"rank 1 .*bytes of scratch"), env=SHARED_GPU),
        ranks=2,
        gyre={"idle_release": 0.5, "warn_after": 5, "verbose": 2},
    ),
]


# CUDA errors

FIFTH_LAUNCH = {"GYRE_EMULATOR_FAIL": "gyre.cuGraphLaunch:5@1"}
ALL_HEAR = [prints(rf"^gyre \[rank {rank} .* failed: CUDA reported an error on rank 1") for rank in range(3)]
WAYS: dict[str, tuple[Settings, Sequence[int], Expectation]] = {
    "stepped": (STEPPED, (), no_drivers("fused")),
    "fused": (FUSED, (), drivers("fused")),
    "nodes": ({"check": 1}, (1, 2, 1), transports("pml")),  # only a last vote tells other nodes of any launch
}
ERRORS = [
    *(
        replace(fault(f"{kind}-{way}", scenario, *ALL_HEAR, used, env=env), gyre=gyre, nodes=nodes)
        for way, (gyre, nodes, used) in WAYS.items()
        for kind, scenario, env in (("launch", "launch_fails", FIFTH_LAUNCH), ("kernel", "kernel_faults", None))
    ),
    replace(fault("kernel-piggybacked", "kernel_faults", *ALL_HEAR), nodes=(1, 2, 1)),
    replace(
        fault("launch-piggybacked", "launch_fails_somewhere", ALL_HEAR[1], env=FIFTH_LAUNCH), nodes=(1, 2, 1), slow=True
    ),
    fault(
        "launch-shared-gpu",
        "launch_fails",
        prints("failed: CUDA reported an error on rank 0", 3),
        env={**SHARED_GPU, "GYRE_EMULATOR_FAIL": "gyre.cuGraphLaunch:5@0"},
    ),
    replace(
        fault("launch-plain", "launch_fails", *ALL_HEAR, env={"GYRE_EMULATOR_FAIL": "gyre.cuLaunchKernel:5@1"}),
        gyre={"graphs": 0},
    ),
    fault("launch-nonblocking", "nonblocking_launch_fails", *ALL_HEAR, env=FIFTH_LAUNCH),
    fault("copy-once", "tour", says("while copying"), env={"GYRE_EMULATOR_FAIL": "gyre.cuMemcpyAsync:1@1"}),
    fatal(
        "copy-never",
        "tour",
        says("MPI_Bcast on tour failed: .* so the job ends"),
        env={"GYRE_EMULATOR_FAIL": "gyre.cuMemcpyAsync@1"},
    ),
]


SWEPT = replace(fault("swept", "tour_with_errors"), gyre=TOUR)
SWEEPS = [
    replace(fault("tour", "tour", ran(path="staged"), drivers("stepped", "fused"), messages(0)), gyre=TOUR),
    sweep(SWEPT, "slice", "--every 89", slow=False),
    sweep(SWEPT, "slice-lasting", "--every 149 --first 30 --lasting", slow=False),
    sweep(SWEPT, "all"),
    sweep(SWEPT, "all-lasting", "--lasting"),
    sweep(replace(SWEPT, env=SHARED_GPU), "all-shared-gpu", "--rank 0"),
    sweep(replace(SWEPT, gyre={"btl": "pml"}), "all-pml"),
    sweep(replace(SWEPT, gyre=NO_P2P), "all-shm"),
]


# Processes


def killed(microseconds: int, gyre: Settings, slow: bool = False) -> Case:
    gone = [prints(r"left in /dev/shm: \[\]"), prints(r"rank 1 .*\ssignal 9")]
    case = fatal(f"killed-{microseconds}", "killed", *gone, env={"GYRE_TEST_LIFE": microseconds})
    own_shm = f"{HELPERS}/own-shm"
    return replace(case, gyre=gyre, wrapper=f"{own_shm} {QUICK_END}", needs=f"{own_shm} true", slow=slow)


def stranger(name: str, env: Settings, difference: str, count: int) -> Case:
    """The two ranks that are alike still run natively between themselves."""
    warning = says(rf"rank 2 on \S+ of MPI_COMM_WORLD {difference}")
    return replace(fault(name, "with_a_stranger", warning, messages(count), SOME_NATIVE), rank_env={2: env})


OTHER_VERSION = {"OMPI_MCA_mca_base_component_path": "{tmp}/other:SYSTEM_DEFAULT"}
WITHOUT_GYRE = {"OMPI_MCA_coll": "^gyre"}
PROCESSES = [
    killed(1000, {}),
    killed(100_000, FUSED),
    *(killed(1500 * step**2, FUSED if step % 2 else {}, slow=True) for step in range(12)),
    replace(
        fault(
            "outlive", "outlive", prints("rank 1 .* has died"), prints("GPU is idle", 2), env={"GYRE_TEST_LIFE": 20000}
        ),
        gyre=FUSED,
        wrapper="env OMPI_MCA_orte_enable_recovery=1",
        needs="mpirun --version | grep -q ' 4\\.' || { echo 'this needs the mpirun of Open MPI 4'; false; }",
        modes=EMULATOR | MPS,
        alone=True,
    ),
    fault("private-segment", "private_segment", SOME_NATIVE),
    Case("fault/two-jobs", f"{PROPERTY} --cases 30 --native", ranks=2, wrapper=f"{HELPERS}/twice"),
    # Each job's waiting kernels may fill the GPU.
    Case(
        "fault/two-fusing-jobs",
        "sh -c 'exec {build}/gyre-bench -C reduce,allreduce -s 512K,4M -t 500' ignoring",
        ranks=3,
        gyre=FUSED,
        wrapper=f"{HELPERS}/twice",
        expect=[prints("wrong results: 0", 2), drivers("fused")],
        modes=MPS,
        alone=True,
    ),
    stranger("without-gyre", WITHOUT_GYRE, "runs without gyre", 1),
    stranger("other-settings", {"OMPI_MCA_coll_gyre_scratch_size": "8M"}, "has .* coll_gyre_scratch_size differs", 2),
    stranger("turned-off", {"OMPI_MCA_coll_gyre_priority": -1}, "has .* coll_gyre_priority differs", 1),
    replace(
        stranger("other-version", OTHER_VERSION, r"runs another version of gyre \(99\.", 2),
        wrapper=f"{HELPERS}/other-version {{tmp}}/component {{tmp}}/other",
    ),
    Case(
        "fault/stranger-in-a-crowd",
        "tests/mpi/crowd",
        ranks=65,
        rank_env={40: WITHOUT_GYRE},
        fails=True,
        talks=True,
        expect=[prints("rank 40 .* runs without gyre, so the job cannot go on")],
        slow=True,
    ),
]


# The soak

SOAK = "tests/mpi/soak"
SOAKED = [prints("^ok soak"), native("allreduce", "bcast", "alltoallv"), ran(path="staged")]
LONG_SOAK = Case(
    "soak/long",
    f"{SOAK} --seconds 180",
    expect=SOAKED,
    modes=EVERYWHERE,
    alone=True,
    slow=True,
    timeout=400,
)
SOAKS = [
    Case("soak/short", f"{SOAK} --rounds 240 --max-kib 128", ranks=3, expect=SOAKED, modes=EVERYWHERE, alone=True),
    LONG_SOAK,
    replace(LONG_SOAK, name="soak/long-own-launch", gyre=OWN_LAUNCH, modes=MPS),
]

CASES = [*DISPUTES, *LATENESS, *BOUNDS, *SHORTAGES, *ERRORS, *SWEEPS, *PROCESSES, *SOAKS]
