"""Statistics over seeds, and the selection of the best settings by validation data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rnnlab.training.result import RunStatus

Z_SCORE_95 = 1.959963984540054  # The 97.5th percentile of the standard normal distribution.
SURVIVAL_TOLERANCE = 1e-9  # Absorbs the rounding of a product that is exactly 1/2.
# The columns whose values are the same for all seeds of one combination of settings.
SEED_INVARIANT_COLUMNS = (
    "initialisation",
    "params",
    "baseline_loss",
    "baseline",
    "unit",
    "bits_per",
    "task",
    "length",
    "lr",
)


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a binomial proportion."""
    z = Z_SCORE_95
    failure_count = trial_count - success_count
    center = (success_count + z**2 / 2) / (trial_count + z**2)
    half_width = z / (trial_count + z**2) * math.sqrt(success_count * failure_count / trial_count + z**2 / 4)
    return max(center - half_width, 0.0), min(center + half_width, 1.0)


def compute_censored_median(times: np.ndarray, is_observed: np.ndarray) -> float:
    """Return the Kaplan–Meier median, or infinity if the survival estimate stays above 1/2.

    Args:
        times: The time of each event, or of its right-censoring. Shape `[N]`.
        is_observed: Whether each event was observed instead of censored. Shape `[N]`.
    """
    survival_probability = 1.0
    for time in np.unique(times[is_observed]):
        event_count = (is_observed & (times == time)).sum()
        at_risk_count = (times >= time).sum()
        survival_probability *= 1 - event_count / at_risk_count
        if survival_probability <= 0.5 + SURVIVAL_TOLERANCE:
            return float(time)
    return math.inf


@dataclass(frozen=True)
class _RunColumns:
    """Columns of a results table as arrays, since indexing a DataFrame for each group is slow.

    Attributes:
        update_counts: The updates until validation data was first solved, or else until the run ended.
        test_solved: 1 or 0, or NaN if the task has no success threshold.
    """

    run_ids: np.ndarray
    is_diverged: np.ndarray
    is_valid_solved: np.ndarray
    test_solved: np.ndarray
    update_counts: np.ndarray
    update_budgets: np.ndarray
    valid_losses: np.ndarray
    test_losses: np.ndarray
    test_accuracies: np.ndarray

    @classmethod
    def from_table(cls, runs: pd.DataFrame) -> Self:
        is_diverged = (runs["status"] == RunStatus.DIVERGED).to_numpy()
        final_update_counts = runs["steps"].mask(is_diverged, runs["max_steps"])
        has_accuracy = runs["test_accuracy"].notna().any()
        return cls(
            run_ids=runs["run"].to_numpy(),
            is_diverged=is_diverged,
            is_valid_solved=runs["solved_at"].notna().to_numpy(),
            test_solved=runs["solved"].to_numpy(float, na_value=np.nan),
            update_counts=runs["solved_at"].fillna(final_update_counts).to_numpy(float),
            update_budgets=runs["max_steps"].to_numpy(float),
            valid_losses=runs["valid_loss"].fillna(math.inf).to_numpy(),
            test_losses=runs["test_loss"].fillna(math.inf).to_numpy(),
            test_accuracies=runs["test_accuracy"].mask(is_diverged & has_accuracy, 0).to_numpy(),
        )

    def summarize_group(self, indices: np.ndarray) -> dict[str, object]:
        """Compute the summary columns for the runs at `indices`."""
        solved_count = self.test_solved[indices].sum()
        solved_low = math.nan
        solved_high = math.nan
        if not np.isnan(solved_count):
            solved_low, solved_high = compute_wilson_interval(int(solved_count), len(indices))
        is_valid_solved = self.is_valid_solved[indices]
        update_counts = self.update_counts[indices]
        return {
            "runs": len(indices),
            "solved": solved_count,
            "solved_low": solved_low,
            "solved_high": solved_high,
            "valid_solved": is_valid_solved.mean(),
            "updates_to_solve": compute_censored_median(update_counts, is_valid_solved),
            "mean_updates": np.where(is_valid_solved, update_counts, self.update_budgets[indices]).mean(),
            "longest": update_counts.max(),
            "diverged": int(self.is_diverged[indices].sum()),
            "valid_loss": np.median(self.valid_losses[indices]),
            "test_loss": np.median(self.test_losses[indices]),
            "test_accuracy": np.median(self.test_accuracies[indices]),
            "run_ids": self.run_ids[indices].tolist(),
        }


def summarize_runs(runs: pd.DataFrame, group_columns: Sequence[str]) -> pd.DataFrame:
    """Summarize a results table with one row for each combination of values in `group_columns`.

    Failed runs are excluded. A diverged run counts as unsolved for its entire update budget, with an infinite
    loss and an accuracy of 0.
    """
    runs = runs[runs["status"] != RunStatus.FAILED].reset_index(drop=True)
    if runs.empty:
        return pd.DataFrame()
    run_columns = _RunColumns.from_table(runs)
    group_indices = list(runs.groupby(list(group_columns), dropna=False, sort=False).indices.values())
    group_indices.sort(key=lambda indices: indices[0])

    setting_columns = list(dict.fromkeys([*group_columns, *SEED_INVARIANT_COLUMNS]))
    settings = runs.loc[[indices[0] for indices in group_indices], setting_columns].reset_index(drop=True)
    statistics = pd.DataFrame(map(run_columns.summarize_group, group_indices))
    return pd.concat([settings, statistics], axis=1)


def select_best_settings(summary: pd.DataFrame, group_columns: Sequence[str]) -> pd.DataFrame:
    """Select the best row of each group of a `summarize_runs` table, using validation data only.

    Rows are ranked by the highest fraction of solved seeds, then the fewest updates, then the lowest loss.
    """
    if summary.empty:
        return summary
    ranked_rows = summary.assign(
        group_index=summary.groupby(list(group_columns), dropna=False, sort=False).ngroup(),
        # Where no seed is solved, the update count is only the budget and must not decide.
        update_cost=summary["mean_updates"].where(summary["valid_solved"] > 0, 0),
    ).sort_values(
        ["group_index", "valid_solved", "update_cost", "valid_loss"],
        ascending=[True, False, True, True],
        kind="stable",
    )
    best_rows = ranked_rows.drop_duplicates("group_index", ignore_index=True)
    return best_rows.drop(columns=["group_index", "update_cost"])
