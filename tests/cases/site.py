"""What a site meets: both series of Open MPI, modulefiles, gyre-info and the reference of the parameters."""

from dataclasses import replace

from runner.case import ANY_GPU, EVERYWHERE, Case
from runner.expect import native, never, prints, ran
from runner.suite import PROPERTY, REGULAR, SCENARIOS

OPEN_MPI_5 = "ompi_info --version | grep -q ' v5' || ! echo this needs Open MPI 5"
BUILT_WITH_CUDA = "ompi_info --parsable --all | grep -q built_with_cuda_support:value:true || ! echo not CUDA-aware"
ORDINARY_MEMORY = "--memory host,pinned,plain,managed"  # Open MPI cannot place the other kinds on the emulator


def beside_cuda_aware_mpi(name, command, *expect):
    case = Case(name, command, ranks=3, mca={"opal_cuda_support": 1}, needs=BUILT_WITH_CUDA, expect=expect)
    extras = {"LD_PRELOAD": "{build}/tests/site/.libs/libcuda_extras.so"}
    return [
        replace(case, name=f"site/cuda-aware-{name}", env=extras),
        replace(case, name=f"site/cuda-aware-{name}-on-gpu", modes=ANY_GPU),
    ]


CASES = [
    Case(
        "site/sessions",
        "tests/mpi/sessions 2",
        ranks=3,
        needs=OPEN_MPI_5,
        modes=EVERYWHERE,
        expect=[prints("^ok session", times=2), native("allreduce", "bcast"), never(path="staged")],
    ),
    *beside_cuda_aware_mpi(
        "sends", f"{SCENARIOS} sends_between_collectives", native("allreduce"), never(path="staged")
    ),
    *beside_cuda_aware_mpi(
        "property", f"{PROPERTY} --seed 20 --cases 200 {ORDINARY_MEMORY}", native(*REGULAR), ran(path="passed")
    ),
]
