"""Which cell predicts Bach's chorales best?

The experiment compares the three networks of Chung et al. (2014) at their published sizes, the eight LSTM variants of
Greff et al. (2017) at the hidden size of Chung's LSTM, and the deep RNNs of Pascanu et al. (2014) and the VRNN at
approximately its parameter count.
"""

from pathlib import Path

import rnnlab as rl
from experiments._cli import Report, main
from experiments._comparisons import Settings, run_comparisons

GREFF_VARIANTS = ("nig", "nfg", "nog", "niaf", "noaf", "np", "cifg", "fgr")
MODEL_FAMILIES: dict[str, Settings] = {
    "Chung": {"models": {"srn": "srn:hidden=100", "gru": "gru:hidden=46", "lstm": "greff:hidden=36"}},
    "Greff": {
        "models": {variant.upper(): f"greff:variant={variant}" for variant in GREFF_VARIANTS},
        "hidden": 36,
        "lr": 0.012,  # selected on the validation split for Chung's LSTM
    },
    "Pascanu": {"models": ["dt", "dts", "dots", "srn:layers=2"], "params": 21_000},
    "VRNN": {"models": "vrnn", "params": 21_000},
}
SETTINGS = {
    "batch": 8,
    "weight_noise": 0.075,
    "dropout": 0,
    "clip": 1,
    "schedule": "inverse",
    "patience": 5,
    "steps": 3000,
    "eval_every": 100,
    "lr": [0.004, 0.012],
    "seeds": 3,
    "widen": 0,
}

QUICK_MODEL_FAMILIES: dict[str, Settings] = {"Chung": {"models": "gru:hidden=8"}}
QUICK_SETTINGS = {"steps": 100, "lr": 0.03, "seeds": 1}
# Chromatic scales in octaves, as MIDI pitches.
QUICK_PIECES = [[[pitch, pitch + 12] for pitch in range(start, start + 8)] for start in [48, 49, 50] * 8]


def run_experiment(output_directory: Path, quick: bool, data: str | None) -> Report:
    families = QUICK_MODEL_FAMILIES if quick else MODEL_FAMILIES
    settings = QUICK_SETTINGS if quick else SETTINGS
    default_data = QUICK_PIECES if quick else "jsb"
    results = run_comparisons(output_directory, families, task="music", data=data or default_data, **settings)
    figure = rl.plot(results, "seeds")
    table = rl.summary(results).drop(columns="initialisation")
    return {"Chorales": [figure, table, "The VRNN's loss is an upper bound on its negative log-likelihood."]}


if __name__ == "__main__":
    main(run_experiment)
