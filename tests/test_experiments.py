"""Tests of the experiment scripts, which run with `--quick` and are checked against known results."""

import ast
import importlib
import math
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import rnnlab as rl
from experiments import depth, lstm1997
from experiments._cli import run_command_line

REPOSITORY_ROOT = Path(__file__).parents[1]


class ParsedSection:
    """The items of a report section, by type."""

    def __init__(self, items):
        self.figure = next((item for item in items if isinstance(item, Figure)), None)
        self.table = next(item for item in items if isinstance(item, pd.DataFrame))
        self.paragraphs = [item for item in items if isinstance(item, str)]


@pytest.fixture
def run_quick(tmp_path, no_figures):
    """Return a function that runs a script with `--quick` and returns its sections by heading."""

    def run_script(script_name, *arguments):
        module = importlib.import_module(f"experiments.{script_name}")
        report = run_command_line(module.run_experiment, ["--quick", "--out", str(tmp_path), *arguments])
        assert module.__doc__[:10] in (tmp_path / "report.html").read_text(encoding="utf-8")
        sections = {heading: ParsedSection(items) for heading, items in report.items()}
        figure_count = sum(section.figure is not None for section in sections.values())
        assert len(list(tmp_path.glob("*.png"))) == figure_count
        return sections

    return run_script


def get_only_row(table):
    (row,) = table.to_dict("records")
    return row


def test_every_script_has_test_and_gallery_section():
    script_names = {path.stem for path in REPOSITORY_ROOT.glob("experiments/[a-z]*.py")}
    tested_names = re.findall(r'run_quick\("(\w+)"', Path(__file__).read_text(encoding="utf-8"))
    gallery_text = (REPOSITORY_ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    documented_names = re.findall(r"make experiment-([a-z]\w+)", gallery_text)
    assert script_names == set(tested_names) == set(documented_names)


@pytest.mark.parametrize(
    "script_path", sorted(REPOSITORY_ROOT.glob("experiments/*.py")), ids=lambda path: path.stem
)
def test_script_uses_only_public_api(script_path):
    source_code = script_path.read_text(encoding="utf-8")
    assert re.findall(r"(?:from|import) rnnlab.*", source_code) == ["import rnnlab as rl"]
    for node in ast.walk(ast.parse(source_code)):
        if not isinstance(node, ast.Attribute):
            continue
        namespace_name = ast.unparse(node.value)
        if re.fullmatch(r"rl(\.\w+)?", namespace_name):
            namespace = rl if namespace_name == "rl" else getattr(rl, namespace_name.removeprefix("rl."))
            assert node.attr in namespace.__all__


def test_vanishing_linear_network_attains_bound_and_tanh_stays_below(run_quick):
    table = run_quick("vanishing")["Vanishing"].table.set_index("activation")
    np.testing.assert_allclose(table["bound"], table["gain"], rtol=1e-4)
    np.testing.assert_allclose(table.loc["linear", "factor per time step"], [0.5, 3], rtol=1e-4)
    assert (table.loc["tanh", "factor per time step"] < 0.99 * table.loc["tanh", "bound"]).all()


def test_gates_model_with_three_gates_solves_task(run_quick):
    sections = run_quick("gates")
    assert list(sections["Gates"].table["solved"]) == ["1 of 1"]
    assert list(sections["Drivers"].table["solved"]) == ["1 of 1"]
    assert set(sections["Gates"].figure.data["when"]) == {"before", "after"}


def test_horizon_of_gru_reaches_max_length(run_quick):
    row = get_only_row(run_quick("horizon")["Horizon"].figure.data)
    assert (row["horizon"], row["reach"], row["reach_is_bound"]) == (10, 10, True)


def test_truncation_window_of_one_fails_and_diagnostic_recommends_longer(run_quick):
    sections = run_quick("truncation")
    table = sections["Truncation"].table
    assert dict(zip(table["window"], table["solved"], strict=True)) == {"1": "0 of 1", "10": "1 of 1"}
    windows = get_only_row(sections["What the diagnostic asks for"].table)
    assert 5 < windows["10% window, trained"] <= windows["1% window, trained"] <= 10


def test_tricks_orthogonal_and_chrono_initializations_solve_tasks(run_quick):
    sections = run_quick("tricks")
    assert [list(section.table["solved"]) for section in sections.values()] == [["1 of 1"], ["1 of 1"]]


def test_lstm1997_solves_temporal_order_with_published_settings(run_quick):
    assert list(run_quick("lstm1997")["The rule of 1997"].table["solved validation"]) == ["1 of 1"]


def test_lstm1997_head_computes_squared_error_of_sigmoids():
    head = lstm1997.make_temporal_order_task().head
    logits = np.log([[9, 1 / 9, 1 / 9, 1 / 9], [9, 1, 1 / 9, 1 / 9]])  # the sigmoids are 0.9, 0.1 and 0.5
    classes = np.zeros(2, int)
    np.testing.assert_allclose(head.loss(logits, classes), [0.04 / 2, 0.28 / 2], rtol=1e-5)
    assert list(head.correct(logits, classes)) == [True, False]


def test_chorales_loss_on_scales_is_below_half_of_baseline(run_quick):
    row = get_only_row(run_quick("chorales")["Chorales"].table)
    assert float(row["test loss"]) < float(row["baseline"]) / 2


def test_script_reports_missing_data_file_with_exit_code_2(run_quick, capsys):
    with pytest.raises(SystemExit) as exit_info:
        run_quick("chorales", "--data", "missing.json")
    assert exit_info.value.code == 2
    assert "missing.json" in capsys.readouterr().err


def test_depth_gradient_decays_and_bidirectional_model_beats_causal_baseline(run_quick):
    sections = run_quick("depth")
    relative_norms = get_only_row(sections["Depth"].table)
    assert relative_norms["layer1, lag 60"] < relative_norms["layer1, lag 1"] < 1
    row = get_only_row(sections["Directions"].table)
    assert float(row["test loss"]) < float(row["baseline"]) / 10


def test_next_letter_labels_and_baseline_match_definition():
    task = depth.make_next_letter_task(12)
    batch = jax.device_get(jax.jit(task.sample, static_argnums=1)(jax.random.key(0), 500))
    for inputs, labels in zip(batch.inputs.T[:20], batch.targets.T[:20], strict=True):
        expected_labels = [inputs[t:][inputs[t:] != depth.BLANK_TOKEN][0] for t in range(12)]
        assert list(labels) == expected_labels
    blank_fraction = (batch.inputs == depth.BLANK_TOKEN).mean()
    assert task.baseline == pytest.approx(blank_fraction * math.log(4), rel=0.03)


def test_generation_reproduces_waveform_and_text(run_quick):
    sections = run_quick("generation")
    predicted_line, target_line = sections["Waveform"].figure.axes[0].lines
    np.testing.assert_allclose(predicted_line.get_ydata(), target_line.get_ydata(), atol=0.05)
    assert sections["Text"].paragraphs[:3] == ["ROMEO:", "But soft!", "ROMEO:"]
