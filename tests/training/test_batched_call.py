"""Runs under `vmap` on several devices. The device count is fixed when JAX starts, hence the subprocess."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_runs_sharded_over_four_devices_equal_single_runs():
    xla_flags = os.environ["XLA_FLAGS"] + " --xla_force_host_platform_device_count=4"
    subprocess.run(
        [sys.executable, "-m", "tests.training.sharded_training"],
        env=os.environ | {"XLA_FLAGS": xla_flags},
        cwd=REPOSITORY_ROOT,
        check=True,
        timeout=300,
    )
