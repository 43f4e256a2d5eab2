"""Point-to-point calls on device memory: random traffic, scenarios, diagnoses and failing CUDA calls."""

import json
import re
from dataclasses import replace

from runner.case import EMULATOR, EVERYWHERE, GPU, Case, Expectation, Outcome, Settings
from runner.expect import count_calls, native, never, prints, ran, require
from runner.suite import OPEN_MPI_5, SCENARIOS, SHARED_GPU, sweep

HAS_UCX = "ompi_info | grep -q 'MCA pml: ucx ' || ! echo this Open MPI lacks pml/ucx"
HAS_OFI = "ompi_info | grep -q 'MCA mtl: ofi ' || ! echo this Open MPI lacks mtl/ofi"
QUICK_END = "env OMPI_MCA_odls_base_sigkill_timeout=0"

UCX = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
UCX_ENV = {"UCX_TLS": "self,posix"}
CM = {"pml": "cm", "mtl": "ofi", "mtl_ofi_provider_include": "tcp;ofi_rxm"}
CM_ENV = {"FI_PROVIDER": "tcp;ofi_rxm", "FI_TCP_IFACE": "lo"}
# With it, pml/ob1 writes all of a message that it should truncate.
NO_SINGLE_COPY = {"smsc": "^cma,knem,xpmem", "btl_vader_single_copy_mechanism": "none"}
IMPATIENT = {"eager_wait": 0}

NATIVE = [native("send", "recv"), never(collective="send|recv", path="staged")]
STAGED = [ran(collective="send", path="staged"), ran(collective="recv", path="staged")]
BOTH = [native("send", "recv"), *STAGED]
NOT_NATIVE = [*STAGED, never(collective="send|recv", path="native")]


def traffic(name: str, seed: int, rounds: int, options: str = "", expect: list[Expectation] = BOTH) -> Case:
    command = f"tests/mpi/messages --seed {seed} --rounds {rounds} {options}"
    return Case(f"messages/{name}", command, ranks=3, mca=NO_SINGLE_COPY, expect=expect, modes=EVERYWHERE)


def emulated(case: Case, env: Settings) -> Case:
    return replace(case, env=env, modes=EMULATOR)


def unreported(case: Case) -> Case:
    return replace(case, name=f"default/{case.name}", report=False)


ANY = traffic("any", 1, 150)
OVER_UCX = replace(traffic("ucx", 2, 80), mca=UCX, env=UCX_ENV, needs=HAS_UCX)
OVER_CM = replace(traffic("cm", 3, 60, "--ofi"), mca=CM, env=CM_ENV, needs=HAS_OFI, modes=EMULATOR)
NODES = replace(traffic("nodes", 4, 80), nodes=(1, 2, 1), modes=EMULATOR)
TRAFFIC = [
    ANY,
    OVER_UCX,
    OVER_CM,
    NODES,
    unreported(traffic("any", 5, 100)),
    *(replace(unreported(case), slow=True) for case in (OVER_UCX, OVER_CM, NODES)),
    traffic("native", 6, 80, "--native", NATIVE),
    replace(traffic("native-ucx", 11, 30, "--native", NATIVE), mca=UCX, env=UCX_ENV, needs=HAS_UCX),
    replace(traffic("impatient", 7, 80), ranks=2, gyre={**IMPATIENT, "scratch_size": "256K", "pinned_limit": "1M"}),
    emulated(traffic("shared-gpu", 8, 60), {**SHARED_GPU, "GYRE_EMULATOR_DELAY": 100}),
    replace(traffic("staged", 9, 40, expect=NOT_NATIVE), ranks=2, gyre={"native": 0}),
    replace(traffic("long", 10, 5000), slow=True, timeout=1800),
]

PATHS = {
    "synchronous_sends_wait": "native staged",
    "messages_behind_copies": "native staged",
    "messages_from_new_buffers": "native",
    "messages_leak_nothing": "native staged",
    "long_messages_are_truncated": "staged",
    "forgotten_sends_arrive": "native staged?",
}


def scenario(name: str, scenarios: str, *expect: Expectation) -> Case:
    return Case(f"messages/{name}", f"{SCENARIOS} {scenarios}", ranks=2, expect=expect, modes=EVERYWHERE)


def one_launch_a_round(outcome: Outcome) -> None:
    """Of 100 rounds. The first ones go through scratch, and the way to the peer's GPU is tried."""
    counts = re.findall(r"\[rank 1\]: count gyre\.(?:cuLaunchKernel|cuGraphLaunch|cuMemcpy\w*) (\d+)", outcome.output)
    launches = sum(map(int, counts))
    require(100 <= launches <= 125, f"the receiver made {launches} launches and copies")


def timeline_has_messages(outcome: Outcome) -> None:
    for rank, name in enumerate(("MPI_Send", "MPI_Recv")):
        events = json.loads((outcome.folder / f"timeline-{rank}.json").read_text())
        found = [(event["args"]["bytes"], event["args"]["path"]) for event in events if event["name"] == name]
        require(found == [(1 << 20, "native")] * 2, f"the timeline has {found} for {name}")
        require(count_calls(outcome, collective=name[4:].lower()) == 2, f"the reports lack {name}")


def broken_peers(name: str, gyre: Settings) -> Case:
    """Rank 0 reads nothing but ones from rank 1."""
    case = scenario(name, "messages_from_new_buffers", *STAGED)
    return replace(emulated(case, {"GYRE_EMULATOR_BROKEN_PEERS": "0<1"}), gyre=gyre)


THREADS = replace(scenario("threads", "messages_and_probes_on_threads", *BOTH), ranks=3)
PLAIN_PEERS = {2: {"GYRE_EMULATOR_GPUS": 0}, 3: {"OMPI_MCA_coll": "^gyre"}, 4: {"LD_LIBRARY_PATH": ""}}
WAITED = r"^gyre \[rank {} .*MPI_{} with tag 0 on MPI_COMM_WORLD has waited \d+ s: {} rank {} on \S+"
SCENES = [
    scenario("buffered-restart", "buffered_sends_restart", ran(collective="send", path="staged")),
    scenario("scenarios", " ".join(PATHS)),
    replace(
        scenario("truncated-by-tcp", "long_messages_are_truncated", ran(collective="recv", path="staged")),
        nodes=(1, 2),
        modes=EMULATOR,
        quick_twin=False,
    ),
    replace(
        scenario("reused-by-ucx", "alltoallw_after_receives", never(path="native|staged")),
        mca=UCX,
        env=UCX_ENV,
        needs=HAS_UCX,
        quick_twin=True,
    ),
    THREADS,
    replace(THREADS, name="messages/threads-ucx", mca=UCX, env=UCX_ENV, needs=HAS_UCX),
    replace(scenario("early", "small_sends_return", *NOT_NATIVE), gyre={"eager_wait": 0.01}, modes=EMULATOR | GPU),
    replace(scenario("no-hooks", "messages_behind_copies", *BOTH), gyre={"hooks": 0}),
    replace(scenario("copies-between-nodes", "messages_behind_copies", *NOT_NATIVE), gyre={"btl": "pml"}),
    replace(
        emulated(scenario("one-launch", "six_faces_at_once", *NATIVE, one_launch_a_round), {"GYRE_EMULATOR_COUNT": 1}),
        quick_twin=False,
    ),
    replace(
        scenario("plain-peers", "messages_with_plain_peers", *NOT_NATIVE),
        ranks=5,
        rank_env=PLAIN_PEERS,
        modes=EMULATOR,
        quick_twin=False,
    ),
    replace(scenario("closed-sender", "sender_cannot_be_opened", *BOTH), talks=True, quick_twin=False),
    broken_peers("broken-peers", {"scratch_size": "32M"}),
    broken_peers("broken-peers-unpinned", {"pinned_limit": 0}),
    replace(scenario("partitioned", "partitioned_messages", *BOTH), needs=OPEN_MPI_5),
    replace(
        scenario("overrun", "persistent_send_overruns", prints("send buffer runs past the end", times=2)),
        talks=True,
        quick_twin=False,
    ),
    replace(
        scenario("freed-error", "freed_receive_is_truncated", prints("a freed request has failed with MPI_ERR_TRUNC")),
        ranks=1,
        talks=True,
        fails=True,
        wrapper=QUICK_END,
        quick_twin=False,
    ),
    replace(
        scenario(
            "insight",
            "late_messages",
            prints(WAITED.format(1, "Recv", "no such message has come from", 0) + "$"),
            prints(WAITED.format(0, "Send", "it has not been received by", 1) + "$"),
            prints(r"^  send +\S+ +native +\S+ +2 ", times=1),
            prints(r"^  recv +\S+ +native +\S+ +2 ", times=1),
            timeline_has_messages,
        ),
        gyre={"warn_after": 0.3, "summary": 1, "timeline": "{tmp}"},
        talks=True,
    ),
    replace(
        scenario("timeout", "message_never_comes", prints(WAITED.format(1, "Recv", ".*", 0) + " so the job ends")),
        gyre={"timeout": 0.3},
        talks=True,
        fails=True,
        wrapper=QUICK_END,
    ),
]

TOUR = Case("messages/tour", "tests/mpi/faults message_tour", ranks=2, expect=[*BOTH, prints("got an error", times=0)])


SWEEPS = [
    TOUR,
    sweep(TOUR, "messages-slice", "--every 149", slow=False),
    sweep(TOUR, "all-messages"),
    sweep(TOUR, "all-messages-lasting", "--lasting"),
    sweep(replace(TOUR, gyre={"btl": "pml"}), "all-messages-pml"),
]

CASES = [*TRAFFIC, *SCENES, *SWEEPS]
