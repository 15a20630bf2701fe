"""Which network can reproduce a waveform, and what text does Graves's network generate?

Three networks with about 1,000 parameters each and zero input are trained to output one waveform (Koutník et al. 2014).
Then three LSTM layers with skip connections (Graves 2013) are trained on a text and continue a prompt.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import rnnlab as rl
from experiments._cli import Report, Section, main
from experiments._comparisons import Settings, load_first_seed_models

WAVEFORM_SETTINGS: Settings = {
    "models": ["srn", "lstm", "clockwork:modules=9"],
    "params": 1000,
    "steps": 2000,
    "lr": [0.003, 0.01, 0.03],
    "seeds": 5,
}
TEXT_SETTINGS: Settings = {
    "model": "graves:layers=3",
    "hidden": 96,
    "length": 50,
    "steps": 2000,
    "eval_every": 250,
}
PROMPT = "ROMEO:\n"

QUICK_WAVEFORM_SETTINGS: Settings = {
    "models": "clockwork",
    "hidden": 20,
    "length": 32,
    "steps": 200,
    "lr": 0.03,
    "seeds": 1,
}
QUICK_TEXT_SETTINGS: Settings = {
    "model": "graves:layers=1",
    "hidden": 16,
    "length": 10,
    "steps": 100,
    "lr": 0.03,
}
QUICK_CORPUS = "ROMEO:\nBut soft!\n" * 200


def compare_waveform_models(output_directory: Path, quick: bool) -> Section:
    settings = QUICK_WAVEFORM_SETTINGS if quick else WAVEFORM_SETTINGS
    results = rl.compare(
        task="waveform", stop_early=False, probe=False, out=output_directory / "waveform", **settings
    )
    trained_models = dict(zip(results["model"], load_first_seed_models(results), strict=True))
    caption = "The figure shows the first seed. Each loss is the MSE divided by the variance of the waveform."
    return [rl.plot(trained_models, "predictions"), rl.summary(results), caption]


def train_text_model(output_directory: Path, quick: bool, data: str | Path | None) -> Section:
    if quick and not data:
        data = output_directory / "stand-in.txt"
        data.write_text(QUICK_CORPUS, encoding="utf-8")
    settings = QUICK_TEXT_SETTINGS if quick else TEXT_SETTINGS
    trained = rl.train(
        task="text", data=data or "tinyshakespeare", probe=False, out=output_directory / "text", **settings
    )
    row = {"params": trained.result["params"]}
    for name in ("valid", "test", "baseline"):
        row[f"{name} bits"] = trained.result[f"{name}_loss"] / np.log(2)
    generated_text = trained.generate(PROMPT, steps=20 if quick else 400, temperature=0.0 if quick else 0.7)
    return [pd.DataFrame([row]), *str(generated_text).split("\n")]


def run_experiment(output_directory: Path, quick: bool, data: str | None) -> Report:
    return {
        "Waveform": compare_waveform_models(output_directory, quick),
        "Text": train_text_model(output_directory, quick, data),
    }


if __name__ == "__main__":
    main(run_experiment)
