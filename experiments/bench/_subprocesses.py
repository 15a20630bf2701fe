"""Wall time and peak memory of subprocesses, including start-up, compilation and file output."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[2]
CACHE_DIRECTORY_NAME = "cache"
PEAK_MEMORY_FILENAME = "peak_memory"

# The subprocess records its own peak memory, because on Linux its ru_maxrss starts at the size of its parent.
PEAK_MEMORY_PREAMBLE = f"""
import atexit, pathlib, resource, sys

@atexit.register
def write_peak_memory():
    status_path = pathlib.Path("/proc/self/status")
    if status_path.exists():
        peak_bytes = 1024 * int(status_path.read_text().split("VmHWM:")[1].split()[0])
    else:
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pathlib.Path("{PEAK_MEMORY_FILENAME}").write_text(str(peak_bytes))
"""
RNNLAB_CLI_CODE = "import sys, rnnlab.cli; sys.exit(rnnlab.cli.main())"


class ResourceUsage(NamedTuple):
    seconds: float
    peak_megabytes: float


def measure_python_process(working_directory: Path, code: str, *arguments: str) -> ResourceUsage:
    """Run `code` in a new interpreter whose compilation cache is in `working_directory`."""
    environment = os.environ | {
        "RNNLAB_CACHE": str(working_directory / CACHE_DIRECTORY_NAME),
        "PYTHONPATH": str(REPOSITORY_ROOT),
    }
    command = [sys.executable, "-c", PEAK_MEMORY_PREAMBLE + code, *arguments]
    start_time = time.perf_counter()
    subprocess.run(command, cwd=working_directory, env=environment, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start_time
    peak_bytes = int((working_directory / PEAK_MEMORY_FILENAME).read_text())
    return ResourceUsage(seconds, peak_bytes / 1e6)


def measure_rnnlab_command(working_directory: Path, arguments: str) -> ResourceUsage:
    """Run `rnnlab` with the whitespace-separated `arguments`."""
    return measure_python_process(working_directory, RNNLAB_CLI_CODE, *arguments.split())


def clear_compilation_cache(working_directory: Path) -> None:
    shutil.rmtree(working_directory / CACHE_DIRECTORY_NAME, ignore_errors=True)
