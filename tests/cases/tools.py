"""The test runner itself."""

from runner.case import Case

CASES = [
    Case("unit/judging", "python3 {source}/tests/unit/judging.py", ranks=0, env={"PYTHONPATH": "{source}/tests"}),
    Case("unit/layers", "python3 {source}/tests/unit/layers.py", ranks=0, needs="ls {source}/.ci/layers"),
]
