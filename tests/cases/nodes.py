"""Between nodes over Open MPI's own transport: on one node made to use it, and on fake nodes."""

from runner.case import EMULATOR, EVERYWHERE, GPU, Case
from runner.expect import native, never, no_transports, prints_alike, ran, transports
from runner.suite import NATIVE, PROPERTY, REGULAR, SCENARIOS

PLACEMENTS = {
    "even": (1, 1, 2, 2),
    "uneven": (1, 2, 2, 2, 3, 3),
    "interleaved": (1, 2, 3, 1, 2, 3),
    "one-each": (1, 2, 3, 4),
}
PML = {"btl": "pml"}
LARGE = "--native --min-bytes 384K --max-bytes 1M"
REQUESTS = (
    "one_sum beginning_never_waits send_pending_across_a_call opposite_orders many_outstanding freed_while_pending"
)
DIGEST = prints_alike(r"^digest of 6 ranks \w+")

CASES = [
    Case(
        "pml/native",
        f"{PROPERTY} --seed 2 --cases 300 --native",
        ranks=3,
        gyre=PML,
        modes=EVERYWHERE,
        expect=[native(*NATIVE), never(path="staged"), transports("pml"), no_transports("ipc", "verbs")],
    ),
    Case("pml/any", f"{PROPERTY} --seed 21 --cases 150", gyre=PML, expect=[native(*REGULAR), transports("pml")]),
    Case(
        "pml/large",
        f"{PROPERTY} --seed 22 --cases 8 --native --single --min-bytes 2M --max-bytes 12M",
        ranks=2,
        gyre=PML,
        expect=[never(path="staged"), transports("pml")],
        modes=EMULATOR | GPU,
    ),
    Case("pml/requests", f"{SCENARIOS} {REQUESTS} idup_beside_nonblocking_calls", gyre=PML, expect=[transports("pml")]),
    Case(
        "pml/reproducible",
        f"{SCENARIOS} same_bits",
        ranks=6,
        gyre={**PML, "reproducible": 1},
        expect=[DIGEST, transports("pml")],
    ),
    *(
        Case(
            f"nodes/{name}",
            f"{PROPERTY} --seed {30 + seed} --cases 16 {LARGE}",
            nodes=nodes,
            expect=[ran(path="native"), transports("pml", *(["ipc"] if name != "one-each" else []))],
        )
        for seed, (name, nodes) in enumerate(PLACEMENTS.items())
    ),
    Case(
        "nodes/any",
        f"{PROPERTY} --seed 40 --cases 200",
        nodes=(1, 2, 1, 2, 2),
        expect=[ran(path="native"), ran(path="staged"), transports("pml")],
    ),
    Case(
        "nodes/shared-gpus",
        f"{PROPERTY} --seed 41 --cases 12 {LARGE}",
        nodes=PLACEMENTS["uneven"],
        env={"GYRE_TEST_GPUS": "0"},
        expect=[transports("pml", "ipc")],
    ),
    Case(
        "nodes/requests",
        f"{SCENARIOS} {REQUESTS} one_rank_on_the_host",
        nodes=PLACEMENTS["even"],
        paths={"many_outstanding": "native? staged"},  # its calls are below network_threshold
        expect=[native("allreduce"), transports("pml")],
    ),
    Case(
        "nodes/host",
        f"{SCENARIOS} host_only small_broadcast_does_not_synchronise",
        nodes=PLACEMENTS["even"],
        mca={"coll": "^han"},  # in Open MPI 5 its first call synchronises the ranks
        expect=[never(path="native|staged")],
    ),
    *(
        Case(
            f"nodes/{algorithm}",
            f"{PROPERTY} --cases 8 {LARGE} --comm world --collective allreduce",
            nodes=nodes,
            gyre={"algorithm": algorithm},
            expect=[native("allreduce", algorithm=algorithm), transports("pml")],
        )
        for algorithm, nodes in {
            "ring": PLACEMENTS["interleaved"],
            "tree": (1, 2, 3, 4, 4),
            "halving": PLACEMENTS["uneven"],
        }.items()
    ),
    *(
        Case(
            f"nodes/reproducible-{name}",
            f"{SCENARIOS} same_bits",
            nodes=PLACEMENTS[name],
            gyre={"reproducible": 1},
            expect=[DIGEST, transports("pml")],
        )
        for name in ("uneven", "interleaved")
    ),
]
