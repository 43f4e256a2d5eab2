"""Messages in device memory, as stencil codes send them."""

from runner.case import EMULATOR, EVERYWHERE, Case
from runner.expect import native, never, ran
from runner.suite import SCENARIOS, SHARED_GPU

ALL = f"{SCENARIOS} halo_of_a_cube messages_between_all_kinds"
STAGED = [never(collective="send|recv", path="native"), ran(collective="recv", path="staged")]

PATHS = {
    "halo_of_a_cube": "native staged?",
    "messages_between_all_kinds": "native staged",
    "messages_beside_a_kernel": "native staged?",
}
THROUGH_HOST = dict.fromkeys(PATHS, "staged")

CASES = [
    Case("halo/native", ALL, ranks=3, expect=[native("send", "recv")], modes=EVERYWHERE),
    Case("halo/shared-gpu", ALL, ranks=2, env=SHARED_GPU, expect=[native("send", "recv")], quick_twin=False),
    Case(
        "halo/beside-a-kernel",
        f"{SCENARIOS} messages_beside_a_kernel",
        ranks=2,
        expect=[native("recv")],
        modes=EVERYWHERE,
    ),
    Case(
        "halo/no-peer-access",
        f"{SCENARIOS} messages_between_all_kinds",
        ranks=2,
        gyre={"p2p": 0},
        expect=STAGED,
        paths=THROUGH_HOST,
    ),
    Case(
        "halo/between-nodes",
        f"{SCENARIOS} messages_between_all_kinds",
        ranks=2,
        gyre={"btl": "pml"},
        expect=STAGED,
        paths=THROUGH_HOST,
        modes=EVERYWHERE,
    ),
    Case("halo/small-scratch", ALL, ranks=2, gyre={"scratch_size": "256K"}, modes=EMULATOR),
]
