"""Conformance tests that every registered codec must pass."""

import json
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.tasks.codec import GenerationCodec, TraceCodec
from rnnlab.tasks.datasets.passthrough import PassthroughCodec
from rnnlab.tasks.datasets.registry import CODECS, get_codec, restore_task

VALUES = np.random.default_rng(0).normal(size=(30, 4, 2))
LABELS = np.arange(30) % 3

TASK_BUILDERS = {
    "text": lambda: rl.tasks.text(Path(__file__), unit="word"),
    "music": lambda: rl.tasks.music([[[60], [62, 65]]] * 3),
    "waveform": lambda: rl.tasks.waveform(8),
    "images": lambda: rl.tasks.images((VALUES, LABELS, VALUES, LABELS), permuted=True),
    "series": lambda: rl.tasks.series(np.where(VALUES[:, 0] > 1, np.nan, VALUES[:, 0]), "column1", mixture=2),
    "arrays": lambda: rl.tasks.arrays((VALUES, LABELS)),
}


def test_every_codec_has_task_builder():
    assert TASK_BUILDERS.keys() == CODECS.keys()


@pytest.mark.parametrize("kind", TASK_BUILDERS)
def test_codec_round_trips_json_and_restores_task(kind):
    task = TASK_BUILDERS[kind]()
    serialized_encoding = json.dumps(task.encoding)
    restored_task = restore_task(json.loads(serialized_encoding))
    assert json.dumps(restored_task.encoding) == serialized_encoding
    assert task.encoding == json.loads(serialized_encoding)

    codec = get_codec(restored_task)
    assert type(codec) is CODECS[kind]
    assert codec == get_codec(task)
    with pytest.raises(FrozenInstanceError):
        codec.KIND = "other"
    assert isinstance(codec, GenerationCodec) == (task.feedback is not None or kind == "waveform")
    assert isinstance(codec, TraceCodec) == (kind in ("series", "waveform"))

    expected_inputs = task.infer_batch_shapes().inputs
    restored_inputs = restored_task.infer_batch_shapes().inputs
    assert restored_inputs.shape[2:] == expected_inputs.shape[2:]
    assert restored_inputs.dtype == expected_inputs.dtype


def test_restore_task_rejects_unknown_kind():
    with pytest.raises(rl.InputError, match="Unknown encoding kind 'txt'. Did you mean 'text'"):
        restore_task({"kind": "txt"})


@pytest.mark.parametrize("encoding", [{}, {"kind": "custom"}])
def test_get_codec_returns_passthrough_for_unregistered_task(encoding):
    task = replace(rl.tasks.adding(), encoding=encoding)
    assert isinstance(get_codec(task), PassthroughCodec)
    assert not isinstance(get_codec(task), GenerationCodec)
