"""The memory horizon: the longest sequence length that a model learns within a budget of updates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from rnnlab.diagnostics.curves import classify_curve, compute_percentiles
from rnnlab.diagnostics.gradient_flow import compute_task_flow
from rnnlab.storage.manifest import GradientReach, Manifest
from rnnlab.sweeps.experiment import Experiment
from rnnlab.sweeps.learning_rates import build_tuning_space, summarize_best_learning_rate
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.sweeps.scheduler import RunScheduler
from rnnlab.tasks.sources import Source
from rnnlab.training import Run, RunResolver
from rnnlab.utils.errors import InputError
from rnnlab.utils.jit import jit_fast_compile

# A length is learned when more than this fraction of the seeds solve validation data at the best learning rate.
LEARNED_FRACTION_THRESHOLD = 0.5
# Bisection ends when the shortest length that is not learned is within this factor of the longest that is.
BISECTION_TOLERANCE = 1.25
REACH_BATCH_SIZE = 8
# The columns that the horizon table copies from the summary at the horizon.
SUMMARY_COLUMNS = ("solved", "runs", "lr", "updates_to_solve", "params", "initialisation")


class HorizonSearch(Experiment):
    """A search over `length` for each model, with the learning rate tuned at every length."""

    def __init__(self, settings: Mapping[str, object], max_length: int) -> None:
        """Plan a search from the `length` in `settings` up to `max_length`."""
        resolver = RunResolver()
        super().__init__(build_tuning_space(settings, resolver), "horizon", resolver)
        self.max_length = max_length
        self._initial_length = self.runs[0].labels.length
        self._base_point = next(self.search_space.iterate_grid_points())
        self._validate_settings()

    def build_manifest(self) -> Manifest:
        """Build the manifest, including `max_length`."""
        return replace(super().build_manifest(), max_length=self.max_length)

    def schedule_runs(self, scheduler: RunScheduler) -> None:
        """Search all models in lockstep, then measure each model's gradient reach."""
        model_indices = range(len(self.search_space.grid["model"]))
        initial_runs = [self._resolve_length(index, self._initial_length) for index in model_indices]
        learned_flags_by_model: list[dict[int, bool]] = [{} for _ in model_indices]
        pending_lengths = dict.fromkeys(model_indices, self._initial_length)
        while pending_lengths:
            runs_by_model = {
                index: self._resolve_length(index, length) for index, length in pending_lengths.items()
            }
            origin_ids: dict[str, str] = {}
            for index, runs in runs_by_model.items():
                origin_ids |= {
                    run.id: origin.id for run, origin in zip(runs, initial_runs[index], strict=True)
                }
            scheduler.train_runs([run for runs in runs_by_model.values() for run in runs], origin_ids)

            for index, runs in runs_by_model.items():
                summary = summarize_best_learning_rate(scheduler.directory, runs)
                is_learned = summary is not None and summary["valid_solved"] > LEARNED_FRACTION_THRESHOLD
                learned_flags_by_model[index][pending_lengths.pop(index)] = bool(is_learned)
                if next_length := choose_next_length(learned_flags_by_model[index], self.max_length):
                    pending_lengths[index] = next_length

        gradient_reach = {}
        for index in model_indices:
            # All models are measured at one length, so that the reach is independent of the search's result.
            run = self._resolve_length(index, self.max_length)[0]
            if run.config.probe and not run.failure:
                gradient_reach[run.labels.model] = _measure_gradient_reach(run, self.search_space.seeds)
        scheduler.directory.save_gradient_reach(gradient_reach)

    def _validate_settings(self) -> None:
        first_run = self.runs[0]
        if first_run.task.solved is None:
            raise InputError(
                f"horizon requires a task with a success threshold, but {first_run.labels.task} has none."
            )
        grid = self.search_space.grid
        swept_names = [name for name in grid if len(grid[name]) > 1 and name not in ("model", "lr")]
        swept_names += self.search_space.distributions
        if swept_names:
            raise InputError(
                f"horizon sweeps only lists of model and lr, got several values for {', '.join(swept_names)}."
            )
        if self._initial_length > self.max_length:
            raise InputError(
                f"max_length must be at least length ({self._initial_length}), got {self.max_length}."
            )
        # Fail before training if the task rejects max_length.
        self.resolve_runs([self._base_point | {"length": self.max_length}])

    def _resolve_length(self, model_index: int, length: int) -> list[Run]:
        """Resolve one model's runs at `length`, for every learning rate and seed."""
        grid = self.search_space.grid
        point = self._base_point | {"model": grid["model"][model_index], "length": length}
        return self._resolve_learning_rates(point, grid["lr"])


def choose_next_length(is_learned_by_length: Mapping[int, bool], max_length: int) -> int | None:
    """Double the length until one is not learned, then bisect. Return None when the search is complete.

    Args:
        is_learned_by_length: Whether each evaluated length was learned.
        max_length: The upper limit of the search.
    """
    upper_bound = min(
        (length for length, is_learned in is_learned_by_length.items() if not is_learned), default=None
    )
    if upper_bound is None:
        learned_length = max(is_learned_by_length)
        return min(2 * learned_length, max_length) if learned_length < max_length else None
    lower_bound = max((length for length in is_learned_by_length if length < upper_bound), default=None)
    if lower_bound is None or upper_bound <= max(lower_bound * BISECTION_TOLERANCE, lower_bound + 1):
        return None
    return (lower_bound + upper_bound) // 2


def build_horizon_table(results: ExperimentResults) -> pd.DataFrame:
    """Build a table with one row for each model.

    `horizon` is 0 if the initial length was not learned, and `not_learned` is missing if every length was.
    `reach` and `reach_is_bound` are the fields of `GradientReach`, measured at `max_length`.
    """
    gradient_reach = results.manifest.gradient_reach or {}
    rows: list[dict[str, Any]] = []
    for model_label, summaries in results.best_settings.groupby("model", sort=False):
        is_learned = summaries["valid_solved"] > LEARNED_FRACTION_THRESHOLD
        unlearned_length = summaries.loc[~is_learned, "length"].min()  # NaN if every length was learned.
        learned_summaries = summaries[is_learned & ~(summaries["length"] > unlearned_length)]
        if learned_summaries.empty:
            summary = summaries.loc[summaries["length"].idxmin()]
            horizon = 0
        else:
            summary = learned_summaries.sort_values("length").iloc[-1]
            horizon = summary["length"]
        reach, is_lower_bound = gradient_reach.get(model_label, (math.nan, False))
        row = {"model": model_label, "horizon": horizon, "not_learned": unlearned_length}
        row |= {column: summary[column] for column in SUMMARY_COLUMNS}
        rows.append(row | {"reach": reach, "reach_is_bound": is_lower_bound})
    model_indices = {label: index for index, label in enumerate(results.manifest.model_labels)}
    rows.sort(key=lambda row: model_indices.get(row["model"], 0))
    return pd.DataFrame(rows).astype({"not_learned": "Int64"})


def _measure_gradient_reach(run: Run, seeds: Sequence[int]) -> GradientReach:
    """Measure the reach of the median gradient flow at initialization, over `seeds` and their batches."""

    @jit_fast_compile
    def compute_log_norms(seed: int, source: Source) -> jax.Array:
        batch = source.sample_batch(
            jax.random.key(seed), jnp.int32(0), REACH_BATCH_SIZE, source.bucket_count - 1
        )
        return compute_task_flow(run.build_predictor(), run.init_params(seed), batch)

    log_norms = np.hstack([compute_log_norms(seed, run.task.source) for seed in seeds])
    median_curve = compute_percentiles(log_norms).median
    verdict = classify_curve(np.arange(1, len(median_curve) + 1), median_curve)
    if verdict.kind == "vanishing" and verdict.lag_1000:
        return GradientReach(verdict.lag_1000, is_lower_bound=False)
    return GradientReach(verdict.last_lag, is_lower_bound=True)
