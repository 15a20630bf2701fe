"""The dependence of the run id and the compilation key on settings, data and custom code."""

import jax.numpy as jnp
import pytest

import rnnlab as rl
from rnnlab.config.settings import TRAINING_SETTINGS
from rnnlab.training import resolve_run
from rnnlab.training.identity import STORED_SETTINGS
from tests.small_configs import CUSTOM_CELL_SOURCE


def test_every_training_setting_is_stored():
    assert set(STORED_SETTINGS) == set(TRAINING_SETTINGS)


def test_id_depends_on_resolved_values_other_than_steps():
    explicit_run = resolve_run(model="LSTM:hidden=8", task="temporal_order:length=100")
    assert explicit_run.id == resolve_run(hidden=8, steps=5).id
    assert resolve_run(hidden=8, lr=0.5).id != resolve_run(hidden=8).id


def test_id_depends_on_steps_only_on_request():
    run = resolve_run(steps=5)
    swept_run = run.include_steps_in_id()
    assert swept_run.id_includes_steps
    assert swept_run.id not in (run.id, resolve_run(steps=6).include_steps_in_id().id)
    assert swept_run.exclude_steps_from_id().id == run.id


def test_id_depends_on_data_content_and_not_on_its_path(tmp_path):
    run_ids = []
    for file_name, text in (("a", "to be or not "), ("b", "to be or not "), ("c", "or not to be ")):
        (tmp_path / file_name).write_text(text * 300)
        run_ids.append(resolve_run(task="text", data=tmp_path / file_name).id)
    assert run_ids[0] == run_ids[1] != run_ids[2]


def test_id_depends_on_custom_cell_computation_and_not_on_comments(tmp_path):
    source_path = tmp_path / "custom.py"
    commented_source = f"# a comment\n{CUSTOM_CELL_SOURCE}"
    modified_source = CUSTOM_CELL_SOURCE.replace("jnp.tanh", "jnp.sin")
    run_ids = []
    for source in (CUSTOM_CELL_SOURCE, commented_source, modified_source):
        source_path.write_text(source)
        run_ids.append(resolve_run(model=f"{source_path}:leaky").id)
    assert run_ids[0] == run_ids[1] != run_ids[2]


def test_id_and_compilation_key_depend_on_custom_task_tolerance():
    def sample_zeros(key, batch_size):
        return rl.Batch(jnp.zeros((3, batch_size, 1)), jnp.zeros((batch_size, 1)))

    strict_run = resolve_run(task=rl.Task(sample_zeros, rl.heads.regression(1, 0.01), 1.0))
    lenient_run = resolve_run(task=rl.Task(sample_zeros, rl.heads.regression(1, 0.5), 1.0))
    assert strict_run.id != lenient_run.id
    assert strict_run.compilation_key != lenient_run.compilation_key


@pytest.mark.parametrize(
    ("first_settings", "second_settings", "expected_equal"),
    [
        ({"lr": 0.1}, {"lr": 0}, True),
        ({"patience": 1}, {"patience": 2}, True),
        ({"dropout": 0.1}, {"dropout": 0.2}, True),
        ({"dropout": 0.1}, {"dropout": 0}, False),
        ({"batch": 1}, {"batch": 2}, False),
        ({"gain": 0.5}, {"gain": 2}, True),
        ({"gain": 0.5}, {}, False),
    ],
)
def test_compilation_key_follows_the_role_of_each_setting(first_settings, second_settings, expected_equal):
    first_key = resolve_run(model="srn", **first_settings).compilation_key
    second_key = resolve_run(model="srn", **second_settings).compilation_key
    assert (first_key == second_key) == expected_equal
