"""Tests of `Task` and of the registry of built-in tasks."""

import inspect
from dataclasses import replace

import pytest

import rnnlab as rl


def build_untraceable_task():
    def sample_batch(key, batch_size):
        raise AssertionError("sample_batch must not be called")

    return rl.Task(sample_batch, rl.heads.categorical(4), baseline=1.38629, symbols=6)


def test_task_repr_does_not_call_sampler():
    expected = "Task(output_size=4, target_at='end', symbols=6, baseline=1.386 nats)"
    assert repr(build_untraceable_task()) == expected


def test_task_repr_accepts_invalid_fields():
    task = replace(build_untraceable_task(), head="mse", baseline=None)
    assert repr(task) == "Task(head='mse', baseline=None)"


def test_is_solved_returns_none_without_criterion():
    assert build_untraceable_task().is_solved(rl.tasks.Score(loss=0.0, accuracy=1.0)) is None


@pytest.mark.parametrize("name", rl.tasks.TASKS)
def test_registered_factory_is_exported_with_one_line_summary(name):
    factory = rl.tasks.TASKS[name]
    summary = inspect.getdoc(factory).split("\n\n")[0]
    assert getattr(rl.tasks, name) is factory
    assert name in rl.tasks.__all__
    assert "\n" not in summary
