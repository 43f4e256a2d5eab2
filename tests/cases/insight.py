"""The summary, the timeline, NVTX, MPI_T and Prometheus."""

import json
import re
import shutil
import subprocess
from itertools import pairwise
from typing import Any

from runner.case import Case, Expectation, Outcome
from runner.expect import prints, require

PROGRAM = "tests/mpi/insight/program"
HELPERS = "{source}/tests/mpi/insight"
LARGE = 256 << 10

# The communicator's name after the part `awkward`: as JSON gives it back, and in a message.
AWKWARD = 'a"b\\c\nd\033[2J\t%s\xe9\ufffd\ufffd\ufffd'
AWKWARD_IN_MESSAGES = re.escape('a"b\\\\c\\nd\\x1b[2J\\x09%s\xe9\\xff\\xe2\\x82')

SUMMARY = {"summary": 1}
WITHOUT_SUMMARY = {"OMPI_MCA_coll_gyre_summary": 0}
WITHOUT_GYRE = {"OMPI_MCA_coll": "^gyre"}
TURNED_OFF = {"OMPI_MCA_coll_gyre_priority": -1}

SAMPLE = re.compile(r'(gyre_\w+_total)\{((?:\w+="(?:[^"\\\n]|\\[\\"n])*",?)+)\} (\d+(?:\.\d+)?)')


def row(collective: str, sizes: str, path: str, algorithm: str, calls: int) -> Expectation:
    return prints(rf"^  {collective} +{sizes} +{path} +{algorithm} +{calls} ", times=1)


def bandwidth_follows_from_time(outcome: Outcome) -> None:
    found = re.findall(r"^  allreduce +256K-1M .* (\S+) +(\S+)$", outcome.output, re.MULTILINE)
    microseconds, bandwidth = map(float, found[0])
    expected = LARGE * 2 * 3 / 4 / microseconds / 1000
    require(abs(bandwidth - expected) < 0.001 + expected / 100, f"the bus bandwidth is {bandwidth}, not {expected}")


def timeline(outcome: Outcome, rank: int, ending: str = "") -> list[dict[str, Any]]:
    text = (outcome.folder / f"a/b/timeline-{rank}.json").read_bytes().decode()
    return [event for event in json.loads(text + ending) if event["ph"] != "M"]


def timeline_has_the_calls(outcome: Outcome) -> None:
    for rank in range(2):
        events = timeline(outcome, rank)
        sums = [event for event in events if event["name"] == "MPI_Allreduce" and event["args"]["ranks"] == 2]
        wanted = {"communicator": AWKWARD, "bytes": LARGE, "path": "native", "algorithm": "direct"}
        require(len(sums) == 3 and all(wanted.items() <= event["args"].items() for event in sums), f"sums: {sums}")
        blocking = [event for event in events if event["ph"] == "X"]
        require(len(blocking) > 2000, "calls were lost")
        for earlier, later in pairwise(blocking):
            require(earlier["ts"] < earlier["ts"] + earlier["dur"] <= later["ts"] + 0.01, f"{earlier} overlaps {later}")
        pairs = sorted((e["id2"]["local"], e["ts"], e["ph"]) for e in events if e["name"] == "MPI_Ibcast")
        require([phase for _, _, phase in pairs] == list("bebe"), f"requests: {pairs}")
    first, second = (timeline(outcome, rank)[0] for rank in range(2))
    require(first["ts"] < second["ts"] + second["dur"] and second["ts"] < first["ts"] + first["dur"], "clocks differ")
    reasons = {event["args"].get("reason") for event in timeline(outcome, 0) if event["name"] == "MPI_Bcast"}
    require(reasons == {"a rank passed host memory"}, f"reasons: {reasons}")


def timeline_is_only_unclosed(outcome: Outcome) -> None:
    require(len(timeline(outcome, 0, ending="]")) > 1000, "the calls before the abort were lost")


def metrics_have_the_calls(outcome: Outcome) -> None:
    paths = sorted((outcome.folder / "metrics").iterdir())
    require([path.suffix for path in paths] == [".prom"] * 2, f"the folder holds {paths}")
    text = paths[0].read_bytes().decode()
    samples = [SAMPLE.fullmatch(line) for line in text.splitlines() if not line.startswith("# ")]
    require(all(samples), f"a line is no sample:\n{text}")

    def value(name: str, *labels: str) -> float:
        return sum(float(s[3]) for s in samples if s and s[1] == name and all(label in s[2] for label in labels))

    sums = ('collective="allreduce",path="native",algorithm="direct"', 'job_id="7\\"\\\\\\n\ufffd"', 'rank="0"')
    require(value("gyre_calls_total", *sums) == 3, text)
    require(value("gyre_call_bytes_total", *sums) == 3 * LARGE, text)
    require(value("gyre_call_seconds_total", *sums) > 0, text)
    require(value("gyre_fallbacks_total", 'collective="bcast",reason="HOST_MEMORY"') == 1, text)
    require(value("gyre_driver_calls_total", 'driver="stepped"') >= 3, text)
    if shutil.which("promtool"):
        done = subprocess.run(["promtool", "check", "metrics"], input=text.encode(), capture_output=True, check=False)
        require(done.returncode == 0, f"promtool says {done.stderr.decode()}")


def metrics_exist(outcome: Outcome) -> None:
    require(any((outcome.folder / "metrics").glob("*.prom")), "nothing was written while the job ran")


def ranges_are_closed(outcome: Outcome) -> None:
    steps = re.findall(r"^nvtx (push|pop)", outcome.output, re.MULTILINE)
    require(steps == ["push", "pop"] * (len(steps) // 2), f"the ranges go {steps}")


def unwritable(name: str, folder: str, cause: str, wrapper: str = "", *more: Expectation, needs: str = "") -> Case:
    """Each of the three files warns once, and the job succeeds."""
    return Case(
        f"insight/unwritable-{name}",
        f"{PROGRAM} many",
        ranks=1,
        gyre={"report": folder, "timeline": folder, "prometheus": folder},
        wrapper=wrapper,
        needs=needs,
        talks=True,
        expect=[
            *(
                prints(rf"^gyre \[.*cannot write the {what} .*: {cause}", times=1)
                for what in ("report", "timeline", "Prometheus file")
            ),
            *more,
        ],
    )


CASES = [
    Case(
        "insight/summary",
        f"{PROGRAM} sums gather fallback call_in_finalize",
        gyre=SUMMARY,
        talks=True,
        expect=[
            prints(r"^gyre \[", times=1),
            prints(r"^gyre \[rank 0 .*summary of 4 ranks"),
            row("allreduce", "256K-1M", "native", "direct", 12),
            row("gather", "1K-4K", "native", r"\w+", 4),
            row("bcast", "256K-1M", "staged", "-", 3),
            row("bcast", "256K-1M", "passed", "-", 1),
            row("scan", "0-64", "passed", "-", 4),
            bandwidth_follows_from_time,
            prints(r"Fallback", times=1),
            prints(r"Fallback: 3 bcast\n +reason: a rank passed host memory \(rank 1 on .*\n +remedy: pass device"),
        ],
    ),
    *(
        Case(
            f"insight/straggler-on-{memory}",
            f"{PROGRAM} late_on_{memory}",
            gyre=SUMMARY,
            talks=True,
            expect=[prints(r"waited most for rank 3 on \S+: \d+\.\d+ s")],
        )
        for memory in ("device", "host")
    ),
    Case(
        "insight/summary-of-nodes",
        f"{PROGRAM} late_on_host",
        nodes=(1, 2, 1, 2, 2),
        gyre=SUMMARY,
        talks=True,
        expect=[prints(r"summary of 5 ranks", times=1), prints(r"waited most for rank 3 on n2")],
    ),
    Case(
        "insight/summary-of-some",
        f"{PROGRAM} host",
        ranks=7,
        gyre=SUMMARY,
        rank_env={0: WITHOUT_SUMMARY, 2: WITHOUT_GYRE, 4: TURNED_OFF, 5: WITHOUT_SUMMARY},
        talks=True,
        expect=[
            prints(r"summary of", times=1),
            prints(r"^gyre \[rank 1 .*summary of 3 of 7 ranks"),
            row("allreduce", "0-64", "passed", "-", 3),
        ],
    ),
    Case(
        "insight/summary-of-some-nodes",
        f"{PROGRAM} host",
        nodes=(1, 2, 1, 2),
        gyre=SUMMARY,
        rank_env={0: WITHOUT_SUMMARY, 3: WITHOUT_GYRE},
        talks=True,
        expect=[prints(r"summary of", times=1), prints(r"summary of 2 of 4 ranks")],
    ),
    Case(
        "insight/summary-of-nothing",
        PROGRAM,
        ranks=1,
        gyre=SUMMARY,
        talks=True,
        expect=[prints(r"summary of 1 rank;.*\n  No collective was called")],
    ),
    Case(
        "insight/timeline",
        f"{PROGRAM} awkward sums requests fallback many",
        ranks=2,
        gyre={"timeline": "{tmp}/a/b"},
        expect=[timeline_has_the_calls],
    ),
    Case(
        "insight/aborted",
        f"{PROGRAM} many abandon",
        ranks=1,
        gyre={"timeline": "{tmp}/a/b", "prometheus": "{tmp}/metrics"},
        fails=True,
        expect=[timeline_is_only_unclosed, metrics_exist],
    ),
    Case(
        "insight/prometheus",
        f"{PROGRAM} awkward sums fallback",
        ranks=2,
        gyre={"prometheus": "{tmp}/metrics", "driver": "stepped"},
        env={"SLURM_JOB_ID": '7"\\\n\r'},
        expect=[metrics_have_the_calls],
    ),
    Case("insight/variables", f"{PROGRAM} variables", ranks=2, gyre={"report": "", "driver": "stepped"}),
    Case(
        "insight/nvtx",
        f"{PROGRAM} awkward sums requests fallback overrun",
        ranks=2,
        gyre={"report": ""},
        rank_env={0: {"NVTX_INJECTION64_PATH": "{tmp}/profiler.so"}},
        wrapper=f"{HELPERS}/with-profiler {{tmp}}/profiler.so",
        talks=True,
        expect=[
            prints(r"^nvtx domain gyre$", times=1),
            prints(rf"^nvtx push {LARGE} MPI_Allreduce on {AWKWARD_IN_MESSAGES}$", times=3),
            prints(rf"^nvtx start {LARGE} MPI_Ibcast ", times=2),
            prints(r"^nvtx end 1$", times=1),
            prints(r"^nvtx end 2$", times=1),
            prints(rf"^nvtx mark {LARGE} staged, because a rank passed host memory$", times=1),
            ranges_are_closed,
        ],
    ),
    Case(
        "insight/nvtx-missing",
        f"{PROGRAM} host",
        ranks=1,
        env={"NVTX_INJECTION64_PATH": "{tmp}/absent.so"},
        talks=True,
        expect=[prints(r"no NVTX ranges.*absent\.so", times=1)],
    ),
    Case(
        "insight/names-in-messages",
        f"{PROGRAM} awkward host",
        ranks=1,
        gyre={"verbose": 1},
        talks=True,
        expect=[prints(rf"^gyre \[.*MPI_Allreduce .* on {AWKWARD_IN_MESSAGES}: passed", times=1)],
    ),
    Case(
        "insight/troubleshooting",
        "python3 {source}/tests/unit/troubleshooting.py",
        ranks=0,
        needs="ls {source}/docs/troubleshooting.md",
    ),
    unwritable("file-in-the-way", "{tmp}/output/new\nline", "Not a directory"),
    unwritable("folder", "/proc/absent/folder", "No such file"),
    unwritable(
        "full-disk",
        "{tmp}/disk",
        "No space left",
        f"unshare -rm {HELPERS}/with-full-disk {{tmp}}/disk",
        prints(r"^left behind: 0$"),
        needs="unshare -rm true",
    ),
]
