"""The raw measurements, kept in FOLDER/results.json."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FILE = "results.json"

Record = dict[str, Any]


class SurveyError(Exception):
    """Something that the user must put right."""


@dataclass
class Run:
    """One job, with its restarts."""

    job: str
    command: str = ""
    seconds: float = 0
    header: Record = field(default_factory=dict)  # what gyre-bench says of the whole run, or the solver's time
    cells: list[Record] = field(default_factory=list)  # gyre-bench's results
    errors: list[str] = field(default_factory=list)


@dataclass
class Store:
    """Runs in the order in which they were made. A later measurement of the same thing replaces an earlier one."""

    runs: list[Run] = field(default_factory=list)

    @staticmethod
    def load(folders: Iterable[Path]) -> Store:
        store = Store()
        for path in (folder / FILE for folder in folders):
            try:
                store.runs += [Run(**run) for run in json.loads(path.read_text())["runs"]]
            except OSError as error:
                raise SurveyError(f"{path}: {error.strerror}") from error
            except (ValueError, KeyError, TypeError) as error:
                raise SurveyError(f"{path} was not written by `performance measure`: {error}") from error
        return store

    def save(self, folder: Path) -> None:
        draft = folder / f"{FILE}.new"
        draft.write_text(json.dumps(asdict(self)).replace('{"table"', '\n{"table"').replace('{"job"', '\n{"job"'))
        draft.replace(folder / FILE)

    def latest(self) -> dict[str, Run]:
        return {run.job: run for run in self.runs}

    def series(self, job: str, table: str, contender: str) -> dict[tuple[str, int, int], Record]:
        """By collective, ranks and size."""
        return {
            (cell["collective"], cell["ranks"], cell["size"]): cell
            for run in self.runs
            if run.job == job
            for cell in run.cells
            if cell["table"] == table and cell["contender"] == contender
        }


def time_of(cell: Record | None) -> float | None:
    """Microseconds. The time of a wrong result counts for nothing."""
    return float(cell["time_us"]) if cell and cell["status"] == "ok" and not cell.get("wrong") else None
