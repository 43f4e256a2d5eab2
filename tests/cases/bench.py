"""gyre-bench and the performance script. No case judges a time."""

import json
import re

from runner.case import ANY_GPU, EVERYWHERE, Case, Expectation, Outcome
from runner.expect import native, never, prints, require
from runner.suite import NATIVE, REGULAR

BENCH = "./gyre-bench"
ALL = ",".join(name for name in NATIVE if name != "reduce_local")
NO_GYRE = {"coll": "^gyre"}
MPIRUN = "mpirun --oversubscribe --bind-to none -n 3"
THREE_CALLS = f"{BENCH} -C allreduce,bcast,reduce -s 64K -n 1"
FORMS = ["blocking", "nonblocking", "persistent:rotate=2", "in-place", "int8:skewed", "complex:misaligned"]
HABITS = ["pool", "vmm", "managed", "fresh", "first", "compute", "overlap", "held"]
BAD_INPUT = {
    "-x mpi:pol": "no variant 'pol'",
    "-s 12X": "a size must be a whole number",
    "-b 1M -e 1K": "is above -e",
    "-x nccl:persistent": "only mpi can be",
    "--ranks 2": "the job has only 1",
    "--fast": "no option '--fast'",
}


def contenders(method: str, variants: list[str]) -> str:
    return ",".join(f"{method}:{variant}" for variant in variants)


def all_right(count: int) -> Expectation:
    """The output is JSON with so many results, each timed, checked and right."""

    def check(outcome: Outcome) -> None:
        results = json.loads(outcome.output)["results"]
        right = [row for row in results if row["status"] == "ok" and row["wrong"] == 0 and row["calls"] > 0]
        require(len(results) == len(right) == count, f"{len(right)} of {len(results)} results are right, not {count}")

    return check


def follows_printed_rules(outcome: Outcome) -> None:
    rules = re.findall(r"(\w+):0-:(\w+)", outcome.output)
    require(len(rules) == 3, f"the rules are {rules}")
    for collective, algorithm in rules:
        native(collective, algorithm=algorithm)(outcome)
        never(collective=collective, path="native", algorithm=f"(?!{algorithm}).*")(outcome)


CASES = [
    Case(
        "bench/host",
        f"{BENCH} --json -C {ALL} -r 1 -s 4100 -n 2 --with host -x {contenders('mpi', FORMS)}",
        ranks=3,
        mca=NO_GYRE,
        driver=False,
        expect=[all_right(16 * len(FORMS))],
    ),
    Case(
        "bench/exchanges",
        f"{BENCH} --json -C halo,pingpong,neighbor_alltoall -s 4100 -n 2 -x mpi,mpi:strided,mpi:host,copies"
        " + -C put -s 4100 -n 2 -x mpi,mpi:strided",
        ranks=3,
        expect=[all_right(14), native("send", "recv", "put")],
        modes=EVERYWHERE,
    ),
    Case(
        "bench/copies",
        f"{BENCH} --json -C {ALL} -s 4100 -n 1 -x copies + -s 3M -n 1 -w 1 -x {contenders('copies', HABITS[:4])}",
        ranks=3,
        mca=NO_GYRE,
        expect=[all_right(16 + 4)],
    ),
    Case(
        "bench/gyre",
        f"{BENCH} --json -C {ALL} -s 100K -n 2 -x {contenders('mpi', FORMS)}"
        f" + --ranks 2,3 -s 100K -t 1 -x {contenders('mpi', HABITS)} + -C alltoall -s 100K -n 2 -x mpi:strided",
        ranks=3,
        expect=[all_right(16 * len(FORMS) + 2 * len(HABITS) + 1), native(*REGULAR), never(path="staged")],
        modes=EVERYWHERE,
    ),
    Case(
        "bench/bare",
        f"{BENCH} --json --ranks 2,3 -s 4,28,70004,16M -n 2 -x bare-one,bare-one:rotate=3,bare-each,bare-each:in-place",
        ranks=3,
        mca=NO_GYRE,
        expect=[all_right(32)],
        modes=ANY_GPU,
    ),
    Case(
        "bench/unavailable",
        f"{BENCH} -b 8 -e 32 -f 4 --beside -n 1 -x copies,bare-one,floor,nccl",
        ranks=2,
        mca=NO_GYRE,
        expect=[prints(r"^ +(4|8|12|28|32|36)  copies .* 0 +1\.00$", times=6), prints(" unavailable: ", times=18)],
    ),
    Case(
        "bench/wrong-results",
        "tests/mpi/spoilt-bench -C scan,reduce,exscan,allreduce -s 400 -n 2 -x mpi:host",
        ranks=2,
        mca=NO_GYRE,
        fails=True,
        expect=[
            *(prints(rf"mpi:host .* {wrong} +1\.00$", times=1) for wrong in (2, 100, 0)),
            prints("failed: exscan: MPI_ERR_TRUNCATE"),
            prints("wrong results: 3"),
        ],
    ),
    Case(
        "bench/no-memory",
        f"{BENCH} -s 1K -n 1 -x copies:managed,copies",
        ranks=2,
        mca=NO_GYRE,
        env={"GYRE_EMULATOR_FAIL": "cuMemAllocManaged@1"},
        fails=True,
        expect=[prints("failed: cuMemAllocManaged: CUDA_ERROR"), prints(r"copies  .* 0$")],
    ),
    *(
        Case(f"bench/bad-input-{i}", f"{BENCH} {words}", ranks=0, mca=NO_GYRE, fails=True, expect=[prints(message)])
        for i, (words, message) in enumerate(BAD_INPUT.items())
    ),
    Case(
        "bench/tune",
        f"{BENCH} -C allreduce,bcast -s 4K,64KiB -n 2 --tune",
        gyre={"share_launch": 0},
        expect=[
            prints(r"^\[4/4\] bcast, 65536 B: +direct .* ring .* tree "),
            prints(r"^coll_gyre_rules = allreduce:0-(64K:\w+,allreduce:64K-)?:\w+,bcast:0-(64K:\w+,bcast:64K-)?:\w+$"),
            *(native("allreduce", "bcast", algorithm=name) for name in ("direct", "ring", "tree")),
        ],
        modes=EVERYWHERE,
    ),
    Case(
        "bench/tune-and-use",
        f"sh -c '{MPIRUN} {THREE_CALLS} --tune | tee {{tmp}}/tuned && "
        f"{MPIRUN} --mca mca_base_param_files {{tmp}}/tuned {THREE_CALLS}'",
        ranks=0,
        expect=[follows_printed_rules],
    ),
    Case(
        "bench/tune-nodes",
        f"{BENCH} -C allreduce,bcast,alltoall -s 1K,128K -n 1 -w 1 --tune",
        nodes=(1, 1, 2),
        expect=[
            prints(r"\] \w+, 1024 B:  not native$", times=3),
            prints(r"allreduce, 131072 B:  ring \S+ us  tree \S+ us  halving \S+ us$"),
            prints(r"bcast, 131072 B:  ring \S+ us  tree \S+ us$"),
            prints(r"= allreduce:0-:(ring|tree|halving),bcast:0-:(ring|tree),alltoall:0-:direct$"),
        ],
    ),
    Case(
        "bench/tune-staged",
        f"{BENCH} -s 64K -n 1 --tune",
        ranks=2,
        gyre={"native": 0},
        fails=True,
        expect=[prints("no call was native"), prints("coll_gyre_rules", times=0)],
    ),
    Case("bench/tune-without-gyre", f"{BENCH} --tune", ranks=2, mca=NO_GYRE, fails=True, expect=[prints("needs gyre")]),
    Case(
        "bench/performance",
        "python3 {source}/tests/unit/performance.py",
        ranks=0,
        mca=NO_GYRE,
        env={
            "PYTHONPATH": "{source}/contrib/bench",
            "CUDA_VISIBLE_DEVICES": "",
            "PMIX_MCA_mca_base_component_path": "{tmp}/report",  # as the modulefile does, for Open MPI 5's mpirun
        },
        needs="ls {source}/contrib/bench/performance",
        driver=False,
    ),
]
