"""Write the format-1 fixtures and their expected values. This script must be run at commit 144422a.

Later versions must read the fixtures unmodified, so never regenerate them with newer code. `text` predates this
script, which only records its expected values. The tests import the commands and `compute_outputs` from here.

    PYTHONPATH=CHECKOUT_OF_144422a/src python write_fixtures.py /srv/rnnlab-fixtures

The argument is an empty working directory. run.json stores absolute paths inside it, so choose a neutral one.
"""

import contextlib
import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rnnlab as rl
from rnnlab.cli import main

FIXTURE_DIRECTORY = Path(__file__).resolve().parent
# `steps` is not a multiple of `eval_every`, so these checkpoints have `earlier_best/` arrays.
SHORT_RUN = "--batch 4 --lr 0.03 --steps 7 --eval-every 5"
SMALL_SWEEP = "--task latch --hidden 3 --batch 8"
# Paths are relative to a copy of `inputs/`. `custom_object` is written by `train_custom_object`.
COMMANDS = {
    "text": "train --model lstm:hidden=3 --task text --data text.txt --length 8 --batch 4 --lr 0.1 "
    "--eval-every 100 --steps 100",
    "custom_file": "train --model custom_cells.py:leaky:decay=0.75 --task text --data phrases.txt --length 4 "
    f"{SHORT_RUN} --no-probe",
    "truncated_stream": "train --model lstm:hidden=3 --task text --data phrases.txt --window 6 --stride 2 "
    f"--length 4 {SHORT_RUN} --no-probe",
    "series": "train --model gru:hidden=3 --task series --data series.csv --target sales --length 4 "
    f"--optimizer sgd:momentum=0.9 {SHORT_RUN} --no-probe",
    "arrays": f"train --model srn:hidden=4 --task arrays --data arrays.npz {SHORT_RUN}",
    "music": f"train --model mingru:hidden=3 --task music --data music.json {SHORT_RUN} --no-probe",
    "stacked_bidirectional": "train --model srn:hidden=3,layers=2,bidirectional=true --task adding --length 6 "
    f"{SHORT_RUN} --no-probe",
    "comparison": f"compare --models srn gru {SMALL_SWEEP} --length 6 --lr 0.003 0.01 --seeds 1 --widen 1 "
    "--steps 6 --eval-every 3",
    "horizon": f"horizon --models srn {SMALL_SWEEP} --length 4 --max-length 8 --lr 0.1 --seeds 1 --steps 60 "
    "--eval-every 30",
    "search": "sweep search.toml",
}
FIXTURE_NAMES = (*COMMANDS, "custom_object")
RESUMED_NAMES = ("truncated_stream", "series", "arrays", "music", "stacked_bidirectional")
RESUMED_STEPS = 12
REPORT_NAMES = ("comparison", "flow_report")  # the fixtures that retain report.html
FLOW_COMMAND = "flow --models srn --task latch --length 4 --hidden 3 --seeds 1 --batch 2"
SEARCH_FILE = """\
model = "srn"
task = "latch"
length = 6
hidden = 3
batch = 8
steps = 8
eval_every = 1
probe = false
lr = { log_uniform = [0.001, 0.3] }
trials = 7
search = "optuna"
"""


def run_command(name, output_directory, steps=None):
    command = COMMANDS[name] if steps is None else re.sub(r"--steps \d+", f"--steps {steps}", COMMANDS[name])
    assert main([*command.split(), "--out", str(output_directory)]) == 0


def make_custom_cell():
    return runpy.run_path("custom_cells.py")["leaky"](hidden=4)


def train_custom_object(output_directory):
    settings = {"task": "continual_reber", "length": 4, "batch": 4, "steps": 7, "eval_every": 5}
    rl.train(model=make_custom_cell(), probe=False, out=output_directory, **settings)


def load_fixture(name, directory):
    if name == "custom_file":
        return rl.load(directory, model="custom_cells.py:leaky")
    return rl.load(directory, model=make_custom_cell() if name == "custom_object" else None)


def compute_outputs(name, trained):
    """Return the run id, the columns of `predict` and the result of `generate`, as JSON values."""
    prompt = None
    if name in ("text", "custom_file", "truncated_stream"):
        data = "prompt.txt"
        prompt = "ab"
    elif name in ("series", "music"):
        data = prompt = {"series": "series_prompt.csv", "music": "music_prompt.json"}[name]
    else:
        feature_size = {"arrays": 2, "stacked_bidirectional": 2, "custom_object": None}.get(name, 1)
        indices = np.arange(3 * 6 * (feature_size or 1)).reshape(3, 6, -1)
        data = {"inputs": (indices * 5 % 7 - 3) / 4 if feature_size else indices[..., 0] % 7}
    predictions = json.loads(trained.predict(data).to_json(orient="split", index=False))
    outputs = {"run": trained.folder.name, "predictions": predictions}
    if prompt is not None:
        # At temperature 0 the music model generates only empty frames.
        sample = trained.generate(prompt, steps=4, temperature=0.0 if name == "text" else 1.0, seed=1)
        outputs["sample"] = sample.tolist() if isinstance(sample, np.ndarray) else sample
    return outputs


def read_checkpoint(experiment_directory):
    """Return the arrays of the only checkpoint in `experiment_directory`, except `seconds`."""
    (path,) = Path(experiment_directory).glob("runs/*/checkpoint.npz")
    with np.load(path) as checkpoint:
        return {key: checkpoint[key] for key in checkpoint.files if key != "seconds"}


def write_inputs(directory):
    rng = np.random.default_rng(0)
    (directory / "text.txt").write_text("abcd" * 100)
    (directory / "phrases.txt").write_text("a bad cab, a dab. " * 30)
    (directory / "prompt.txt").write_text("abcdab")
    (directory / "search.toml").write_text(SEARCH_FILE)
    series = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=120)})
    series["sales"] = 100 + rng.integers(-5, 7, 120).cumsum()
    series["price"] = rng.integers(8, 16, 120) / 4
    series.to_csv(directory / "series.csv", index=False)
    series.tail(6).to_csv(directory / "series_prompt.csv", index=False)
    inputs = rng.integers(-8, 9, (40, 6, 2)) / 4
    targets = np.where(inputs[:, :5].sum((1, 2)) > 0, "up", "down")
    np.savez_compressed(directory / "arrays.npz", inputs=inputs, targets=targets)
    pieces = [[[int(root), int(root) + 4] for root in rng.integers(60, 64, 5)] for _ in range(10)]
    (directory / "music.json").write_text(json.dumps(pieces) + "\n")
    (directory / "music_prompt.json").write_text(json.dumps(pieces[:1]) + "\n")


def copy_fixture(name):
    """Copy `name` into the repository without images, lock files or, outside `REPORT_NAMES`, its report."""
    ignored_patterns = ["*.png", ".lock", *([] if name in REPORT_NAMES else ["report.html"])]
    destination = FIXTURE_DIRECTORY / name
    shutil.rmtree(destination, ignore_errors=True)
    shutil.copytree(name, destination, ignore=shutil.ignore_patterns(*ignored_patterns))
    if name in REPORT_NAMES:
        report = destination / "report.html"
        report.write_text(re.sub(r"base64,[\w+/=]+", "base64,", report.read_text("utf-8")), "utf-8")


def write_fixtures(working_directory):
    write_inputs(FIXTURE_DIRECTORY / "inputs")
    shutil.copytree(FIXTURE_DIRECTORY / "inputs", working_directory, dirs_exist_ok=True)
    expected_directory = FIXTURE_DIRECTORY / "expected"
    expected_directory.mkdir(exist_ok=True)
    with contextlib.chdir(working_directory):
        for name in FIXTURE_NAMES:
            if name == "text":
                shutil.copytree(FIXTURE_DIRECTORY / name, name, dirs_exist_ok=True)
                assert main(["report", name]) == 0
                for path in Path(name).glob("*.csv"):
                    shutil.copy(path, FIXTURE_DIRECTORY / name)
            else:
                train_custom_object(name) if name == "custom_object" else run_command(name, name)
                copy_fixture(name)
            outputs = compute_outputs(name, load_fixture(name, name))
            (expected_directory / f"{name}.json").write_text(json.dumps(outputs) + "\n")
            if name in RESUMED_NAMES:
                resumed_directory = shutil.copytree(name, f"{name}_resumed", dirs_exist_ok=True)
                run_command(name, resumed_directory, RESUMED_STEPS)
                arrays = read_checkpoint(resumed_directory)
                np.savez_compressed(expected_directory / f"{name}_resumed.npz", **arrays)
        assert main([*FLOW_COMMAND.split(), "--out", "flow_report"]) == 0
        copy_fixture("flow_report")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
