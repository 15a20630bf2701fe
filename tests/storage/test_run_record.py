"""The contents of run.json, and their mapping to `RunRecord`."""

import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest

import rnnlab as rl
from rnnlab.storage.json_documents import format_json
from rnnlab.storage.run_record import RunRecord, read_record
from tests.small_configs import CUSTOM_CELL_SOURCE, SMALL_RUN
from tests.storage.format1.write_fixtures import FIXTURE_DIRECTORY

MINIMAL_RECORD = {"id": "a", "origin": "b", "identity": {}, "settings": {}, "about": {}, "result": None}


def test_record_stores_format_versions_engine_and_device(trained_model):
    document = json.loads((trained_model.folder / "run.json").read_text())
    assert document["format"] == 1
    assert document["versions"]["jax"] == jax.__version__
    assert document["about"]["engine_used"] == "scan"
    assert document["about"]["device"] == "cpu"


def test_new_record_has_format1_key_order(trained_model):
    fixture_path = min(FIXTURE_DIRECTORY.glob("series/runs/*/run.json"))
    expected = json.loads(fixture_path.read_text())
    actual = json.loads((trained_model.folder / "run.json").read_text())
    assert list(actual) == list(expected)
    for key in ("about", "versions", "result", "model"):
        assert list(actual[key]) == list(expected[key])


def test_fixture_records_round_trip_byte_for_byte():
    paths = list(FIXTURE_DIRECTORY.glob("*/runs/*/run.json"))
    assert paths
    for path in paths:
        assert format_json(read_record(path.parent).to_json()) == path.read_text()


def test_record_with_only_required_keys_loads(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(MINIMAL_RECORD))
    record = read_record(tmp_path)
    assert (record.run_id, record.origin_id) == ("a", "b")
    assert record.status is None
    assert record.validation_loss is None
    with pytest.raises(rl.InputError, match="has no 'model' key"):
        record.get_component("model")


def test_modified_record_preserves_unknown_keys_and_key_order():
    component = {"comment": 2, "shipped": True, "name": "gru", "options": {}}
    document = {"comment": 1, "model": component, **MINIMAL_RECORD}
    rewritten_document = replace(RunRecord.from_json(document), origin_id="c").to_json()
    assert list(rewritten_document.items())[: len(document)] == list((document | {"origin": "c"}).items())
    assert list(rewritten_document["model"]) == list(component)


@pytest.mark.parametrize("corrupt_content", [lambda content: content[:-20], lambda content: b"{}"])
def test_corrupt_record_is_reported(tmp_path, trained_model, corrupt_content):
    path = trained_model.folder / "run.json"
    path.write_bytes(corrupt_content(path.read_bytes()))
    with pytest.raises(rl.InputError, match="run.json is corrupt"):
        rl.load(tmp_path)
    with pytest.raises(rl.InputError, match="run.json is corrupt"):
        rl.train(out=tmp_path, **SMALL_RUN | {"steps": 60})


def test_later_format_is_rejected(tmp_path, trained_model):
    path = trained_model.folder / "run.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(rl.InputError, match="from a later rnnlab"):
        rl.load(tmp_path)


@pytest.mark.usefixtures("no_figures")
def test_source_path_inside_experiment_directory_is_not_executed(tmp_path):
    source_path = tmp_path / "custom.py"
    source_path.write_text(CUSTOM_CELL_SOURCE)
    trained_model = rl.train(out=tmp_path / "out", **SMALL_RUN | {"model": f"{source_path}:leaky:leak=0.9"})
    run_directory = trained_model.folder
    np.testing.assert_array_equal(
        rl.load(run_directory).params["model"]["w"], trained_model.params["model"]["w"]
    )

    moved_path = shutil.move(source_path, run_directory / "custom.py")
    record_path = run_directory / "run.json"
    record_path.write_text(record_path.read_text().replace(str(source_path), str(moved_path)))
    with pytest.raises(rl.InputError, match="Cannot execute (model|task) .* from"):
        rl.load(run_directory)
    step = rl.load(run_directory, model=f"{moved_path}:leaky").model.step
    _, output = step({"w": np.zeros((1, 1))}, np.ones((1, 1)), np.ones((1, 1)))
    np.testing.assert_allclose(output, 0.9)
