"""Enqueued calls, and graphs of them."""

from dataclasses import replace

from runner.case import ANY_GPU, EMULATOR, EVERYWHERE, GPU, MPS, Case, Expectation, Settings
from runner.expect import drivers, native, never, no_transports, prints, ran, transports
from runner.suite import OPEN_MPI_5, REGULAR, SHARED_GPU, sweep

STREAMS = "tests/mpi/streams"
RANDOM = f"{STREAMS} random_calls"
FREE = f"{STREAMS} free_while_pending free_beside_a_kernel freed_sends"
LIFE = f"{FREE} replay_after_idleness with_plain_messages acknowledgement_held_back many_graphs reset_at_the_end"
ORDER = f"{STREAMS} sums_in_rank_order"
COLLECTIVES = (*REGULAR, "alltoallv")
FUSED = [native(*COLLECTIVES), ran(collective="recv", path="staged"), drivers("enqueued")]
PROXIED = [
    never(collective="|".join(COLLECTIVES), path="native"),
    *(ran(collective=name, path="staged") for name in COLLECTIVES),
]
EAGER = (
    f"{STREAMS} slots_run_out slots_come_back eager_truncated free_before_the_end free_beside_a_plain_receive "
    "reset_under_messages"
)
FLOOD = f"{STREAMS} slots_run_out"
BETWEEN_GPUS = [native("send", "recv"), transports("ipc")]
THROUGH_HOSTS = [never(path="native"), no_transports("ipc")]
LOST = prints("has gone to this rank's GPU, which has been reset", times=1)
ROOM_FOR_FIVE = {"GYRE_EMULATOR_SMS": 6}  # waiting blocks
SMALL_MPS = {"GYRE_EMULATOR_MPS": 1, "GYRE_EMULATOR_SMS": 16}
BOTH_WAYS = [ran(collective="allreduce", path=path) for path in ("native", "staged")]
IN_TURN = f"{STREAMS} one_communicator_after_another"
CROWD = f"{STREAMS} late_rank_needs_an_sm"
FEW = {"GYRE_TEST_TRIALS": 20}
MANY = {"GYRE_TEST_TRIALS": 150, "GYRE_TEST_SEED": 2}
LARGE = {"GYRE_TEST_TRIALS": 40, "GYRE_TEST_SEED": 3, "GYRE_TEST_FULL": 1}
FILES = {"GYRE_TEST_FILES": "{tmp}"}
IDLE = {"idle_release": 0.1}
FEW_BYTES = {"stream_eager_size": "2M"}
ONE_WAY = {"GYRE_EMULATOR_BROKEN_PEERS": "0>1"}
RESTLESS_HEAP = {"MALLOC_TOP_PAD_": 0, "MALLOC_TRIM_THRESHOLD_": 4096}  # its end moves while the proxy is at work
PROXY = {"driver": "stepped"}
IN_ORDER = {"reproducible": 1}
RIGHT = prints("the answer is right", times=1)
SOLVER = "contrib/examples/conjugate_gradient"
STENCIL = "contrib/examples/stencil"


def case(name: str, command: str, **fields: object) -> Case:
    if command == RANDOM:  # its three communicators need much of the GPU's room for waiting blocks
        fields["alone"] = True
    made = Case(f"streams/{name}", command, quick_twin=False, **fields)  # type: ignore[arg-type]
    return replace(made, env={**ROOM_FOR_FIVE, **made.env})


def fault(name: str, says: str, gyre: Settings, quick: bool = False) -> Case:
    expect: list[Expectation] = [prints(says)]
    return case(
        f"{name}-{'proxied' if 'driver' in gyre else 'fused'}",
        f"{STREAMS} one_rank_differs",
        ranks=2 if quick else 3,
        env={"GYRE_TEST_FAULT": name},
        gyre=gyre,
        mca={"odls_base_sigkill_timeout": 0},
        expect=expect,
        fails=name != "late",
        talks=True,
        modes=EVERYWHERE,
        alone=True,
        slow=not quick,
    )


CAUSES = '''--cause "CUDA (call )?failed|out of memory|cannot find the stream's context"'''
TOUR = case("tour", f"{STREAMS} enqueued_tour", ranks=2, expect=[*BOTH_WAYS, transports("ipc")], modes=EMULATOR | MPS)


DIFFERENT = (
    r"ranks of lane have enqueued different calls.*MPIX_Allreduce_enqueue of .* here, and MPIX_Allreduce_enqueue"
)
ABSENT = r"MPIX_Allreduce_enqueue on lane has waited \d+ s: rank [12] on \S+ has not entered"

CASES = [
    case("random", RANDOM, ranks=3, env=FEW, expect=FUSED, modes=EMULATOR | MPS),
    case(
        "random-shared-gpu",
        f"{RANDOM} enqueued_short_floats",
        ranks=4,
        env={**FEW, **SHARED_GPU},
        expect=PROXIED,
        modes=EMULATOR | GPU,
    ),
    case(
        "random-two-nodes",
        RANDOM,
        nodes=(1, 1, 2),
        env=FEW,
        expect=[ran(path="staged"), native("allreduce")],
        slow=True,
    ),
    case(
        "random-many",
        RANDOM,
        ranks=5,
        env={**MANY, "GYRE_EMULATOR_DELAY": 100},
        expect=FUSED,
        modes=EMULATOR | MPS,
        slow=True,
    ),
    case("random-large", RANDOM, ranks=4, env=LARGE, expect=FUSED, modes=MPS, slow=True),
    case(
        "random-ll", RANDOM, ranks=3, env=MANY, gyre={"protocol": "ll"}, expect=FUSED, modes=EMULATOR | MPS, slow=True
    ),
    case(
        "random-simple",
        RANDOM,
        ranks=2,
        env=MANY,
        gyre={"protocol": "simple"},
        expect=FUSED,
        modes=EMULATOR | MPS,
        slow=True,
    ),
    case(
        "random-no-kernels", RANDOM, ranks=3, env=MANY, gyre={"native": 0}, expect=PROXIED, modes=EVERYWHERE, slow=True
    ),
    case(
        "random-broken-peers",
        RANDOM,
        ranks=4,
        env={**FEW, "GYRE_EMULATOR_BROKEN_PEERS": "all"},
        expect=PROXIED,
        slow=True,
    ),
    case("life", LIFE, ranks=2, env=FILES, gyre=IDLE, expect=[native("allreduce")], modes=EMULATOR | MPS),
    case(
        "life-proxied",
        LIFE,
        ranks=3,
        env=FILES,
        gyre={**IDLE, **PROXY},
        expect=[ran(path="staged")],
        modes=EVERYWHERE,
        slow=True,
    ),
    case("life-two-nodes", LIFE, nodes=(1, 2), env=FILES, gyre=IDLE, expect=[ran(path="staged")], slow=True),
    case("eager", EAGER, ranks=3, env=RESTLESS_HEAP, talks=True, expect=[*BETWEEN_GPUS, LOST], modes=EVERYWHERE),
    case("eager-shared-gpu", EAGER, ranks=2, env=SHARED_GPU, talks=True, expect=[*BETWEEN_GPUS, LOST], slow=True),
    case("eager-two-nodes", FLOOD, nodes=(2, 2), expect=[*BETWEEN_GPUS, ran(collective="send", path="staged")]),
    case("eager-few-blocks", FLOOD, ranks=1, gyre={"max_blocks": 3}, expect=BETWEEN_GPUS, modes=EVERYWHERE, slow=True),
    case("eager-off", FLOOD, ranks=2, gyre={"stream_eager_size": 0}, expect=THROUGH_HOSTS, modes=EVERYWHERE, slow=True),
    case("eager-no-layer", FLOOD, ranks=2, gyre={"messages": 0}, expect=THROUGH_HOSTS, slow=True),
    case("eager-broken-peers", FLOOD, ranks=2, env=ONE_WAY, expect=[no_transports("ipc")]),
    *(
        case(f"eager-{name}", FLOOD, ranks=2, env={"GYRE_EMULATOR_FAIL": rule}, gyre=FEW_BYTES, expect=[way], slow=slow)
        for name, rule, way, slow in [
            ("unjoined", "cuGraphKernelNodeSetParams:2+", transports("ipc"), False),
            ("unmapped", "gyre.cuIpcOpenMemHandle@1", no_transports("ipc"), True),
            ("no-memory", "gyre.cuMemAlloc:2+@0", no_transports("ipc"), True),
        ]
    ),
    # Under MPS a node's jobs share a GPU's room, so each of these has a node of its own.
    *(
        case(
            f"room-{name}",
            IN_TURN,
            nodes=(1,) * len(gpus.split(",")),
            env={**SMALL_MPS, "GYRE_TEST_GPUS": gpus},
            gyre={"verbose": 2},
            talks=True,
            expect=[prints(f"rank 0 .* collectives are kernels of up to {blocks} blocks", times=9)],
        )
        for name, gpus, blocks in [("own-gpus", "0,1", 9), ("one-gpu", "0,0,0", 7), ("mixed", "0,1,1,1", 5)]
    ),
    case("room-comes-back", IN_TURN, expect=[native("allreduce")], modes=MPS, alone=True),
    case("room-runs-out-emulated", CROWD, nodes=(1, 1, 1, 1), env={**SMALL_MPS, **SHARED_GPU}, expect=BOTH_WAYS),
    case("room-runs-out", CROWD, expect=BOTH_WAYS, modes=MPS, alone=True),
    case("free-without-hooks", FREE, ranks=2, gyre={"hooks": 0}, expect=[native("allreduce")], modes=EMULATOR | MPS),
    case(
        "sessions",
        "tests/mpi/stream_sessions",
        ranks=2,
        env=FILES,
        needs=OPEN_MPI_5,
        expect=[prints("^ok session", times=2), drivers("enqueued")],
        modes=EVERYWHERE,
    ),
    case("rank-order", ORDER, ranks=4, gyre=IN_ORDER, expect=[drivers("enqueued")], modes=EMULATOR | MPS),
    case("rank-order-proxied", ORDER, ranks=4, gyre={**IN_ORDER, **PROXY}, expect=[ran(path="staged")]),
    case("only-types", "tests/mpi/only_types", ranks=1, expect=[prints("has 2 bytes, and thread support is off")]),
    case("many-steps", f"{STREAMS} many_steps", ranks=3, expect=[native("allreduce")], modes=EMULATOR | MPS, slow=True),
    case(
        "bad-arguments",
        f"{STREAMS} bad_arguments",
        ranks=2,
        gyre={"summary": 1},
        talks=True,
        expect=[
            prints("need a communicator that MPIX_Stream_comm_create has made"),
            prints("can only be given to MPIX_Wait_enqueue"),
            prints("MPIX_Bcast_enqueue on lane failed: the stream's device has been reset"),
            prints(r"allreduce +1K-4K +(native|staged)"),
        ],
        modes=EVERYWHERE,
    ),
    case(
        "without-gyre",
        f"{STREAMS} without_gyre",
        ranks=1,
        mca={"coll": "^gyre"},
        talks=True,
        expect=[prints("gyre is not loaded, and MPIX_Stream_create needs it")],
    ),
    TOUR,
    sweep(TOUR, "enqueued-slice", f"{CAUSES} --every 89", slow=False),
    sweep(TOUR, "all-enqueued", CAUSES),
    sweep(TOUR, "all-enqueued-lasting", f"{CAUSES} --lasting"),
    sweep(replace(TOUR, gyre=PROXY), "all-enqueued-proxied", CAUSES),
    fault("size", DIFFERENT, {}, quick=True),
    fault("size", DIFFERENT, PROXY),
    fault("operation", DIFFERENT, {}),
    fault("counts", "MPIX_Alltoallv_enqueue on lane failed: send and receive counts do not match", {}),
    fault("counts", "MPIX_Alltoallv_enqueue on lane failed: send and receive counts do not match", PROXY),
    fault("late", ABSENT, {"warn_after": 0.2}),
    fault("missing", ABSENT + r"[\s\S]*timed out", {"timeout": 0.5}),
    fault("missing", ABSENT + r"[\s\S]*timed out", {"timeout": 0.5, **PROXY}),
    fault("long", "MPIX_Recv_enqueue on lane failed: MPI_ERR_TRUNCATE", PROXY),
    fault(
        "unsent",
        r"MPIX_Recv_enqueue on lane has waited \d+ s for rank 2, with tag 7, so the job",
        {"timeout": 0.5, **PROXY},
    ),
    case("solver", f"{SOLVER} 131072 graph", expect=[RIGHT, drivers("enqueued")], modes=ANY_GPU),
    case("solver-emulated", f"{SOLVER}-emulated 3000 graph", ranks=2, expect=[RIGHT, drivers("enqueued")]),
    case("stencil", f"{STENCIL} 32 21 graph", expect=[RIGHT, drivers("enqueued")], modes=ANY_GPU),
    case("stencil-emulated", f"{STENCIL}-emulated 12 5 graph", ranks=2, expect=[RIGHT, drivers("enqueued")]),
    case(
        "bench",
        "{build}/gyre-bench -s 64,64K -n 1 -w 1 -C allreduce,alltoall,halo,pingpong -x mpi:enqueued,mpi:graph",
        ranks=2,
        expect=[native("allreduce", "alltoall", "send"), drivers("enqueued")],
        slow=True,
    ),
    case(
        "pkg-config",
        "{source}/tests/site/pkg-config {tmp}",
        ranks=0,
        needs="test -f {build}/Makefile",
        expect=[RIGHT],
        report=False,
        slow=True,
    ),
    case("fortran", "contrib/examples/enqueue", ranks=2, expect=[RIGHT, drivers("enqueued")], modes=EVERYWHERE),
    case(
        "python",
        "python3 {source}/contrib/examples/enqueue.py {core}",
        ranks=2,
        needs="ls {source}/contrib/examples/enqueue.py && python3 -c 'import mpi4py'",
        expect=[RIGHT, drivers("enqueued")],
        modes=EVERYWHERE,
    ),
]
