"""Defaults and conflicts in the resolution of settings."""

import re
from dataclasses import replace

import pytest

import rnnlab as rl
from rnnlab.training import resolve_run
from rnnlab.utils.errors import InputError


@pytest.fixture
def text_settings(tmp_path):
    text_path = tmp_path / "corpus.txt"
    text_path.write_text("to be or not to be " * 200)
    return {"task": "text", "data": text_path}


def test_gated_cells_default_to_chrono_if_the_task_has_a_horizon(text_settings):
    assert resolve_run(model="gru", length=300).initialisation == "chrono 300, uniform"
    assert resolve_run(model="lstm:forget_bias=2", length=300).initialisation == "forget bias 2, uniform"
    assert resolve_run(model="lstm", **text_settings).initialisation == "forget bias 1, uniform"


def test_task_defaults_are_unconverted_and_yield_to_user_settings():
    task = replace(rl.tasks.adding(6), defaults={"clip": 2, "batch": 5, "lr": 0.5, "hidden": 7})
    run = resolve_run(task=task, lr="0.01", batch="none")
    assert (run.config.clip, run.config.batch, run.config.lr, run.config.steps) == (2, 5, 0.01, 2000)
    assert isinstance(run.identity["clip"], int)
    assert run.hyperparameters.clip.dtype == float
    assert run.model_spec.options["hidden"] == 7
    assert resolve_run(task=task, hidden=32).model_spec.options["hidden"] == 32


def test_stream_length_defaults_to_the_stride(text_settings):
    sliding_run = resolve_run(**text_settings, window=20, stride=5)
    assert sliding_run.labels.length == 5
    assert sliding_run.truncation == (20, 5)
    assert resolve_run(**text_settings, window=20).id == resolve_run(**text_settings, length=20).id


def test_stream_rejects_partial_strides_and_bidirectional_models(text_settings):
    with pytest.raises(InputError, match=re.escape("length must be a multiple of the stride (20), got 30")):
        resolve_run(**text_settings, length=30, window=20)
    with pytest.raises(InputError, match="inputs would include its targets"):
        resolve_run(**text_settings, model="gru:bidirectional=true")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": 8, "params": 1000}, "hidden (8) and params (1000) both determine"),
        ({"params": 2}, "cannot match params (2)"),
        (
            {"model": "lstm:hidden=8", "hidden": 16},
            "hidden would have no effect: each model and task (lstm:hidden=8, ",
        ),
        ({"data": "x.txt"}, "data would have no effect"),
        ({"decay_steps": 9}, "decay_steps (9) would have no effect"),
        ({"stride": 3}, "stride (3) requires window"),
        ({"window": 3, "stride": 4}, "stride must be at most window (3), got 4"),
        ({"window": 3, "model": "gru:bidirectional=true"}, "window (3) cannot be used with a bidirectional"),
        ({"window": 3, "regulariser": 1}, "regulariser (1.0) requires the gradient of the full sequence"),
        ({"forget_bais": 1}, "Did you mean 'forget_bias'"),
        ({"lr": -1}, "lr must be at least 0"),
    ],
)
def test_resolver_rejects_invalid_and_conflicting_settings(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve_run(**settings)
