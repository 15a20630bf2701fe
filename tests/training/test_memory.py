"""The memory check that precedes training."""

import pytest

from rnnlab.training import memory, resolve_run
from rnnlab.utils.errors import InputError


def test_memory_check_rejects_oversized_runs_and_names_the_settings_to_lower(monkeypatch):
    monkeypatch.setattr(memory, "get_available_bytes", lambda: 10**9)
    assert memory.compute_max_concurrent_runs(resolve_run(hidden=64, batch=16, length=100_000)) >= 1
    with pytest.raises(InputError, match="Lower hidden or params"):
        memory.compute_max_concurrent_runs(resolve_run(hidden=8000, batch=1, length=10))
    with pytest.raises(InputError, match="Lower length, batch or hidden"):
        memory.compute_max_concurrent_runs(resolve_run(batch=100_000, length=100_000))
