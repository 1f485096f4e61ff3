"""Run the command line in a new process, and measure it."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """Peak resident memory, with whatever pages of the index were mapped."""
    output: str


def lookalike(*words: object) -> Run:
    """Run a command that must succeed. It needs Linux or macOS."""
    command, start = [sys.executable, "-m", "lookalike", *map(str, words)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6, output)
