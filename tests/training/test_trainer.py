"""Sharing of compiled code between runs."""

from unittest import mock

from rnnlab.training import train_step
from tests.training.helpers import train_small_run


def test_runs_that_differ_in_traced_values_share_one_compilation(monkeypatch):
    run_updates_spy = mock.Mock(wraps=train_step.run_updates)
    monkeypatch.setattr(train_step, "run_updates", run_updates_spy)
    base_settings = {"hidden": 3, "forget_bias": 1, "gain": 1}
    override_sets = [
        {},
        {"seed": 1},
        {"lr": 0.1},
        {"clip": 0.01},
        {"forget_bias": -2},
        {"gain": 0.1},
        {"warmup": 9},
    ]
    valid_losses = set()
    for overrides in override_sets:
        _, checkpoint = train_small_run(**base_settings | overrides)
        valid_losses.add(checkpoint.result.valid_loss)
    assert run_updates_spy.call_count == 1
    assert len(valid_losses) == len(override_sets)
