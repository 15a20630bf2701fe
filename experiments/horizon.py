"""How far back does each architecture learn, and does its gradient before training predict that?

All models have the same parameter count and update budget, and use their best learning rate at each length. The
control is a simple RNN with orthogonal initialization, which has a slowly decaying gradient and no gates.
"""

from pathlib import Path

import rnnlab as rl
from experiments._cli import Report, Section, main
from experiments._comparisons import Settings

CONTROL_MODELS = {"srn": "srn:init=orthogonal", "lstm": "lstm:forget_bias=1"}
SETTINGS_BY_TASK: dict[str, Settings] = {
    "temporal_order": {"length": 32, "max_length": 256, "steps": 1000, "lr": [0.001, 0.005, 0.025]},
    "copy": {"items": 2, "length": 16, "max_length": 64, "steps": 2000, "lr": [0.005, 0.025]},
}
SETTINGS: Settings = {"params": 1000, "batch": 16, "eval_every": 100, "seeds": 3, "schedule": "constant"}

QUICK_SETTINGS: Settings = {"hidden": 8, "steps": 300, "lr": 0.03, "seeds": 1, "length": 10, "max_length": 10}


def list_model_specs() -> list[str]:
    """List every built-in model, each followed by its control if it has one."""
    model_specs = []
    for name in rl.cells.MODELS:
        model_specs.append(name)
        if name in CONTROL_MODELS:
            model_specs.append(CONTROL_MODELS[name])
    return model_specs


def run_experiment(output_directory: Path, quick: bool) -> Report:
    models = "gru" if quick else list_model_specs()
    shared_settings = QUICK_SETTINGS if quick else SETTINGS
    settings_by_task: dict[str, Settings] = {"temporal_order": {}} if quick else SETTINGS_BY_TASK
    tables = {
        task: rl.horizon(models, task=task, out=output_directory / task, **shared_settings, **task_settings)
        for task, task_settings in settings_by_task.items()
    }
    section: Section = [rl.plot(tables), rl.summary(tables)]
    for task, table in tables.items():
        if table["horizon"].nunique() > 1:
            correlation = table["horizon"].corr(table["reach"], "spearman")
            section.append(f"{task}: the rank correlation of horizon and reach is {correlation:.2f}.")
    return {"Horizon": section}


if __name__ == "__main__":
    main(run_experiment)
