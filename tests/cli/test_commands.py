import subprocess
import sys

import pandas as pd
import pytest

import rnnlab as rl
from rnnlab.cli import COMMANDS, main
from rnnlab.config.settings import SETTINGS
from rnnlab.config.validation import get_keyword_parameters
from tests.small_configs import SMALL_RUN, format_flags

LEADING_COLUMNS = [
    "model",
    "seed",
    "status",
    "steps",
    "params",
    "valid_loss",
    "test_loss",
    "baseline_loss",
    "solved",
]


def test_compare_shows_that_gru_learns_and_srn_does_not(tmp_path, capsys):
    command = "compare --models srn gru --length 60 --seeds 2 --lr 0.01 0.03 --widen 0 --steps 400 --out"
    assert main([*command.split(), str(tmp_path)]) == 0
    output = capsys.readouterr()
    rows = {line.split()[0]: line for line in output.out.splitlines() if line.startswith((" srn", " gru"))}
    for expected in ("0 of 2", "> 400", "1.386"):
        assert expected in rows["srn"]
    for expected in ("2 of 2", "chrono 60", "1,172"):
        assert expected in rows["gru"]
    assert output.err == ""  # There is no progress bar when standard error is not a terminal.

    table = pd.read_csv(tmp_path / "results.csv")
    assert list(table)[: len(LEADING_COLUMNS)] == LEADING_COLUMNS
    assert len(table) == 8
    flow_table = pd.read_csv(tmp_path / "gradient_flow.csv")
    log10_norms = flow_table.query("when == 'before' and lag == 60").set_index("model")["log10_median"]
    assert log10_norms["srn"] < -8
    assert log10_norms["gru"] > -3
    report_html = (tmp_path / "report.html").read_text()
    assert report_html.count("data:image/png") == len(list(tmp_path.glob("*.png"))) == 4
    assert "://" not in report_html

    for filename in ("report.html", "results.csv", "learning_curves.png"):
        (tmp_path / filename).unlink()
    assert main(["report", str(tmp_path)]) == 0
    assert (tmp_path / "report.html").read_text() == report_html


def test_train_reports_text_loss_in_bits(tmp_path, capsys):
    text_path = tmp_path / "a.txt"
    text_path.write_text("abcabd" * 400)  # A trigram model cannot predict the character after "ab".
    settings = SMALL_RUN | {"task": "text", "data": text_path, "steps": 300, "lr": 0.03, "hidden": 16}
    assert main(["train", *format_flags(settings), "--out", str(tmp_path / "out")]) == 0
    assert "bits per character" in capsys.readouterr().out
    row = pd.read_csv(tmp_path / "out" / "results.csv").iloc[0]
    assert row["test_bits"] == pytest.approx(row["test_loss"] / 0.693147)
    assert row["baseline_bits"] == pytest.approx(1 / 3, abs=0.02)
    assert row["test_bits"] < 0.1


def test_sweep_dry_run_writes_no_files(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sweep.toml").write_text('model = ["srn", "lstm"]\nlr = [0.1, 0.01]\nseeds = 3')
    assert main(["sweep", "sweep.toml", "--dry-run"]) == 0
    assert capsys.readouterr().out.startswith("runs: 12\ncompilations: 2\nmemory: about ")
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.toml"]


def test_list_prints_every_builtin_with_its_options(capsys):
    assert main(["list"]) == 0
    entry_lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    names = [line.split()[0] for line in entry_lines[::2]]
    assert names == [*rl.cells.MODELS, *rl.tasks.TASKS]
    assert {"srn", "lstm", "gru", "temporal_order", "adding", "text"} < set(names)

    for name, option_line in zip(names, entry_lines[1::2], strict=True):
        factory = getattr(rl.cells if name in rl.cells.MODELS else rl.tasks, name)
        assert callable(factory)
        option_names = [option.partition("=")[0] for option in option_line.strip().split(", ")]
        assert option_names == list(get_keyword_parameters(factory))


def test_help_does_not_import_jax():
    script = f"""
import contextlib, sys
from rnnlab.cli import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert "jax" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert process.stdout.count("usage:") == len(COMMANDS)


def test_train_has_a_flag_for_every_setting(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    help_words = capsys.readouterr().out.replace(",", " ").split()
    assert {f"--{name.replace('_', '-')}" for name in SETTINGS} <= set(help_words)


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("compare --models srn lstn", "Unknown model 'lstn'. Did you mean 'lstm'?"),
        ("train --model gru:hiden=3", "Did you mean 'hidden'?"),
        ("compare --task ading", "Did you mean 'adding'?"),
        ("compare --length 0", "length must be from 1"),
        ("horizon --length 0", "length must be from 1"),
        ("compare --seeds 0", "seeds must be from 1"),
        ("compare --task text --data missing.txt", "missing.txt"),
        ("compare --task text --data empty.txt", "empty"),
        ("train --hidden 16000 --batch 1000000", "Lower "),
        ("train --out empty.txt", "Cannot write to the directory empty.txt"),
        ("horizon --task continual_reber --max-length 3", "max_length must be at least length (16), got 3"),
        ("sweep missing.toml", "missing.toml"),
        ("report .", "not an experiment directory"),
        ("compar", "Did you mean 'compare'?"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(
    command, expected_message, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    assert main(command.split()) == 2
    (error_line,) = capsys.readouterr().err.splitlines()
    assert expected_message in error_line
    assert [path.name for path in tmp_path.iterdir()] == ["empty.txt"]
