"""The transports of btl/net: over Open MPI here, and over Soft-RoCE in a virtual machine."""

from runner.case import EVERYWHERE, Case, Expectation
from runner.expect import prints

TRANSPORTS = "tests/net/transports"
VM = "{source}/tests/testbeds/rxe-vm"

HAS_VERBS = "grep -q '^HAVE_VERBS_FALSE=.#' {build}/config.log || ! echo gyre was built without verbs"
NO_DEVICES = "! ls /sys/class/infiniband/* >/dev/null 2>&1 || ! echo this machine has verbs devices"

FAILOVER = r"gyre \[rank 0 .* the rail from rxe\d:1 to rank \d .* failed"
FAULTS = ("link_down", "silent_drops", "lost_acknowledgement", "late_write", "all_rails_dead")


def messages(job: str, times: int) -> Expectation:
    return prints(rf"^{job}\| gyre \[", times)


def reports(job: str, ranks: int, *transports: str) -> list[Expectation]:
    """Every rank made native calls and staged none, and sent by these transports alone."""
    report = rf"^{job}\| report .*"
    unused = {"ipc", "shm", "verbs", "pml"} - set(transports)
    return [
        prints(rf'{report}"native"', ranks),
        prints(rf'{report}"staged"', 0),
        *(prints(rf'{report}"{name}": *[1-9]', ranks) for name in transports),
        *(prints(rf'{report}"{name}": *[1-9]', 0) for name in unused),
    ]


# The jobs of tests/net/in-vm. Booting is slow, so they are all one case.
JOBS = {
    "suite": [prints(r"^suite\| passed every_size on plain"), messages("suite", 0)],
    "wires": [
        *(prints(rf"^wires\| {FAILOVER}.*\nwires\| passed {name} ") for name in FAULTS),
        prints(r"^wires\| .*rank 1 expects \d+ bytes"),
        messages("wires", len(FAULTS) + 1),
    ],
    "host": [*reports("host", 3, "verbs"), messages("host", 0)],
    "device": [
        *reports("device", 3, "verbs"),
        prints(r"^device\| .* device memory by peermem, for peers to write", 3),
        prints(r"^device\| .* registered \d+ bytes of host memory", 0),
    ],
    "down": [*reports("down", 2, "verbs"), prints(rf"^down\| {FAILOVER}"), messages("down", 1)],
    "drops": [*reports("drops", 2, "verbs", "pml"), prints(rf"^drops\| {FAILOVER}"), messages("drops", 1)],
    "info": [
        prints(r"^info\| ok +verbs +rxe[01]:1 is active \(RoCE\)$", 2),
        prints(r"^info\| note +verbs +rxe[23] is left out by coll_gyre_verbs_devices$", 2),
        prints(r"^info\| WARN +verbs +rxe[01] has no GID at .* \[rank 1 ", 2),
        prints(r"^info\| ok +GPUDirect +rxe\d can register GPU memory \[rank 0 ", 2),
    ],
}

CASES = [
    Case("network/pml", f"{TRANSPORTS} pml suite host-suite device suite", ranks=3, modes=EVERYWHERE),
    Case("network/silent-without-verbs", f"{TRANSPORTS} auto every_size", ranks=2, needs=NO_DEVICES),
    Case(
        "network/says-why-without-verbs",
        f"{TRANSPORTS} verbs every_pair every_pair",
        ranks=2,
        needs=NO_DEVICES,
        talks=True,
        expect=[prints(r"using pml, not verbs: \w+", times=2)],
    ),
    Case(
        "network/soft-roce",
        f"{VM} {{source}}/tests/net/in-vm {' '.join(JOBS)}",
        ranks=0,
        needs=f"({HAS_VERBS}) && {VM} --check",
        expect=[expectation for expectations in JOBS.values() for expectation in expectations],
        timeout=900,
    ),
]
