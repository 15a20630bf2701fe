"""The summary table of an experiment and its notes, for the terminal, the HTML report and `summary`.

The commands import this module before training starts, so it must not import matplotlib.
"""

import math
from collections.abc import Mapping

import pandas as pd

from rnnlab.reporting.formatting import (
    MISSING_VALUE,
    TableRow,
    format_condition,
    format_horizon,
    format_model_with_condition,
    format_reach,
    format_value,
)
from rnnlab.reporting.subjects.result_sets import ResultSets, ResultsSource, concatenate_cases
from rnnlab.sweeps.horizon import build_horizon_table
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.training.result import RunStatus
from rnnlab.utils.formatting import merge_notes

NOTES_ATTRIBUTE = "notes"
LENGTH_LOSS_PREFIX = "test_loss@"
MAX_NOTES_PER_KIND = 5


def summary(results: ResultsSource | Mapping[str, ResultsSource]) -> pd.DataFrame:
    """Build the table that the commands print: one row for each model and condition, at its best settings.

    Args:
        results: A table that `compare`, `sweep` or `horizon` returned, a subset of its rows, or its output
            directory. A dict of these gives one table, with the keys in the column `case`.

    Returns:
        A DataFrame of formatted strings. Its `attrs["notes"]` is a list of sentences that state the method and
        report failed runs, diverged runs and learning rates at the boundary of the searched range.

    Raises:
        InputError: If `results` does not identify finished runs, or if the runs of a table have been resumed or
            extended since it was returned.

    Examples:
        >>> import rnnlab as rl
        >>> runs = rl.sweep(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
        >>> table = rl.summary(runs)
        >>> table[["model", "solved", "baseline"]].to_dict("records")
        [{'model': 'gru', 'solved': '0 of 1', 'baseline': '0.1667'}]
    """
    tables = {}
    notes = {}
    for case_name, case_results in ResultSets.from_sources(results).cases.items():
        tables[case_name] = build_summary_table(case_results)
        notes[case_name] = build_summary_notes(case_results)
    table = concatenate_cases(tables).fillna(MISSING_VALUE)
    table.attrs[NOTES_ATTRIBUTE] = merge_notes(notes)
    return table


def build_summary_table(results: ExperimentResults) -> pd.DataFrame:
    """Build a table of strings with one row for each model and condition, at the best settings."""
    best_settings = results.best_settings
    if best_settings.empty:
        return pd.DataFrame({"model": results.runs["model"].unique(), "status": "failed"})
    if results.is_horizon:
        return pd.DataFrame(map(_format_horizon_row, build_horizon_table(results).to_dict("records")))

    columns = {}
    for name in [*results.condition_columns, "model", *results.tuned_columns, "lr"]:
        columns[name] = best_settings[name].map(format_value)
    if best_settings["solved"].notna().any():
        columns["solved"] = best_settings.apply(_format_solved_count, axis=1)
        columns["updates to solve"] = best_settings.apply(_format_updates_to_solve, axis=1)
    columns["test loss"] = best_settings["test_loss"].map(_format_loss)
    columns["baseline"] = best_settings["baseline_loss"].map(_format_loss)
    columns.update(_build_bits_columns(best_settings))
    columns.update(_build_test_length_columns(results))
    columns["params"] = best_settings["params"].map(format_value)
    columns["initialisation"] = best_settings["initialisation"]
    return pd.DataFrame(columns)


def build_summary_notes(results: ExperimentResults) -> list[str]:
    """Build the notes below the summary table. The first states the method, unless every run failed."""
    notes = []
    if not results.best_settings.empty:
        notes.append(_describe_method(results))
        notes += _truncate_notes(_describe_boundary_learning_rates(results))
    notes += _truncate_notes(_describe_unsuccessful_runs(results.runs))
    notes += _truncate_notes(_describe_model_aliases(results.manifest.model_aliases))
    return notes


def _format_horizon_row(row: TableRow) -> dict[str, str]:
    return {
        "model": row["model"],
        "horizon": format_horizon(row),
        "not learned at": format_value(row["not_learned"]),
        "solved": _format_solved_count(row),
        "lr": format_value(row["lr"]),
        "gradient's reach": format_reach(row),
        "params": format_value(row["params"]),
        "initialisation": row["initialisation"],
    }


def _format_solved_count(row: TableRow) -> str:
    if pd.isna(row["solved"]):
        return MISSING_VALUE
    return f"{row['solved']:.0f} of {row['runs']}"


def _format_updates_to_solve(row: TableRow) -> str:
    if pd.isna(row["solved"]):
        return MISSING_VALUE
    if math.isfinite(row["updates_to_solve"]):
        return f"{row['updates_to_solve']:,.0f}"
    return f"> {row['longest']:,.0f}"


def _format_loss(loss: float) -> str:
    if math.isnan(loss):
        return MISSING_VALUE
    if math.isinf(loss):
        return "diverged"
    return f"{loss:#.4g}"


def _build_bits_columns(best_settings: pd.DataFrame) -> dict[str, pd.Series]:
    """Convert the losses from nats to bits, for the tasks that define a unit such as "character"."""
    has_unit = best_settings["bits_per"].notna()
    if not has_unit.any():
        return {}
    unit = best_settings["bits_per"][has_unit].iloc[0]
    columns = {}
    for name, loss_column in ((f"bits per {unit}", "test_loss"), ("baseline bits", "baseline_loss")):
        bits = best_settings[loss_column] / math.log(2)
        columns[name] = bits.map(_format_loss).where(has_unit, MISSING_VALUE)
    return columns


def _build_test_length_columns(results: ExperimentResults) -> dict[str, list[str]]:
    """Format the median test loss at each of `test_lengths`. It is missing unless every seed was tested."""
    columns = {}
    for name in results.runs:
        if not name.startswith(LENGTH_LOSS_PREFIX):
            continue
        cells = []
        for run_ids in results.best_settings["run_ids"]:
            cells.append(_format_loss(results.get_run_values(name, run_ids).median(skipna=False)))
        columns[f"loss at {name.removeprefix(LENGTH_LOSS_PREFIX)}"] = cells
    return columns


def _describe_method(results: ExperimentResults) -> str:
    if results.is_horizon:
        return (
            "A length is learned if more than half of the seeds meet the success threshold on validation data "
            f"within {results.runs['max_steps'].max():,} updates, at the best learning rate. The horizon is the "
            'longest learned length, and "solved" is measured there on test data. The reach is the lag at which '
            "the gradient norm of the untrained model has decreased 1,000-fold."
        )
    best_settings = results.best_settings
    units = " or ".join(best_settings["unit"].unique())
    seed_count = best_settings["runs"].max()
    aggregation = f", as medians over {seed_count} seeds" if seed_count > 1 else ""
    baselines = " or ".join(best_settings["baseline"].unique())
    sentences = [f"Losses are in {units}{aggregation}.", f"Baseline: {baselines}."]
    if results.tuned_columns:
        sentences.append(f"Selected for each model on validation data: {', '.join(results.tuned_columns)}.")
    return " ".join(sentences)


def _describe_boundary_learning_rates(results: ExperimentResults) -> list[str]:
    """Report each best learning rate that is the lowest or highest of at least three."""
    if "lr" not in results.tuned_columns or results.is_horizon:
        return []
    group_columns = [*results.condition_columns, "model"]
    learning_rates = results.runs.groupby(group_columns, dropna=False)["lr"]
    ranges = learning_rates.agg(lowest="min", highest="max", lr_count="nunique").reset_index()
    notes = []
    for row in results.best_settings.merge(ranges, on=group_columns).to_dict("records"):
        for boundary in ("lowest", "highest"):
            if row["lr"] == row[boundary] and row["lr_count"] > 2:
                label = format_model_with_condition(row["model"], format_condition(results, row))
                notes.append(f"The best learning rate of {label} is the {boundary} tried ({row['lr']:g}).")
    return notes


def _describe_unsuccessful_runs(runs: pd.DataFrame) -> list[str]:
    unsuccessful_runs = runs[runs["status"] != RunStatus.DONE]
    groups = unsuccessful_runs.groupby(["model", "status", "reason"], sort=False)
    notes = []
    for (model_label, status, reason), group in groups:
        run_count = (runs["model"] == model_label).sum()
        notes.append(f"{model_label}: {len(group)} of {run_count} runs {status}: {reason.rstrip('.')}.")
    return notes


def _describe_model_aliases(model_aliases: Mapping[str, str]) -> list[str]:
    return [
        f"Where {alias} has no row, it is identical to {model_label}, which was trained once for both."
        for alias, model_label in model_aliases.items()
    ]


def _truncate_notes(notes: list[str]) -> list[str]:
    if len(notes) <= MAX_NOTES_PER_KIND:
        return notes
    return [*notes[:MAX_NOTES_PER_KIND], f"Similar notes omitted: {len(notes) - MAX_NOTES_PER_KIND}."]
