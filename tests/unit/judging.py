"""The runner fails what it should. Usage: PYTHONPATH=tests judging.py"""

import json
import tempfile
import unittest
from pathlib import Path

from runner.case import Case, Failure, Outcome
from runner.expect import native, never, no_transports, prints, ran, transports
from runner.launch import judge

REPORT = {
    "calls": [{"collective": "bcast", "path": "native", "algorithm": "ring", "count": 2, "bytes": 8}],
    "transports": {"ipc": 8},
}


def passes(output="", status=0, report=REPORT, **fields):
    with tempfile.TemporaryDirectory() as name:
        if report:
            Path(name, "report").mkdir()
            Path(name, "report/rank-0.json").write_text(json.dumps(report))
        try:
            judge(Case("test", "true", **fields), Outcome(status, output, Path(name)))
        except Failure:
            return False
    return True


class Judging(unittest.TestCase):
    def test_the_status_and_gyres_silence(self):
        self.assertTrue(passes())
        self.assertFalse(passes(status=1))
        self.assertFalse(passes(fails=True))
        self.assertFalse(passes("gyre [rank 0 on n1]: a warning"))

    def test_a_case_must_fail_in_the_intended_way(self):
        self.assertTrue(passes("usage", 1, fails=True))
        for output in ("FAILED on rank 1: the call returned", "FAILED: crashed", "ERROR: AddressSanitizer"):
            self.assertFalse(passes(output, 1, fails=True), output)

    def test_expectations_about_reports(self):
        self.assertTrue(passes(expect=[native("bcast"), ran(2), never(path="staged"), transports("ipc")]))
        for wrong in (native("bcast", algorithm="tree"), ran(1), never(path="native"), no_transports("ipc")):
            self.assertFalse(passes(expect=[wrong]))
        self.assertFalse(passes(report=None, expect=[never(path="staged")]))

    def test_output_that_cannot_be_read_fails_only_its_case(self):
        self.assertFalse(passes("a warning {}", expect=[prints("warning"), lambda outcome: json.loads(outcome.output)]))
        self.assertFalse(passes(report={"rank": 0}, expect=[ran()]))


if __name__ == "__main__":
    unittest.main()
