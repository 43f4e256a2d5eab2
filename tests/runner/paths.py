"""Give each scenario of a job a path check of its own, since the report only has the sums of the whole job."""

from __future__ import annotations

import shlex
from collections import Counter

from runner.case import Case, Outcome
from runner.expect import require
from runner.suite import SCENARIOS

COUNTS = "paths"  # the file in {tmp} to which each rank adds a line after each scenario
PATHS = ("native", "staged", "passed")


def scenarios_of(case: Case) -> list[str]:
    program, *arguments = shlex.split(case.command)
    return arguments if program == SCENARIOS else []


def is_counted(case: Case) -> bool:
    return case.report and not case.fails and len(scenarios_of(case)) > 1


def read_counts(outcome: Outcome) -> dict[int, Counter[str]]:
    """The calls of all ranks on each path, by the scenario's place in the job."""
    counts: dict[int, Counter[str]] = {}
    for line in (outcome.folder / COUNTS).read_text().splitlines():
        place, *calls = map(int, line.split())
        counts.setdefault(place, Counter()).update(dict(zip(PATHS, calls, strict=True)))
    return counts


def complaint(scenario: str, wanted: str | None, calls: Counter[str]) -> str:
    found = ", ".join(f"{calls[path]} {path}" for path in PATHS)
    if wanted is None:
        return f"{scenario} ({found}) needs an entry in the PATHS of its file in tests/cases"
    needed = {word for word in wanted.split() if not word.endswith("?")}
    allowed = {word.removesuffix("?") for word in wanted.split()} | {"passed"}
    taken = {path for path in PATHS if calls[path]}
    right = needed and needed <= taken <= allowed <= set(PATHS)
    return "" if right else f"{scenario} should be '{wanted}', but its calls were {found}"


def check_scenarios(case: Case, outcome: Outcome) -> None:
    """It comes after the case's expectations, which are a scenario's own if it is alone in its job."""
    scenarios = scenarios_of(case)
    if is_counted(case):
        counts = read_counts(outcome)
        complaints = [complaint(name, case.paths.get(name), counts[place]) for place, name in enumerate(scenarios)]
        require(not any(complaints), "; ".join(filter(None, complaints)))
    elif scenarios and case.report and not case.fails and not case.talks:
        require(outcome.consulted, f"no expectation says which path {scenarios[0]} takes")
