"""Find things in a build folder, and gather them for another machine."""

from __future__ import annotations

import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from runner.case import SOURCE

MANIFEST = Path("tests/manifest")
EMULATOR = Path("tests/emulator/.libs")
COMPONENT = "mca_coll_gyre.so"
CORE = "libgyre-*.so"


class SetupError(Exception):
    """No test can run."""


def libraries_of(binary: Path, pattern: str) -> list[str]:
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=False).stdout
    return re.findall(rf"^\s*(?:{pattern})\.so\S* => (/\S+)", listing, re.MULTILINE)


@dataclass(frozen=True)
class OpenMpi:
    """The Open MPI that configure chose."""

    version: str
    programs: str
    libraries: str

    @property
    def major(self) -> int:
        return int(self.version.split(".")[0])

    @property
    def is_the_systems(self) -> bool:
        return self.programs == "/usr/bin"


@dataclass
class Build:
    folder: Path
    prefix: Path | None = None  # the component, the core and the emulator come from this installation

    @cached_property
    def manifest(self) -> dict[str, list[str]]:
        """Automake's TESTS under "tests", and every program that `make test-programs` builds under "programs"."""
        if (self.folder / "Makefile").exists():
            subprocess.run(["make", "-s", "-C", self.folder, MANIFEST], stdout=subprocess.DEVNULL, check=False)
        if not (self.folder / MANIFEST).exists():
            raise SetupError(f"{self.folder} is not a configured build folder: give one with --build")
        lines = [line.split() for line in (self.folder / MANIFEST).read_text().splitlines()]
        return {words[0]: words[1:] for words in lines}

    @cached_property
    def ompi(self) -> OpenMpi:
        return OpenMpi(*self.manifest["ompi"])

    @cached_property
    def component(self) -> Path:
        return (self.prefix / "lib/openmpi" if self.prefix else self.folder / ".libs") / COMPONENT

    @cached_property
    def product(self) -> list[Path]:
        """The component and the core, which it finds if the two are put in one folder."""
        return [self.component, *(self.prefix / "lib" if self.prefix else self.folder / ".libs").glob(CORE)]

    @cached_property
    def emulator(self) -> Path:
        folder = self.prefix / "lib/gyre/emulator" if self.prefix else self.folder / EMULATOR
        if not (folder / "libcuda.so.1").exists():
            raise SetupError(f"the emulator is not in {folder}: run make -C {self.folder} test-programs")
        return folder

    @cached_property
    def sanitizers(self) -> list[str]:
        """The libraries that a program from elsewhere must preload before it can open the component."""
        return libraries_of(self.component, "libasan|libtsan")

    def pack(self, target: Path, programs: set[str], tests: list[str]) -> None:
        """Make `target` a small source folder with stripped binaries in target/build."""
        junk = shutil.ignore_patterns("__pycache__", "*.[ch]", "*.cc", "*.cpp", "*.cu*", "*.[fF]90", "*.inc", ".*")
        shutil.copytree(SOURCE / "tests", target / "tests", ignore=junk, dirs_exist_ok=True)
        build = target / "build"
        copies = {build / name: self.folder / name for name in programs if (self.folder / name).exists()}
        copies |= {build / ".libs" / path.name: path for path in self.product}
        copies |= {build / EMULATOR / path.name: path for path in self.emulator.glob("*.so.1")}
        for original in list(copies.values()):
            copies |= {build / "lib" / Path(path).name: Path(path) for path in libraries_of(original, "libcmocka")}
        for copy, original in copies.items():
            if not original.exists():
                raise SetupError(f"{original} is not built: run make -C {self.folder} test-programs")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, copy)
            subprocess.run(["strip", "--strip-debug", copy], stderr=subprocess.DEVNULL, check=False)
        manifest = {**self.manifest, "tests": tests}
        (build / MANIFEST).write_text("".join(f"{key} {' '.join(words)}\n" for key, words in manifest.items()))
