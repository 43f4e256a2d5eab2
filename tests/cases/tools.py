"""The test runner itself."""

from runner.case import Case

CASES = [Case("unit/judging", "python3 {source}/tests/unit/judging.py", ranks=0, env={"PYTHONPATH": "{source}/tests"})]
