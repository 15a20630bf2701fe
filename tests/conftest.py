import os
import tempfile

# The tests spend most of their time compiling tiny programs, and must not use the user's cache directory.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
_cache_directory = tempfile.TemporaryDirectory(prefix="rnnlab-tests-")
os.environ["RNNLAB_CACHE"] = _cache_directory.name

import hypothesis  # noqa: E402
import jax  # noqa: E402
import pytest  # noqa: E402

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """Skip the experiment report, which takes longer than a small run and is tested separately."""
    monkeypatch.setattr("rnnlab.reporting.experiment_report.write_experiment_report", lambda results: None)
