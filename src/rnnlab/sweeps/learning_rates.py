"""Learning-rate tuning, shared by comparisons and horizon searches."""

from collections.abc import Mapping, Sequence

import pandas as pd

from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.results_table import build_results_table
from rnnlab.sweeps.search_space import SearchSpace
from rnnlab.sweeps.statistics import select_best_settings, summarize_runs
from rnnlab.training import Run, RunResolver

DEFAULT_SEED_COUNT = 3
# The ratio between adjacent default learning rates, for a task that lists none.
LEARNING_RATE_RATIO = 3


def build_tuning_space(settings: Mapping[str, object], resolver: RunResolver) -> SearchSpace:
    """Parse `settings`, taking the learning rates and the seed count from the task where they are unset."""
    first_run = resolver.resolve_point(next(SearchSpace.parse(settings).iterate_grid_points()))
    task_defaults = first_run.task.defaults
    learning_rates = task_defaults.get("lrs")
    if not learning_rates:
        central_rate = first_run.config.lr
        learning_rates = [float(f"{central_rate * LEARNING_RATE_RATIO**power:.1g}") for power in (-1, 0, 1)]

    default_settings: dict[str, object] = {"lr": list(learning_rates)}
    if "seed" not in settings:
        default_settings["seeds"] = task_defaults.get("seeds", DEFAULT_SEED_COUNT)
    user_settings = {name: value for name, value in settings.items() if value is not None}
    return SearchSpace.parse(default_settings | user_settings)


def summarize_best_learning_rate(directory: ExperimentDirectory, runs: Sequence[Run]) -> pd.Series | None:
    """Summarize the seeds of the best learning rate, or return None if every run failed.

    `runs` must differ only in learning rate and seed.
    """
    records = [record for run in runs if (record := directory.find_record(run.id))]
    summary = summarize_runs(build_results_table(records, model_labels=[]), ["model", "lr"])
    best_settings = select_best_settings(summary, ["model"])
    return None if best_settings.empty else best_settings.iloc[0]
