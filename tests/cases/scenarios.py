"""What real programs do on one node. Starting a job is slow on a real GPU, so each case runs several scenarios."""

from runner.case import ANY_GPU, EMULATOR, EVERYWHERE, GPU, MPS, Case
from runner.expect import drivers, native, never, no_report, no_transports, prints, prints_alike, ran, transports
from runner.suite import OWN_LAUNCH, SCENARIOS, SHARED_GPU

ARGUMENTS = (
    "one_sum reduce_without_receive_buffer other_kinds_of_device_memory vector_at_the_root_only "
    "three_ranks_off_alignment counts_of_zero strided_alltoall rows_and_columns unsigned_long_extremes"
)
MIXED_MEMORY = "one_rank_without_a_gpu nonblocking_reductions one_rank_alone one_rank_on_the_host"
REQUESTS = (
    "input_still_on_its_way send_pending_across_a_call beginning_never_waits idup_beside_nonblocking_calls "
    "opposite_orders many_outstanding freed_while_pending persistent_lifetimes progress_outside_mpi"
)
THREADS = (
    "another_thread_captures a_communicator_per_thread worker_without_a_context another_thread_waits "
    "another_thread_frees_memory"
)
CONTEXTS = "no_context_on_other_gpus second_context reset_between_calls reset_before_finalize"
LEVELS = "bounded_device_memory allocate_broadcast_free new_size_at_the_same_address split_sum_free pieces_of_an_arena"

PATHS = {
    "one_sum": "native",
    "reduce_without_receive_buffer": "native",
    "other_kinds_of_device_memory": "native",
    "vector_at_the_root_only": "native",
    "three_ranks_off_alignment": "native",
    "counts_of_zero": "native",
    "strided_alltoall": "native",
    "rows_and_columns": "native",
    "unsigned_long_extremes": "native",
    "one_rank_alone": "native",
    "one_rank_without_a_gpu": "native staged passed",
    "one_rank_on_the_host": "staged passed",
    "nonblocking_reductions": "native",
    "input_still_on_its_way": "native",
    "send_pending_across_a_call": "native",
    "beginning_never_waits": "native",
    "idup_beside_nonblocking_calls": "native",
    "tiny_sums_beside_duplicates": "native",
    "progress_after_quick_calls": "native",
    "opposite_orders": "native",
    "persistent_lifetimes": "native",
    "progress_outside_mpi": "native",
    "many_outstanding": "native staged?",  # across nodes, only 63 persistent requests are native
    "freed_while_pending": "native staged",  # the program's own operation is staged
    "another_thread_captures": "native staged",
    "a_communicator_per_thread": "native",
    "worker_without_a_context": "native",
    "another_thread_waits": "native",
    "another_thread_frees_memory": "native",
    "no_context_on_other_gpus": "native",
    "second_context": "native staged?",  # a call may have buffers in two contexts
    "reset_between_calls": "native staged",
    "reset_before_finalize": "native staged",
    "bounded_device_memory": "native",
    "allocate_broadcast_free": "native",
    "new_size_at_the_same_address": "native",
    "split_sum_free": "native",
    "pieces_of_an_arena": "native",
    "host_only": "passed",
    "small_broadcast_does_not_synchronise": "passed",
}

SUMS = [native("allreduce")]
FUSED = {"algorithm": "ring", "driver": "fused", **OWN_LAUNCH}
FULL = {"GYRE_TEST_FULL": 1}
SAME_THREADS = prints_alike(r"^rank \d has \d+ threads")
PYTHON = "python3 {source}/tests/mpi/from_python.py"

CASES = [
    Case("kernels/moves", "tests/mpi/moves", ranks=1, modes=EVERYWHERE),
    Case("kernels/many-moves", "tests/mpi/moves", ranks=1, env=FULL, modes=EVERYWHERE, slow=True, timeout=1800),
    Case(
        "scenario/arguments",
        f"{SCENARIOS} {ARGUMENTS}",
        modes=EVERYWHERE,
        expect=[
            native("allreduce", "reduce", "gatherv", "alltoall"),
            never(path="staged", collective="reduce|gatherv|alltoall"),
        ],
    ),
    Case("scenario/mixed-memory", f"{SCENARIOS} {MIXED_MEMORY}", expect=[*SUMS, ran(path="staged")], modes=EVERYWHERE),
    Case("scenario/requests", f"{SCENARIOS} {REQUESTS}", expect=SUMS, modes=EVERYWHERE),
    Case(
        "scenario/tiny-requests",
        f"{SCENARIOS} tiny_sums_beside_duplicates progress_after_quick_calls",
        ranks=3,
        env=SHARED_GPU,
        expect=SUMS,
        modes=EVERYWHERE,
    ),
    Case(
        "scenario/requests-small-scratch",
        f"{SCENARIOS} opposite_orders many_outstanding persistent_lifetimes",
        gyre={"scratch_size": "1M", "mapping_budget": "4M"},
        paths={"opposite_orders": "native staged?"},  # calls that contend for scratch may end up staged
        expect=SUMS,
    ),
    Case(
        "scenario/waiting-kernel",
        f"{SCENARIOS} beside_a_kernel_that_waits_for_the_call",
        ranks=2,
        expect=SUMS,
        modes=EVERYWHERE,
    ),
    Case("scenario/contexts", f"{SCENARIOS} {CONTEXTS}", expect=SUMS, modes=EVERYWHERE),
    Case(
        "scenario/resets",
        f"{SCENARIOS} reset_while_mappings_close",
        ranks=2,
        env={**SHARED_GPU, **FULL},
        expect=SUMS,
        modes=EVERYWHERE,
        slow=True,
    ),
    Case("scenario/second-gpu", f"{SCENARIOS} second_gpu", expect=SUMS),
    Case(
        "scenario/shared-gpu",
        f"{SCENARIOS} {ARGUMENTS} {REQUESTS} {CONTEXTS}",
        env=SHARED_GPU,
        expect=SUMS,
        quick_twin=False,
    ),
    Case("scenario/own-launch", f"{SCENARIOS} {ARGUMENTS} {REQUESTS}", gyre=OWN_LAUNCH, expect=SUMS, modes=MPS),
    Case(
        "scenario/levels",
        f"{SCENARIOS} {LEVELS}",
        env=SHARED_GPU,
        expect=[native("allreduce", "bcast"), never(path="staged")],
        modes=EVERYWHERE,
        alone=True,
    ),
    Case("scenario/levels-own-gpus", f"{SCENARIOS} {LEVELS}", expect=[native("allreduce", "bcast")], quick_twin=False),
    Case(
        "scenario/mapping-budget",
        f"{SCENARIOS} mapping_budget",
        ranks=2,
        gyre={"mapping_budget": "8M"},
        expect=[native("bcast")],
        modes=EMULATOR | GPU,
        alone=True,
    ),
    Case(
        "scenario/full-sizes",
        f"{SCENARIOS} {LEVELS} other_kinds_of_device_memory another_thread_frees_memory",
        env={**FULL, "GYRE_TEST_PATIENCE": 1500},  # the emulator takes minutes for some
        expect=[native("allreduce", "bcast")],
        modes=EVERYWHERE,
        alone=True,
        slow=True,
        timeout=1800,
    ),
    Case(
        "scenario/above-4-gib",
        f"{SCENARIOS} above_four_gibibytes",
        ranks=2,
        expect=[native("allreduce", "bcast", "allgather")],
        modes=ANY_GPU,
    ),
    Case(
        "scenario/above-4-gib-emulated",
        f"{SCENARIOS} above_four_gibibytes",
        ranks=2,
        env={"GYRE_EMULATOR_MEMORY": "8G", "GYRE_TEST_PATIENCE": 900},
        expect=[native("allreduce", "bcast", "allgather")],
        slow=True,
        timeout=900,
    ),
    Case(
        "scenario/above-4-gib-staged",
        f"{SCENARIOS} above_four_gibibytes",
        ranks=2,
        gyre={"native": 0},
        expect=[ran(path="staged")],
        modes=ANY_GPU,
        slow=True,
    ),
    Case(
        "scenario/mapping-refused",
        f"{SCENARIOS} sums_of_all_sizes",
        gyre={"verbose": 1},
        talks=True,
        env={"GYRE_EMULATOR_FAIL": "gyre.cuIpcOpenMemHandle:1+@1"},
        expect=[prints(r"(?i)^gyre \[rank 1 .*map"), *SUMS],
    ),
    Case(
        "scenario/isolated-gpus",
        f"{SCENARIOS} sums_of_all_sizes",
        talks=True,
        rank_env={rank: {"CUDA_VISIBLE_DEVICES": rank} for rank in range(4)},
        expect=SUMS,
    ),
    Case(
        "scenario/reproducible",
        f"{SCENARIOS} same_bits",
        ranks=6,
        gyre={"reproducible": 1},
        expect=[*SUMS, prints_alike(r"^digest of 6 ranks \w+")],
        modes=EVERYWHERE,
    ),
    Case("threads/default", f"{SCENARIOS} {THREADS}", ranks=3, expect=[*SUMS, transports("ipc")], modes=EVERYWHERE),
    Case("threads/shared-gpu", f"{SCENARIOS} {THREADS} progress_outside_mpi", ranks=2, env=SHARED_GPU, expect=SUMS),
    Case(
        "threads/fused", f"{SCENARIOS} {THREADS}", ranks=3, gyre=FUSED, expect=[drivers("fused")], modes=EMULATOR | MPS
    ),
    Case(
        "threads/pml",
        f"{SCENARIOS} {THREADS}",
        ranks=2,
        gyre={"btl": "pml"},
        expect=[transports("pml"), no_transports("ipc")],
    ),
    Case(
        "host/with-gyre",
        f"{SCENARIOS} host_only small_broadcast_does_not_synchronise",
        expect=[SAME_THREADS, ran(path="passed"), never(path="native|staged")],
        modes=EMULATOR | GPU,
    ),
    Case(
        "host/without-gyre",
        f"{SCENARIOS} host_only",
        mca={"coll": "^gyre"},
        expect=[SAME_THREADS, no_report],
        modes=EMULATOR | GPU,
    ),
    Case(
        "host/no-driver",
        f"{SCENARIOS} host_only small_broadcast_does_not_synchronise",
        driver=False,
        expect=[prints(r"^(?!ok |rank \d has).+", times=0)],
    ),
    Case(
        "language/fortran",
        "tests/mpi/from_fortran",
        ranks=3,
        modes=EMULATOR | GPU,
        expect=[
            prints("ok fortran", times=3),
            native("allreduce", "reduce", "bcast", "alltoallw"),
            ran(collective="unpack", path="native"),
            never(collective="all.*|reduce|bcast", path="staged"),
        ],
    ),
    Case("language/fortran-staged", "tests/mpi/from_fortran", ranks=2, gyre={"native": 0}, expect=[ran(path="staged")]),
    Case(
        "language/python",
        PYTHON,
        ranks=3,
        needs="python3 -c 'import mpi4py'",
        modes=EMULATOR | GPU,
        expect=[prints("ok python", times=3), native("allgather", "allreduce", "scatterv")],
    ),
]
