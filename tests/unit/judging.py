"""The runner fails what it should. Usage: PYTHONPATH=tests judging.py"""

import json
import tempfile
import unittest
from pathlib import Path

from runner.case import Case, Failure, Outcome
from runner.expect import native, never, no_transports, prints, ran, transports
from runner.launch import judge
from runner.paths import COUNTS
from runner.suite import SCENARIOS
from runner.twins import twins_of

REPORT = {
    "calls": [{"collective": "bcast", "path": "native", "algorithm": "ring", "count": 2, "bytes": 8}],
    "transports": {"ipc": 8},
}


def passes(output="", status=0, report=REPORT, counts="", **fields):
    return is_passed(Case("test", **{"command": "true", **fields}), output, status, report, counts)


def is_passed(case, output="", status=0, report=None, counts=""):
    with tempfile.TemporaryDirectory() as name:
        if report:
            Path(name, "report").mkdir()
            Path(name, "report/rank-0.json").write_text(json.dumps(report))
        Path(name, COUNTS).write_text(counts)
        try:
            judge(case, Outcome(status, output, Path(name), case.report))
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

    def test_every_injected_fault_must_fire(self):
        env = {"GYRE_EMULATOR_FAIL": "gyre.cuEventCreate:2+@1=2,gyre:7"}
        line = "gyre emulator [rank {}]: failing {} with error 2 (call 2)\n".format
        self.assertTrue(passes(line(1, "cuEventCreate"), env=env))
        for output in ("", line(0, "cuEventCreate"), line(1, "cuMemAlloc")):
            self.assertFalse(passes(output, env=env), output)
        self.assertFalse(passes(rank_env={1: env}))

    def test_each_scenario_takes_its_own_paths(self):
        job = {"command": f"{SCENARIOS} first second", "counts": "0 2 0 1\n1 0 0 0\n0 2 0 0\n1 0 3 0\n"}
        for first, second in (("native", "staged"), ("native staged? passed", "native? staged")):
            self.assertTrue(passes(paths={"first": first, "second": second}, **job))
        for second in ("native", "native staged", "passed", "staged?", "staged natve?", ""):
            self.assertFalse(passes(paths={"first": "native", "second": second}, **job), second)
        self.assertFalse(passes(paths={"first": "native"}, expect=[native("bcast")], **job))

    def test_a_scenario_alone_needs_a_path_check_too(self):
        self.assertFalse(passes(command=f"{SCENARIOS} first"))
        self.assertTrue(passes(command=f"{SCENARIOS} first", expect=[native("bcast")]))

    def test_a_twin_keeps_the_checks_that_need_no_report(self):
        (twin,) = twins_of(Case("test", f"{SCENARIOS} first second", expect=[native("bcast"), prints("^ok")]))
        self.assertTrue(is_passed(twin, "ok"))
        self.assertFalse(is_passed(twin))
        self.assertFalse(is_passed(twin, "ok", report=REPORT))
        self.assertFalse(twins_of(Case("test", f"{SCENARIOS} first", gyre={"verbose": 1})))


if __name__ == "__main__":
    unittest.main()
