"""Names that several files of cases share."""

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
