"""Smoke tests that keep the benchmark code consistent with the library's internal interfaces."""

import importlib
from pathlib import Path

import pytest

from experiments.bench._flax_training import build_flax_benchmarks
from experiments.bench._framework_comparison import SpeedupTarget
from experiments.bench._rnnlab_training import build_rnnlab_benchmark
from experiments.bench._workload import Workload

REPOSITORY_ROOT = Path(__file__).parents[1]
SECTION_PATHS = sorted(REPOSITORY_ROOT.glob("experiments/*/[a-z]*.py"))
TINY_WORKLOAD = Workload("gru", hidden_size=4, sequence_length=3, batch_size=16)


@pytest.mark.parametrize(
    "module_name", [f"experiments.{path.parent.name}.{path.stem}" for path in SECTION_PATHS]
)
def test_section_imports_and_has_entry_point(module_name):
    module = importlib.import_module(module_name)
    assert hasattr(module, "main") or hasattr(module, "run_section")


def test_training_benchmarks_run_updates():
    benchmarks = [
        build_rnnlab_benchmark(TINY_WORKLOAD, "scan"),
        *build_flax_benchmarks(TINY_WORKLOAD).values(),
    ]
    assert len(benchmarks) == 2
    for run_updates in benchmarks:
        run_updates(2)


def test_speedup_target_accepts_roofline_only_if_enabled():
    assert SpeedupTarget(2).is_met(speedup=2.0, roofline_ratio=9.0)
    assert not SpeedupTarget(2).is_met(speedup=1.5, roofline_ratio=1.1)
    assert SpeedupTarget(2, accepts_roofline=True).is_met(speedup=1.5, roofline_ratio=1.1)
