"""Device memory in MPI_Pack, MPI_Sendrecv_replace and MPI-IO."""

from typing import Any

from runner.case import EVERYWHERE, Case
from runner.expect import never, prints, ran
from runner.suite import SCENARIOS

PACK = f"{SCENARIOS} pack_between_all_kinds"
FILES = f"{SCENARIOS} files_in_every_way files_that_end_early files_in_external32"
FOLDER = {"GYRE_TEST_FILES": "{tmp}"}
STAGED = [ran(collective="file_read", path="staged"), ran(collective="file_write", path="staged")]

PATHS = {
    "pack_between_all_kinds": "native staged",
    "pack_past_the_allocation": "passed",
    "replace_in_all_kinds": "native? staged",
    "files_in_every_way": "staged",
    "files_that_end_early": "staged",
    "files_in_external32": "staged",
    "files_past_the_allocation": "staged",
}


def query(name: str, answer: int, **more: Any) -> Case:
    expect = [prints(f"^linked {answer}, looked up {answer}$")]
    needs = "[ $(uname -m) = x86_64 ] || ! echo the query is patched only on x86-64"
    command = f"{SCENARIOS} ask_for_cuda_support"
    return Case(f"query/{name}", command, ranks=1, expect=expect, report=False, needs=needs, **more)


CASES = [
    query("yes", 1, modes=EVERYWHERE),
    query("no-patch", 0, gyre={"patch": 0}),
    query("no-messages", 0, gyre={"messages": 0}),
    query("no-driver", 0, driver=False),
    Case(
        "pack/kinds",
        PACK,
        ranks=1,
        expect=[ran(collective="pack", path="native"), ran(collective="unpack", path="native")],
        modes=EVERYWHERE,
    ),
    Case(
        "pack/staged",
        PACK,
        ranks=1,
        gyre={"native": 0},
        expect=[never(path="native")],
        paths={"pack_between_all_kinds": "staged"},
    ),
    Case(
        "pack/replace", f"{SCENARIOS} replace_in_all_kinds", ranks=2, expect=[ran(collective="pack")], modes=EVERYWHERE
    ),
    Case(
        "pack/replace-past-the-allocation",
        f"{SCENARIOS} replace_past_the_allocation",
        ranks=1,
        fails=True,
        talks=True,
        expect=[prints("MPI_Pack: .* runs past the end"), prints("crashed", times=0)],
    ),
    Case("files/ompio", FILES, ranks=2, mca={"io": "ompio"}, env=FOLDER, expect=STAGED, modes=EVERYWHERE),
    Case(
        "files/romio",
        FILES,
        ranks=2,
        mca={"io": "^ompio"},
        gyre={"patch": 0},
        env={**FOLDER, "GYRE_TEST_ROMIO": 1},
        expect=STAGED,
    ),
    Case(
        "pack/past-the-allocation",
        f"{SCENARIOS} pack_past_the_allocation files_past_the_allocation",
        ranks=2,
        env=FOLDER,
        talks=True,
        expect=[prints("MPI_Pack: .* runs past the end", times=4), prints("MPI_File_write: .* runs past", times=1)],
    ),
]
