"""The command `python -m experiments.bench [section ...]`."""

import argparse
import importlib
import importlib.metadata
import importlib.util
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm

REPORTED_PACKAGES = ("jax", "flax", "torch", "llvmlite")
DEFAULT_CORE_COUNT = 2


def list_section_names() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if not module.name.startswith("_")]


def describe_environment() -> str:
    installed_packages = filter(importlib.util.find_spec, REPORTED_PACKAGES)
    versions = [f"{name} {importlib.metadata.version(name)}" for name in installed_packages]
    return f"{llvm.get_host_cpu_name()}, {os.cpu_count()} cores; {', '.join(versions)}"


def run_section(name: str, available_cores: list[int] | None) -> None:
    """Run a section in a subprocess, pinned to a prefix of `available_cores` unless that is None."""
    module_name = f"{__package__}.{name}"
    if available_cores is not None:
        # Libraries size their thread pools on import, so the subprocess must inherit its CPU affinity.
        core_count = getattr(importlib.import_module(module_name), "CORE_COUNT", DEFAULT_CORE_COUNT)
        os.sched_setaffinity(0, available_cores[:core_count])
    subprocess.run([sys.executable, "-c", f"from {module_name} import main; main()"], check=True)


def main() -> None:
    valid_names = list_section_names()
    parser = argparse.ArgumentParser(description="Benchmark rnnlab against flax and torch.")
    parser.add_argument("sections", nargs="*", help=f"sections to run (default: {', '.join(valid_names)})")
    section_names = parser.parse_args().sections or valid_names
    for name in section_names:
        if name not in valid_names:
            parser.error(f"unknown section {name!r}; choose from {', '.join(valid_names)}")

    print(describe_environment(), flush=True)
    if sys.platform == "linux":
        available_cores = sorted(os.sched_getaffinity(0))
    else:
        available_cores = None
        print("This platform does not support CPU affinity, so every section uses all cores.", flush=True)
    for name in section_names:
        run_section(name, available_cores)


if __name__ == "__main__":
    main()
