"""gyre-check: it passes a sound machine, and names what is wrong with others."""

import re
from typing import Any

from runner.case import ANY_GPU, Case, Expectation, Outcome
from runner.expect import drivers, native, prints, require

QUICK = "./gyre-check --quick --output {tmp}/check.txt"
ONLY_TREE = "--without 'defaults, pairs,speed' --without Direct,halving,FUSED"
PASSES = [prints("^PASS"), prints("^FAIL", times=0)]
ON_ONE_NODE = [prints(f"^ok +{name} +right with stepped, simple, ll, ll128") for name in ("direct", "ring", "tree")]


def writes(*patterns: str) -> Expectation:
    def check(outcome: Outcome) -> None:
        text = (outcome.folder / "check.txt").read_text()
        for pattern in patterns:
            require(re.search(pattern, text, re.MULTILINE), f"the file lacks {pattern!r}")

    return check


def covers_all_choices(outcome: Outcome) -> None:
    """The case's command has asked ompi_info for them."""
    choices = re.findall(r":coll_gyre_(algorithm|protocol):enumerator:value:\d+:(?!auto)(\w+)", outcome.output)
    require(len(choices) >= 6, f"ompi_info lists {choices}")
    writes(*(f"^  allreduce of .*{parameter}={value}: ?" for parameter, value in choices))(outcome)


def spoilt(how: str, options: str, *expect: Expectation, **more: Any) -> Case:
    env = {"LD_PRELOAD": "{build}/tests/site/.libs/libspoilt_calls.so", "GYRE_TEST_SPOIL": how}
    expect = (*expect, prints("^PASS", times=0))
    return Case(f"check/{how}", f"{QUICK} {options}", ranks=3, env=env, fails=True, expect=expect, **more)


CASES = [
    Case(
        "check/quick",
        QUICK,
        ranks=3,
        expect=[
            *PASSES,
            *ON_ONE_NODE,
            prints("^n/a +halving +does not apply to this job$"),
            prints("^ok +halving", times=0),
            prints("^ok +pairs +3 pairs"),
            prints("^n/a +nccl "),
            native("allreduce", "bcast", algorithm="tree"),
            drivers("stepped", "fused", "ll"),
            writes(
                r"^Open MPI v\d",
                "^  coll_gyre_algorithm = auto$",
                "^  coll_gyre_hooks = 1$",
                "^ok +IPC ",
                r"^\$ gyre-topo --dump\n<",
                "^  rank 2: .* GPU 0000:03:00.0",
                r"^  ranks 1 and 2: allreduce of 4100 B by mpi: right, [\d.]+ us.*; ran: native.* ipc",
                "algorithm=ring:coll_gyre_driver=fused:coll_gyre_protocol=ll: right.*; ran: native.* ll\\b",
                r"^PASS.*\n\Z",
            ),
        ],
    ),
    Case(
        "check/quick-on-gpu",
        QUICK,
        ranks=3,
        gyre={"share_launch": 0},
        modes=ANY_GPU,
        expect=[*PASSES, prints("^ok +ring +right with stepped"), prints("^ok +pairs +3 pairs")],
    ),
    Case(
        "check/full",
        "./gyre-check --output {tmp}/check.txt --timeout 600",
        ranks=2,
        gyre={"share_launch": 0},
        modes=ANY_GPU,
        slow=True,
        expect=[*PASSES, prints("^note +speed +allreduce, in us: 64B .* 256M ")],
    ),
    Case(
        "check/all-choices",
        "sh -c 'ompi_info --parsable --param coll gyre --level 9 && "
        f"mpirun --oversubscribe -n 2 {QUICK} --without defaults,pairs,speed'",
        ranks=0,
        slow=True,
        expect=[*PASSES, covers_all_choices],
    ),
    Case(
        "check/nodes",
        QUICK,
        nodes=(1, 1, 2, 2),
        slow=True,
        expect=[*PASSES, prints("^ok +halving +right with stepped, simple$"), writes("^  ranks 0 and 3: .* pml")],
    ),
    Case("check/alone", QUICK, ranks=0, slow=True, expect=[*PASSES, prints("^n/a +pairs"), prints("^n/a +GPUs +7 ")]),
    spoilt(
        "wrong",
        ONLY_TREE,
        prints("^FAIL: 1 in all; the first is tree: allreduce of 4100 B by .*stepped.*: 3 wrong values"),
        prints("^ok +ring +right with stepped$"),
        prints("^ok +tree", times=0),
        prints("^n/a +(?:defaults|pairs|speed|direct|halving|fused) +left out", times=6),
    ),
    spoilt(
        "pair",
        "--without defaults,algorithms,speed",
        prints("^FAIL +pairs +ranks 1 and 2: allreduce"),
        prints("^ok +pairs +2 pairs"),
        slow=True,
    ),
    spoilt(
        "hang",
        f"{ONLY_TREE} --timeout 20",
        prints("^FAIL: this step did not end within 20 s .*: allreduce of 4100 B by mpi:algorithm=tree"),
        writes(r"^gyre \[rank 0 .*rank 1", r"^FAIL: this step did not end .*algorithm=tree.*\n\Z"),
        gyre={"warn_after": 3},
        talks=True,
        slow=True,
    ),
    spoilt("crash", ONLY_TREE, writes(r"^FAIL: the job crashed .*algorithm=tree.*\n\Z"), talks=True, slow=True),
    Case(
        "check/lost-writes",
        f"{QUICK} --without algorithms,speed",
        ranks=3,
        env={"GYRE_EMULATOR_BROKEN_PEERS": "0>2"},
        gyre={"max_blocks": "many"},  # for a message
        fails=True,
        talks=True,
        slow=True,
        expect=[
            prints("^FAIL: 1 in all; the first is IPC: a kernel's writes to GPU 0000:03:00.0 are lost"),
            prints("^ok +pairs +3 pairs .* 1 of them through shared host memory"),
            prints(r"^WARN +message +gyre: coll_gyre_max_blocks"),
            writes(r"^Rank \d printed:\ngyre: coll_gyre_max_blocks"),
        ],
    ),
    Case(
        "check/without-gyre",
        QUICK,
        ranks=2,
        mca={"coll": "^gyre"},
        fails=True,
        slow=True,
        expect=[prints("^FAIL: 1 in all; the first is component"), prints("^n/a +the rest")],
    ),
    Case(
        "check/no-file",
        "./gyre-check --output {tmp}/missing/check.txt",
        ranks=2,
        fails=True,
        slow=True,
        expect=[prints("cannot be written", times=1), prints("^(?:ok|PASS)", times=0)],
    ),
    Case(
        "check/unknown-name",
        "./gyre-check --output /dev/null --without speed,nvlink",
        ranks=2,
        fails=True,
        expect=[
            prints("^FAIL +--without +'nvlink' is none of: nccl, defaults, .*nvls, .*ll128$", times=1),
            prints("^(?:ok|PASS)|cannot be written", times=0),
        ],
    ),
    Case(
        "check/pipe",
        "./gyre-check --output /dev/stdout",
        ranks=1,
        fails=True,
        slow=True,
        expect=[prints("/dev/stdout cannot be written: it must be a file"), prints("^FAIL", times=0)],
    ),
    Case("check/bad-option", "./gyre-check --timeout soon", ranks=0, fails=True, expect=[prints("whole number")]),
]
