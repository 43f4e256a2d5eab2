"""What gyre says about calls that it cannot serve, or that do not end, and failing CUDA calls in the rarer ones."""

from dataclasses import replace

from runner.case import EMULATOR, EVERYWHERE, Case, Settings
from runner.expect import prints
from runner.suite import SHARED_GPU, sweep

FAULTS = "tests/mpi/faults"
QUICK_END = "env OMPI_MCA_odls_base_sigkill_timeout=0"
FILES = {"GYRE_TEST_FILES": "{tmp}"}
UNAWARE = {"accelerator": "null"}


def refused(name: str, function: str, gyre: Settings, cause: str) -> Case:
    expect = [prints(f"{function} was given device memory, at 0x\\w+, but {cause}, so"), prints("Signal", times=0)]
    case = Case(f"unserved/{name}", f"{FAULTS} unserved_{name}", ranks=1, gyre=gyre, mca=UNAWARE, expect=expect)
    return replace(case, report=False, fails=True, talks=True, wrapper=QUICK_END, modes=EMULATOR)


def diagnosed(name: str, scenario: str, ranks: int, text: str) -> Case:
    case = Case(f"unserved/{name}", f"{FAULTS} {scenario}", ranks=ranks, gyre={"warn_after": 0.2}, talks=True)
    return replace(case, env={**FILES, "GYRE_TEST_OUTPUT": "{tmp}/output"}, expect=[prints(text, times=1)])


TOUR = Case("unserved/tour", f"{FAULTS} single_tour", ranks=2, env=FILES, expect=[prints("got an error", times=0)])


PACK = refused("pack", "MPI_Pack", {"patch": 0}, "coll_gyre_patch is 0")
CASES = [
    replace(PACK, modes=EVERYWHERE),
    refused("replace", "MPI_Sendrecv_replace", {"patch": 0}, "coll_gyre_patch is 0"),
    refused("message", "MPI_Sendrecv", {"messages": 0}, "coll_gyre_messages is 0"),
    *(
        replace(
            PACK,
            name=f"unserved/{name}",
            command=f"{FAULTS} {scenario}",
            expect=[prints(report), prints("was given", times=0)],
            talks=False,
        )
        for name, scenario, report in [
            ("own-fault", "program_touches_device_memory", r"(Signal: |signal 11 \()Segmentation fault"),
            ("driver-fault", "fault_in_the_driver", "(Signal: |signal 11 .)Segmentation fault"),
        ]
    ),
    diagnosed("held-copy", "pack_behind_a_held_copy", 1, r"has waited \d+ s for an earlier cudaMemcpy"),
    diagnosed("late-for-a-file", "late_for_a_file", 2, r"rank 0 .*MPI_File_write of \S+/late has waited \d+ s"),
    TOUR,
    sweep(TOUR, "singles-slice", "--every 149", slow=False),
    sweep(TOUR, "all-singles"),
    sweep(TOUR, "all-singles-lasting", "--lasting"),
    sweep(replace(TOUR, env=FILES | SHARED_GPU), "all-singles-launcher", "--rank 0"),
]
