"""Tests of generation with the command line's options."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.inference.export import generate_output
from rnnlab.inference.midi import encode_midi
from rnnlab.tasks.datasets.registry import restore_task
from tests.inference.helpers import build_linear_model, wrap_as_trained

TASKS = {
    "text": restore_task({"kind": "text", "unit": "character", "symbols": ["a", "b"]}),
    "music": restore_task({"kind": "music"}),
    "series": rl.tasks.series({"sales": np.arange(30.0)}),
    "waveform": restore_task({"kind": "waveform", "length": 2, "mean": 10.0, "scale": 2.0}),
    "adding": rl.tasks.adding(),
    "copy": replace(rl.tasks.copy(), feedback=lambda targets, inputs: targets),
}


def build_trained_model(task_name, bias=0.0):
    return wrap_as_trained(build_linear_model(TASKS[task_name], bias=bias), task_name)


def test_text_output_continues_prompt_text_or_file(tmp_path):
    trained = build_trained_model("text", bias=np.array([0, 60]))
    path = tmp_path / "prompt.txt"
    path.write_text("ba")
    assert generate_output(trained, prompt_text="aa", steps=2) == "aabb\n"
    assert generate_output(trained, prompt_file=str(path), steps=2) == "babb\n"


def test_music_output_is_json_or_midi_by_suffix():
    trained = build_trained_model("music", bias=np.where(np.arange(21, 109) == 60, 30, -30))
    assert generate_output(trained, steps=2) == "[[[60], [60]]]\n"
    assert generate_output(trained, steps=2, output_path=Path("piece.MID")) == encode_midi([[60], [60]])


@pytest.mark.parametrize(
    ("task_name", "expected_values"), [("series", {"sales": [29, 29]}), ("waveform", {"value": [10, 10]})]
)
def test_numeric_output_is_table_of_steps_and_values(task_name, expected_values):
    table = generate_output(build_trained_model(task_name), steps=2)
    assert table.to_dict("list") == {"step": [1, 2], **expected_values}


@pytest.mark.parametrize(
    ("task_name", "options", "message"),
    [
        ("music", {"prompt_text": "a"}, "--prompt='a' requires the task 'text', got 'music'. Pass the music"),
        (
            "series",
            {"prompt_text": "a"},
            "--prompt='a' requires the task 'text', got 'series'. Pass the series",
        ),
        ("waveform", {"prompt_file": "clip.wav"}, "prompt must be None for the task 'waveform'"),
        ("text", {"output_path": Path("text.mid")}, "--out text.mid, requires the task 'music', got 'text'"),
        ("adding", {}, "generate requires a next-step prediction task"),
        ("copy", {}, "generate in Python"),
    ],
)
def test_generate_output_rejects_options_that_task_does_not_support(task_name, options, message):
    with pytest.raises(rl.InputError, match=message):
        generate_output(build_trained_model(task_name), **options)
