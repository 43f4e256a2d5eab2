"""The command line: choose cases, run them side by side, and count the verdicts."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from runner.build import Build, SetupError
from runner.case import EVERYWHERE, SOURCE, Case
from runner.launch import Launcher, Result, stop
from runner.mps import private_mps
from runner.twins import twins_of

CORES_PER_CASE = 4
UNIT_TEST_SECONDS = 600
SHOWN_LINES = 40


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/run", description="Run gyre's tests, by default on the emulator.")
    add = parser.add_argument
    add("globs", nargs="*", metavar="NAME-GLOB", help="run only the cases that match")
    add("-x", "--exclude", action="append", default=[], metavar="NAME-GLOB", help="leave out the cases that match")
    add("--build", type=Path, default=SOURCE / "build", metavar="DIR", help="the build folder (default: build)")
    add("--prefix", type=Path, metavar="P", help="test the component and emulator that are installed in P")
    add("--gpu", action="store_true", help="use the real GPU")
    add("--mps", action="store_true", help="use the real GPU through a private MPS daemon")
    add("--slow", action="store_true", help="also run the slow cases")
    add("-j", "--jobs", type=int, default=max(1, (os.cpu_count() or 1) // CORES_PER_CASE), metavar="N")
    add("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="set a variable in every rank")
    add("--timeout", type=float, metavar="SECONDS", help="the limit for each case, in place of its own")
    add("-v", "--verbose", action="store_true", help="print every case's command and whole output")
    add("--list", action="store_true", help="print the names of the chosen cases")
    add("--pack", type=Path, metavar="DIR", help="gather what the chosen cases need, to run DIR/tests/run elsewhere")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("-j must be at least 1")
    if not all("=" in setting for setting in arguments.env):
        parser.error("-e takes NAME=VALUE")
    return arguments


def automake_case(build: Build, path: str) -> Case:
    command = path if path in build.manifest["programs"] or not (SOURCE / path).exists() else "{source}/" + path
    name = "unit/" + path.removeprefix("tests/").removeprefix("unit/")
    return Case(name, command, ranks=0, talks=True, modes=EVERYWHERE, timeout=UNIT_TEST_SECONDS)


def load_cases(build: Build) -> list[Case]:
    cases = [automake_case(build, path) for path in build.manifest["tests"]]
    files = [runpy.run_path(str(path)) for path in sorted((SOURCE / "tests/cases").glob("*.py"))]
    paths = {scenario: wanted for file in files for scenario, wanted in file.get("PATHS", {}).items()}
    for case in (case for file in files for case in file["CASES"]):
        cases += [replace(case, paths={**paths, **case.paths}), *twins_of(case)]
    if repeated := [name for name, count in Counter(case.name for case in cases).items() if count > 1]:
        raise SetupError(f"two cases are named {repeated[0]}")
    return cases


def choose(cases: list[Case], arguments: argparse.Namespace, modes: frozenset[str]) -> list[Case]:
    cases = [case for case in cases if case.modes & modes and (arguments.slow or not case.slow)]
    for glob in arguments.globs:
        if not any(fnmatchcase(case.name, glob) for case in cases):
            raise SetupError(f"no case matches '{glob}' in this mode: see --list")
    return [
        case
        for case in cases
        if any(fnmatchcase(case.name, glob) for glob in arguments.globs or ["*"])
        and not any(fnmatchcase(case.name, glob) for glob in arguments.exclude)
    ]


def show(case: Case, result: Result, verbose: bool) -> None:
    label = {"passed": "ok", "failed": "FAIL", "skipped": "skip"}[result.verdict]
    print(f"{label:4} {result.seconds:5.1f} s  {case.name}{': ' if result.reason else ''}{result.reason}")
    lines = result.output.splitlines()
    if verbose:
        print("\n".join(f"    {line}" for line in [f"$ {result.command}", *lines]))
    elif result.verdict == "failed":
        left_out = [f"({len(lines) - SHOWN_LINES} more lines: use -v)"] if len(lines) > SHOWN_LINES else []
        print("\n".join(f"    {line}" for line in [f"$ {case.command}", *lines[:SHOWN_LINES], *left_out]))
    sys.stdout.flush()


def run_together(launcher: Launcher, cases: list[Case], jobs: int, arguments: argparse.Namespace) -> dict[str, str]:
    """The verdict of each case."""
    verdicts = {}
    with ThreadPoolExecutor(jobs) as pool:
        longest_first = sorted(cases, key=lambda case: -case.timeout)
        futures = {pool.submit(launcher.run, case, arguments.timeout): case for case in longest_first}
        try:
            for future in as_completed(futures):
                case, result = futures[future], future.result()
                show(case, result, arguments.verbose)
                verdicts[case.name] = result.verdict
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in list(launcher.running):
                stop(process)
    return verdicts


def run_all(launcher: Launcher, cases: list[Case], arguments: argparse.Namespace) -> int:
    alone = [case for case in cases if case.alone and launcher.mode != "emulator"]
    verdicts = run_together(launcher, [case for case in cases if case not in alone], arguments.jobs, arguments)
    verdicts |= run_together(launcher, alone, 1, arguments)
    counts = Counter(verdicts.values())
    if failed := sorted(name for name, verdict in verdicts.items() if verdict == "failed"):
        print("Failed:", *failed)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if failed else 0


def act(arguments: argparse.Namespace) -> int:
    build = Build(arguments.build.resolve(), arguments.prefix and arguments.prefix.resolve())
    mode = "mps" if arguments.mps else "gpu" if arguments.gpu else "emulator"
    launcher = Launcher(build, mode, dict(setting.split("=", 1) for setting in arguments.env))
    cases = choose(load_cases(build), arguments, EVERYWHERE if arguments.pack else frozenset({mode}))
    if arguments.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    if arguments.pack:
        tests = [path for path in build.manifest["tests"] if automake_case(build, path) in cases]
        build.pack(arguments.pack, {launcher.program(case) for case in cases} - {""}, tests)
        return 0
    with private_mps() if arguments.mps else nullcontext():
        return run_all(launcher, cases, arguments)


def main() -> int:
    try:
        return act(parse_arguments())
    except SetupError as error:
        print(f"tests/run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
