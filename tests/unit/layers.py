"""What .ci/layers finds in small made-up trees."""

import subprocess
import tempfile
import unittest
from pathlib import Path

LAYERS = Path(__file__).resolve().parents[2] / ".ci/layers"


def calling(name, *others):
    declarations = "".join(f"void {other}(void);" for other in others)
    return f"{declarations} void {name}(void) {{ {''.join(f'{other}();' for other in others)} }}"


def including(header):
    return f'#include "{header}"'


class Layers(unittest.TestCase):
    def check(self, files):
        with tempfile.TemporaryDirectory() as top:
            for name, text in {"base/log.c": calling("say"), **files}.items():
                path = Path(top, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
                if path.suffix == ".c":
                    subprocess.run(["cc", "-c", path, "-o", path.with_name(f"lib_la-{path.stem}.o")], check=True)
            done = subprocess.run([LAYERS, "."], cwd=top, stdout=subprocess.PIPE, text=True, check=False)
        self.assertEqual(done.returncode, bool(done.stdout))
        return done.stdout

    def test_downward_is_fine(self):
        files = {
            "coll/a.h": including("btl/net/b.h") + "\nint allreduce;",
            "btl/net/b.h": including("btl/c.h"),
            "component/d.h": including("mpi.h"),
            "btl/e.c": calling("e", "say", "elsewhere"),
        }
        self.assertEqual(self.check(files), "")

    def test_upward_includes(self):
        for header in ("coll/a.h", "../coll/a.h", "tests/a.h", "mpi.h"):
            self.assertIn(f"btl/b.h:1: btl/ may not include {header}", self.check({"btl/b.h": including(header)}))

    def test_circle_of_folders_whose_files_form_none(self):
        found = self.check({"topo/a.h": including("topo/x/b.h"), "topo/x/c.h": including("topo/d.h")})
        self.assertIn("topo/ -> topo/x/ (topo/a.h:1)\n    topo/x/ -> topo/ (topo/x/c.h:1)", found)

    def test_collective_in_the_core(self):
        self.assertIn("may not name a collective", self.check({"kernels/a.h": "int gyre_Allreduce;"}))

    def test_shortest_circle_of_calls(self):
        calls = {"a": "b", "b": "c", "c": "d", "d": "ab"}
        found = self.check({f"topo/{name}.c": calling(name, *others) for name, others in calls.items()})
        steps = [f"    topo/{caller}.c -> topo/{callee}.c ({callee})" for caller, callee in ("bc", "cd", "db")]
        self.assertEqual(found.splitlines(), ["a circle of calls:", *steps])


unittest.main()
