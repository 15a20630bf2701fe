import html

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

import rnnlab as rl
from rnnlab.cli import main
from tests.small_configs import CUSTOM_CELL_SOURCE, SMALL_RUN, format_flags

COMMON_SECTIONS = {
    "flow",
    "parts",
    "truncation",
    "lyapunov",
    "singular_values",
    "eigenvalues",
    "bound",
    "kernel",
}
GATE_SECTIONS = {"gates", "time_scales", "cell_path"}


def run_flow(*arguments):
    return main(["flow", *map(str, arguments)])


def read_log10_medians(output_directory, model_label):
    table = pd.read_csv(output_directory / "flow.csv")
    assert list(table)[:3] == ["model", "lag", "log10_median"]
    return table[table["model"] == model_label].set_index("lag")["log10_median"]


def list_file_stems(directory, extension):
    return {path.stem for path in directory.glob(f"*.{extension}")}


def test_flow_matches_closed_form_for_custom_and_overflowing_models(tmp_path, capsys):
    (tmp_path / "<b>$.py").write_text(CUSTOM_CELL_SOURCE)
    custom_model = f"{tmp_path}/<b>$.py:leaky"
    exploding_model = "srn:hidden=4,activation=linear,init=orthogonal,gain=10.0"
    output_directory = tmp_path / "out"
    flags = format_flags({"task": "adding", "length": 1000, "seeds": 2, "batch": 2, "out": output_directory})
    assert run_flow("--models", custom_model, exploding_model, *flags) == 0

    assert_allclose(np.diff(read_log10_medians(output_directory, custom_model)), np.log10(0.5), atol=1e-5)
    assert_allclose(
        read_log10_medians(output_directory, exploding_model), np.log10(2) + np.arange(1, 1001), atol=1e-3
    )
    assert pd.read_csv(output_directory / "flow.csv")["examples"].eq(4).all()
    assert_allclose(pd.read_csv(output_directory / "time_scales.csv")["time_scale"], 1 / np.log(2), rtol=1e-5)
    stdout = capsys.readouterr().out
    assert "vanishing at a factor of 0.5 per time step" in stdout
    assert "exploding at a factor of 10 per time step" in stdout

    report_html = (output_directory / "report.html").read_text()
    assert "<b>" not in report_html
    for sentence in (
        f"{exploding_model}: the model has no gates.",
        "the sum of the last outputs is used as the loss",
        "last 200 time steps",
    ):
        assert sentence in html.unescape(report_html)
    assert list_file_stems(output_directory, "png") == COMMON_SECTIONS | GATE_SECTIONS
    assert list_file_stems(output_directory, "csv") == COMMON_SECTIONS | GATE_SECTIONS
    assert not jax.config.read("jax_disable_most_optimizations")


def test_flow_analyzes_trained_run_at_another_length(tmp_path, capsys):
    assert main(["train", *format_flags(SMALL_RUN), "--out", str(tmp_path)]) == 0
    training_report = (tmp_path / "report.html").read_text()
    assert run_flow(tmp_path, "--length", 9, "--batch", 3) == 0
    assert (tmp_path / "report.html").read_text() == training_report
    assert list_file_stems(tmp_path / "flow", "png") == COMMON_SECTIONS | GATE_SECTIONS | {"training_flow"}

    trained = rl.load(tmp_path)
    batch = trained.task_with_data(length=9).source.sample_batch(jax.random.key(0), 0, 3, 0)
    expected = rl.diagnostics.flow(rl.diagnostics.probe_task(trained.predictor, trained.params, batch))
    assert_allclose(read_log10_medians(tmp_path / "flow", "gru"), expected.log10_median, atol=1e-5)

    assert run_flow(tmp_path, "--out", tmp_path) == 2
    assert "training runs" in capsys.readouterr().err


def test_flow_matches_closed_form_for_torch_weights(tmp_path, capsys):
    # The biases keep every ReLU active, so the network is linear.
    state_dict = {
        "weight_ih_l0": np.zeros((4, 3)),
        "weight_hh_l0": np.eye(4) / 4,
        "bias_ih_l0": np.ones(4),
        "bias_hh_l0": np.ones(4),
    }
    save_file(state_dict, tmp_path / "net.safetensors")
    flags = ("--weights", tmp_path / "net.safetensors", "--out", tmp_path / "out")
    assert run_flow(*flags) == 2
    assert "tanh or relu" in capsys.readouterr().err
    assert run_flow(*flags, "--nonlinearity", "relu", "--task", "adding") == 2
    assert "expect 3 input features, but the task adding has 2" in capsys.readouterr().err

    assert run_flow(*flags, "--nonlinearity", "relu", "--length", 300) == 0
    expected = np.log10(2) - np.arange(1, 301) * np.log10(4)
    assert_allclose(read_log10_medians(tmp_path / "out", "net"), expected, atol=1e-5)
    assert "the output does not depend on the inputs" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--models lsmt", "Did you mean 'lstm'"),
        ("--length 0", "length must be"),
        ("--seeds 0", "seeds must be"),
        ("--loss-step 3", "a target at every time step"),
        ("--models custom.py:broken", "KeyError"),
        ("--weights missing.safetensors", "No such file"),
        ("--weights missing.safetensors --hidden 3", "hidden cannot be used with weights"),
        ("missing", "No such directory"),
        (". --models srn", "models cannot be used with a trained run"),
        ("--out custom.py/x", "is a file"),
        ("--task adding --length 10000000 --hidden 4000", "GB"),
    ],
)
def test_flow_rejects_invalid_input_with_one_line(flags, expected_message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "custom.py").write_text(CUSTOM_CELL_SOURCE)
    assert run_flow(*flags.split()) == 2
    (error_line,) = capsys.readouterr().err.splitlines()
    assert expected_message in error_line
    assert not (tmp_path / "runs").exists()
