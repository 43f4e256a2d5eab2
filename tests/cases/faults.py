"""What gyre does when something goes wrong, and that it holds no more as time goes by."""

from runner.case import EVERYWHERE, MPS, Case
from runner.expect import native, prints, ran
from runner.suite import OWN_LAUNCH

SOAK = "tests/mpi/soak"
SOAKED = [prints("^ok soak"), native("allreduce", "bcast", "alltoallv"), ran(path="staged")]

CASES = [
    Case("soak/short", f"{SOAK} --rounds 240 --max-kib 128", ranks=3, expect=SOAKED, modes=EVERYWHERE, alone=True),
    Case("soak/long", f"{SOAK} --seconds 180", expect=SOAKED, modes=EVERYWHERE, alone=True, slow=True, timeout=400),
    Case(
        "soak/long-own-launch",
        f"{SOAK} --seconds 180 --seed 2",
        gyre=OWN_LAUNCH,
        expect=SOAKED,
        modes=MPS,
        alone=True,
        slow=True,
        timeout=400,
    ),
]
