"""A private MPS daemon, which changes no setting of the GPU."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from runner.build import SetupError

CONTROL = "nvidia-cuda-mps-control"
SECONDS_TO_QUIT = 30


@contextmanager
def private_mps() -> Iterator[None]:
    if not shutil.which(CONTROL):
        raise SetupError(f"--mps needs {CONTROL}, which comes with NVIDIA's driver")
    with tempfile.TemporaryDirectory(prefix="gyre-mps-", ignore_cleanup_errors=True) as folder:
        os.environ["CUDA_MPS_PIPE_DIRECTORY"] = os.environ["CUDA_MPS_LOG_DIRECTORY"] = folder
        if subprocess.run([CONTROL, "-d"], check=False).returncode != 0:
            raise SetupError(f"{CONTROL} -d failed")
        try:
            yield
        finally:
            subprocess.run([CONTROL], input=b"quit\n", timeout=SECONDS_TO_QUIT, check=False)
