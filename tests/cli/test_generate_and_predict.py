import io

import pandas as pd
import pytest

import rnnlab as rl
from rnnlab.cli import main


@pytest.fixture(autouse=True)
def disable_compilation_cache(monkeypatch):
    for command in ("generate", "predict"):
        monkeypatch.setattr(f"rnnlab.cli.{command}.configure_jax", lambda: None)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """Train a text model, then delete its data file."""
    directory = tmp_path_factory.mktemp("commands")
    text_path = directory / "text.txt"
    text_path.write_text("=é語\n" * 100, "utf-8")
    settings = {"task": "text", "length": 8, "batch": 4, "steps": 60, "lr": 0.05, "engine": "scan"}
    rl.train(model="srn:hidden=8", data=text_path, out=directory / "run", **settings)
    text_path.unlink()
    return str(directory / "run")


def test_generate_works_without_the_training_data(run_directory, capsys):
    assert main(["generate", run_directory, "--prompt", "=é", "--steps", "5", "--temperature", "0"]) == 0
    assert capsys.readouterr().out == "=é語\n=é語\n"


def test_predict_prints_csv_with_formulas_escaped(run_directory, tmp_path, capsys):
    (tmp_path / "new.txt").write_text("語\n=é", "utf-8")
    assert main(["predict", run_directory, "--data", str(tmp_path / "new.txt")]) == 0
    predictions = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert predictions["predicted"].tolist() == ["\n", "'=", "é", "語"]


def test_output_file_requires_overwrite_and_is_never_an_input(run_directory, tmp_path, capsys):
    data_path = tmp_path / "new.txt"
    data_path.write_text("=é", "utf-8")
    link_path = tmp_path / "link.txt"
    link_path.symlink_to(data_path)
    output_path = tmp_path / "out.csv"
    output_path.write_text("existing")

    for command in ("predict", "generate"):
        arguments = [command, run_directory, "--data", str(data_path), "--out"]
        assert main([*arguments, str(link_path), "--overwrite"]) == 2
        assert "--out must not be an input file" in capsys.readouterr().err
        assert main([*arguments, str(output_path)]) == 2
        assert "--overwrite" in capsys.readouterr().err
    assert data_path.read_text("utf-8") == "=é"
    assert output_path.read_text() == "existing"

    assert (
        main(["predict", run_directory, "--data", str(data_path), "--out", str(output_path), "--overwrite"])
        == 0
    )
    assert output_path.read_text("utf-8").startswith("step,actual,predicted")
