"""The examples, and those parts of the emulator that only an MPI job can show."""

from runner.case import ANY_GPU, EMULATOR, GPU, Case
from runner.expect import native, never, prints

SOLVER = "contrib/examples/conjugate_gradient"
SMALL_SOLVER = f"{SOLVER}-emulated 10000"
RIGHT = prints("the answer is right", times=1)
SUMMED = [RIGHT, native("allreduce")]
SOLVED = [RIGHT, native("allgather", "allreduce"), never(path="staged")]
STENCIL = "contrib/examples/stencil"
RELAXED = [RIGHT, native("send", "recv")]
TRANSPOSED = [RIGHT, native("alltoallw")]

CASES = [
    Case("example/solver", SOLVER, expect=SOLVED, modes=ANY_GPU),
    Case("example/solver-emulated", SMALL_SOLVER, ranks=3, env={"GYRE_EMULATOR_DELAY": 200}, expect=SOLVED),
    Case("example/solver-usage", f"{SOLVER}-emulated many", ranks=1, fails=True, expect=[prints("^usage: ")]),
    Case("example/stencil", f"{STENCIL} 32 20", expect=RELAXED, modes=ANY_GPU),
    Case("example/stencil-emulated", f"{STENCIL}-emulated 12 4", expect=RELAXED),
    Case("example/stencil-packed-emulated", f"{STENCIL}-emulated 12 4 packed", ranks=3, expect=RELAXED),
    Case("example/transpose", "contrib/examples/transpose", expect=TRANSPOSED, modes=ANY_GPU),
    Case("example/transpose-emulated", "contrib/examples/transpose-emulated", ranks=3, expect=TRANSPOSED),
    Case("example/c", "contrib/examples/allreduce_c", expect=SUMMED, modes=GPU),
    Case("example/c-emulated", "contrib/examples/allreduce_c-emulated", ranks=3, expect=SUMMED),
    Case("example/fortran", "contrib/examples/allreduce", expect=SUMMED, modes=EMULATOR | GPU),
    Case(
        "example/python",
        "python3 {source}/contrib/examples/allreduce.py",
        needs="ls {source}/contrib/examples/allreduce.py && python3 -c 'import mpi4py'",
        expect=SUMMED,
        modes=EMULATOR | GPU,
    ),
    Case(
        "emulator/runtime",
        "tests/unit/emulator/runtime",
        ranks=3,
        mca={"coll": "^gyre"},
        expect=[prints("ok runtime", times=3)],
    ),
    Case(
        "emulator/count-and-fail",
        SMALL_SOLVER,
        ranks=2,
        env={"GYRE_EMULATOR_COUNT": 1, "GYRE_EMULATOR_FAIL": "gyre.cuMemAlloc:1@1"},
        talks=True,
        expect=[
            RIGHT,
            prints(r"failing cuMemAlloc", times=1),
            prints(r"\[rank 1\]: failing"),
            prints(r"count gyre [1-9]", times=2),
        ],
    ),
]
