"""The command `python -m experiments.gpu [section ...] [--rehearse]`."""

import argparse
import os
import sys
import traceback

# torch and the subprocesses share the GPU with this process, so JAX must not preallocate its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax

from experiments.gpu import commands, timing, values
from rnnlab.utils.platform import describe_devices, get_platform

# Each function takes `is_smoke_test`, prints Markdown, and returns whether its checks passed.
SECTIONS = {"values": values.run_section, "commands": commands.run_section, "timing": timing.run_section}


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Check the engines on a GPU against scan, and benchmark them."
    )
    parser.add_argument("sections", nargs="*", help=f"sections to run (default: {', '.join(SECTIONS)})")
    parser.add_argument(
        "--rehearse",
        dest="is_smoke_test",
        action="store_true",
        help="run a smoke test at tiny sizes, on any device",
    )
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"unknown section {name!r}; choose from {', '.join(SECTIONS)}")
    if get_platform() != "gpu" and not arguments.is_smoke_test:
        parser.error('JAX found no GPU. Install its CUDA support with `pip install ".[cuda]"`.')

    print(f"{describe_devices()}; jax {jax.__version__}")
    if arguments.is_smoke_test:
        print("This is a smoke test: its timings are not meaningful, and on a CPU it runs no GPU kernel.")
    failed_sections = []
    for name in arguments.sections or SECTIONS:
        try:
            has_passed = SECTIONS[name](arguments.is_smoke_test)
        except Exception:  # the remaining sections are independent, so they still run
            traceback.print_exc()
            has_passed = False
        if not has_passed:
            failed_sections.append(name)
    if failed_sections:
        sys.exit(f"\nFailed sections: {', '.join(failed_sections)}.")
    print("\nAll checks passed.")


if __name__ == "__main__":
    main()
