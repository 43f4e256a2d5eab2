"""Start jobs and collect what they print."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from survey.plan import Job
from survey.store import Run, SurveyError

MPS_CONTROL = "nvidia-cuda-mps-control"
COMPONENT_PATH = "OMPI_MCA_mca_base_component_path"
ONE_MACHINE = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_SOCKET_IFNAME": "lo"}
SECONDS_TO_END = 5
KEPT_LINES = 12
SOLVER_SECONDS = re.compile(r"\bin ([0-9.]+) s(?:econds)?\b")


def count_gpus() -> int:
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return len(visible.split(","))
    if not shutil.which("nvidia-smi"):
        return 0
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout.count("UUID: GPU")


@contextmanager
def mps_daemon() -> Iterator[dict[str, str]]:
    """Gives the variables that lead to it. No other process knows them, and no setting of the GPU changes."""
    with tempfile.TemporaryDirectory(prefix="gyre-mps-", ignore_cleanup_errors=True) as pipes:
        variables = {"CUDA_MPS_PIPE_DIRECTORY": pipes, "CUDA_MPS_LOG_DIRECTORY": pipes}
        environment = {**os.environ, **variables}
        if not shutil.which(MPS_CONTROL) or subprocess.call([MPS_CONTROL, "-d"], env=environment):
            raise SurveyError(f"--mps: {MPS_CONTROL}, which comes with NVIDIA's driver, did not start")
        try:
            yield variables
        finally:
            ending = ["timeout", str(4 * SECONDS_TO_END), MPS_CONTROL]
            subprocess.run(ending, input=f"quit -t {SECONDS_TO_END}\n", text=True, env=environment, check=False)


def end(process: subprocess.Popen[str]) -> None:
    """A launcher passes SIGTERM on to its ranks."""
    process.terminate()
    try:
        process.wait(SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()


def follow(command: Sequence[str], environment: Mapping[str, str], limit: float, take: Callable[[str], None]) -> int:
    """Hands each line of output to `take`, and returns the exit status."""
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise SurveyError(f"cannot start {command[0]}: {error.strerror}") from error

    def read() -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                take(line.strip())

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        process.wait(limit)
    except subprocess.TimeoutExpired:
        take(f"performance: stopped after {limit:.0f} s (--job-timeout)")
    finally:
        end(process)
        reader.join(SECONDS_TO_END)
    return process.wait()


class Transcript:
    """Sorts the lines of one start of gyre-bench."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.cells = 0
        self.complete = False
        self.messages: list[str] = []

    def take(self, line: str) -> None:
        try:
            if line.startswith('{"mpi"'):
                self.run.header = json.loads(line.removesuffix(', "results": [') + "}")
            elif line.lstrip(",").startswith('{"table"'):
                self.cells += 1
                self.run.cells.append(json.loads(line.lstrip(",")))
            elif line.startswith('], "bad"'):
                self.complete = True
            elif line.strip("-"):
                self.messages.append(line)
        except ValueError:  # another rank wrote into the middle of it
            self.messages.append(line)

    def complaint(self, status: int) -> str:
        return f"exit status {status}: " + " | ".join(list(dict.fromkeys(self.messages))[:KEPT_LINES])


@dataclass
class Site:
    """How jobs start on this machine."""

    launcher: str
    bench: str
    component: Path | None
    peer_mpi: Path | None
    nccl: str | None
    solver: Sequence[str]
    variables: Mapping[str, str]
    one_machine: bool
    cell_timeout: int
    job_timeout: int
    restarts: int

    def rank_variables(self, job: Job) -> dict[str, str]:
        variables = {f"OMPI_MCA_{name}": value for name, value in job.setup.mca.items()}
        if job.setup.library == "gyre" and self.component:
            variables[COMPONENT_PATH] = f"{self.component}:SYSTEM_DEFAULT"
        if job.setup.library == "peer":
            folders = [f"{self.peer_mpi}/lib", os.environ.get("LD_LIBRARY_PATH", "")]
            variables["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        if self.one_machine:
            variables |= {"UCX_TLS": "self,sm,cuda"} if job.setup.library == "peer" else ONE_MACHINE
        return {**variables, **self.variables}

    def command(self, job: Job) -> list[str]:
        """Settings reach the ranks through env(1), which works under any launcher."""
        words = [*shlex.split(self.launcher.replace("{ranks}", str(job.ranks))), "env"]
        if job.setup.library == "peer" and not self.one_machine:
            # Only an mpirun that is called by its whole path tells the other nodes where its daemon is.
            words[0] = shutil.which(words[0], path=f"{self.peer_mpi}/bin") or words[0]
        words += [f"{name}={value}" for name, value in self.rank_variables(job).items()]
        if job.solver:
            return [*words, *self.solver]
        nccl = ["--nccl", self.nccl] if self.nccl else []
        return [*words, self.bench, "--json", "--timeout", str(self.cell_timeout), *nccl, *job.arguments]

    def environment(self, job: Job, mps: Mapping[str, str]) -> dict[str, str]:
        environment = {**os.environ, **mps}
        if job.setup.library == "peer":
            environment["PATH"] = f"{self.peer_mpi}/bin:{environment['PATH']}"
            environment.pop(COMPONENT_PATH, None)
        return environment

    def run_solver(self, job: Job, mps: Mapping[str, str], run: Run) -> None:
        transcript, start = Transcript(run), time.monotonic()
        status = follow(self.command(job), self.environment(job, mps), self.job_timeout, transcript.take)
        if status != 0:
            run.errors.append(transcript.complaint(status))
            return
        run.header = {"ranks": job.ranks, "whole_s": time.monotonic() - start, "output": transcript.messages[-3:]}
        if own := SOLVER_SECONDS.search("\n".join(transcript.messages)):
            run.header["solve_s"] = float(own[1])

    def run_bench(self, job: Job, mps: Mapping[str, str], run: Run) -> None:
        """After a crash or a hang, goes on with the next measurement."""
        skip, deadline = 0, time.monotonic() + self.job_timeout
        for _ in range(1 + self.restarts):
            transcript = Transcript(run)
            command = [*self.command(job), "--skip", str(skip)]
            status = follow(command, self.environment(job, mps), deadline - time.monotonic(), transcript.take)
            if transcript.complete:
                break
            run.errors.append(transcript.complaint(status))
            skip += transcript.cells + 1
            if not run.header or time.monotonic() >= deadline:
                break
        if run.header and run.header["gyre"] != (job.setup.library == "gyre"):
            run.errors.append("gyre was loaded" if run.header["gyre"] else "gyre was not loaded: see --component")
            run.cells, run.header = [], {}

    def run(self, job: Job, mps: Mapping[str, str], run: Run) -> None:
        run.command, start = shlex.join(self.command(job)), time.monotonic()
        (self.run_solver if job.solver else self.run_bench)(job, mps, run)
        run.seconds = round(time.monotonic() - start, 1)
