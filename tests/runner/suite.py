"""Names that several files of cases share."""

from dataclasses import replace

from runner.case import EMULATOR, Case
from runner.expect import prints

REGULAR = ("allgather", "allreduce", "alltoall", "bcast", "reduce", "reduce_scatter_block")
REDUCTIONS = ("allreduce", "exscan", "reduce", "reduce_local", "reduce_scatter", "reduce_scatter_block", "scan")
MOVEMENTS = (
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "bcast",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
)
NATIVE = REDUCTIONS + MOVEMENTS

PROPERTY = "tests/mpi/property"
SCENARIOS = "tests/mpi/scenarios"

OPEN_MPI_5 = "ompi_info --version | grep -q ' v5' || ! echo this needs Open MPI 5"
SHARED_GPU = {"GYRE_TEST_GPUS": "0"}
OWN_LAUNCH = {"share_launch": 0}  # ranks that share a GPU run the code of ranks that each have one


def sweep(tour: Case, name: str, options: str = "", slow: bool = True) -> Case:
    """The tour, run by tests/faults/sweep once for each CUDA call that is made to fail."""
    return replace(
        tour,
        name=f"sweep/{name}",
        wrapper=f"{{source}}/tests/faults/sweep {options}",
        expect=[prints(r"^swept \d+ of")],
        talks=True,
        modes=EMULATOR,
        slow=slow,
        timeout=3600,
    )
