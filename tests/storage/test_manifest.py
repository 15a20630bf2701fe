"""The mapping between rnnlab.json and `Manifest`."""

import json
from dataclasses import replace

import pytest

from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.json_documents import format_json
from rnnlab.storage.manifest import GradientReach, Manifest
from tests.storage.format1.write_fixtures import FIXTURE_DIRECTORY


@pytest.mark.parametrize("name", ["series", "comparison", "horizon", "search"])
def test_manifest_fields_reproduce_fixture_byte_for_byte(name):
    manifest = ExperimentDirectory(FIXTURE_DIRECTORY / name).read_manifest()
    # Without its source document, the manifest is serialized as a new one would be.
    document = replace(manifest, source=None).to_json()
    assert format_json(document) == (FIXTURE_DIRECTORY / name / "rnnlab.json").read_text()


def test_absent_keys_take_defaults():
    manifest = Manifest.from_json({"command": "train", "models": ["gru"]})
    assert manifest.model_labels == ["gru"]
    assert manifest.model_aliases == {}
    assert manifest.superseded_run_ids == []
    assert manifest.gradient_reach is None


def test_gradient_reach_is_stored_as_a_pair():
    manifest = Manifest(gradient_reach={"gru": GradientReach(12, is_lower_bound=True)})
    document = json.loads(format_json(manifest.to_json()))
    assert document["reach"] == {"gru": [12, True]}
    assert Manifest.from_json(document).gradient_reach["gru"].lag == 12
