"""Expectations about a case's output and about the reports that gyre's ranks wrote."""

from __future__ import annotations

import json
import re
from typing import Any

from runner.case import Expectation, Failure, Outcome, Unreported

_first_seen: dict[str, list[str]] = {}


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def reports(outcome: Outcome) -> list[dict[str, Any]]:
    if not outcome.reported:
        raise Unreported
    outcome.consulted = True
    paths = sorted((outcome.folder / "report").glob("rank-*.json"))
    require(paths, "no rank wrote a report: gyre was not loaded, or did not finish")
    try:
        return [json.loads(path.read_text()) for path in paths]
    except ValueError as error:
        raise Failure(f"a report is not JSON: {error}") from error


def count_calls(outcome: Outcome, **fields: str) -> int:
    """The calls of all ranks whose fields match these regular expressions."""
    return sum(
        row["count"]
        for report in reports(outcome)
        for row in report["calls"]
        if all(re.fullmatch(pattern, str(row[name])) for name, pattern in fields.items())
    )


def prints(pattern: str, times: int | None = None) -> Expectation:
    """The output has this regular expression: so many times, or at least once."""

    def check(outcome: Outcome) -> None:
        found = len(re.findall(pattern, outcome.output, re.MULTILINE))
        require(found if times is None else found == times, f"the output has {found} of {pattern!r}")

    return check


def prints_alike(pattern: str) -> Expectation:
    """All cases with this expectation print the same matches of the regular expression."""

    def check(outcome: Outcome) -> None:
        found = sorted(re.findall(pattern, outcome.output, re.MULTILINE))
        require(found, f"the output lacks {pattern!r}")
        first = _first_seen.setdefault(pattern, found)
        require(found == first, f"printed {found}, but an earlier case printed {first}")

    return check


def ran(times: int | None = None, **fields: str) -> Expectation:
    """Calls with this collective, path or algorithm ran: so many on all ranks together, or at least one."""

    def check(outcome: Outcome) -> None:
        found = count_calls(outcome, **fields)
        require(found if times is None else found == times, f"the reports have {found} calls with {fields}")

    return check


def never(**fields: str) -> Expectation:
    return ran(0, **fields)


def native(*collectives: str, algorithm: str = ".*") -> Expectation:
    """Each of these collectives ran natively at least once."""

    def check(outcome: Outcome) -> None:
        for collective in collectives:
            ran(collective=collective, path="native", algorithm=algorithm)(outcome)

    return check


def _usage(section: str, names: tuple[str, ...], wanted: bool) -> Expectation:
    def check(outcome: Outcome) -> None:
        for name in names:
            total = sum(report.get(section, {}).get(name, 0) for report in reports(outcome))
            require(bool(total) == wanted, f"the reports have {total} for {name} in {section}")

    return check


def transports(*names: str) -> Expectation:
    return _usage("transports", names, wanted=True)


def no_transports(*names: str) -> Expectation:
    return _usage("transports", names, wanted=False)


def drivers(*names: str) -> Expectation:
    return _usage("drivers", names, wanted=True)


def no_drivers(*names: str) -> Expectation:
    return _usage("drivers", names, wanted=False)


def struck(rule: str) -> Expectation:
    """This rule of GYRE_EMULATOR_FAIL made a call fail."""
    what = re.split("[:@=]", rule)[0].removeprefix("gyre.")
    function = r"\w+" if what == "gyre" else re.sub(r"_v\d$", "", what)
    rank = re.search(r"@(\d+)", rule)
    pattern = rf"gyre emulator{rf' .rank {rank[1]}.' if rank else '.*'}: failing {function} with"

    def check(outcome: Outcome) -> None:
        require(re.search(pattern, outcome.output), f"the fault {rule} never fired")

    return check


def no_report(outcome: Outcome) -> None:
    outcome.consulted = True
    require(not any((outcome.folder / "report").glob("*")), "there is a report, so gyre was in use")
