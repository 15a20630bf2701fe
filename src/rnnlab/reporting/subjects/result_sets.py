"""The results of one or more experiments, grouped by case and condition.

A *case* is one experiment with its key in the dict of sources. A *condition* is one combination of the settings that
are reported separately instead of being tuned, such as the sequence length.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import pandas as pd

from rnnlab.reporting.figures.line_styles import LineStyle, assign_line_styles
from rnnlab.reporting.formatting import TableRow, format_condition
from rnnlab.reporting.subsampling import subsample_items
from rnnlab.storage import ExperimentDirectory
from rnnlab.sweeps.results import DIRECTORY_ATTRIBUTE, ExperimentResults
from rnnlab.training.checkpoint import NamedArrays
from rnnlab.training.result import RunStatus
from rnnlab.utils.errors import InputError
from rnnlab.utils.formatting import join_nonempty, make_omission_notes

ResultsSource: TypeAlias = pd.DataFrame | str | os.PathLike[str]

MAX_CONDITIONS_PER_CASE = 6
MAX_SEED_COUNT = 32


class ConditionGroup(NamedTuple):
    """One condition of one case, with the row of `best_settings` of each model."""

    title: str
    case_name: str
    results: ExperimentResults
    rows: list[TableRow]


@dataclass(frozen=True)
class ModelRuns:
    """The runs of one model at its best settings. Each list has one element for each seed.

    Attributes:
        row: The model's row of `best_settings`.
        histories: The evaluation histories.
        best_updates: The update whose parameters were saved as the best, or NaN if there is none.
        divergence_updates: The update at which the run diverged, or infinity if it did not.
    """

    row: TableRow
    histories: list[NamedArrays]
    best_updates: list[float]
    divergence_updates: list[float]

    @property
    def model_label(self) -> str:
        """The label of the model."""
        return self.row["model"]


@dataclass(frozen=True, eq=False)
class ResultSets:
    """The results of each case, by name. A single unnamed case has the empty name."""

    cases: Mapping[str, ExperimentResults]

    @classmethod
    def from_sources(cls, sources: object) -> Self:
        """Load the runs of a `ResultsSource`, or of a dict from case names to sources."""
        if isinstance(sources, Mapping) and sources:
            return cls({str(name): _load_results(source) for name, source in sources.items()})
        return cls({"": _load_results(sources)})

    @property
    def is_horizon(self) -> bool:
        """Whether every case is a horizon search."""
        return all(results.is_horizon for results in self.cases.values())

    @cached_property
    def line_styles(self) -> dict[str, LineStyle]:
        """The line style of each model, shared by all cases."""
        model_labels: list[str] = []
        for results in self.cases.values():
            model_labels.extend(results.runs["model"].unique())
        return assign_line_styles(model_labels)

    @cached_property
    def runs_by_condition(self) -> dict[str, list[ModelRuns]]:
        """The runs of each model, by the title of each group of `select_conditions`."""
        runs_by_title = {}
        for group in self.select_conditions():
            runs_by_title[group.title] = [_load_model_runs(group.results, row) for row in group.rows]
        return runs_by_title

    def get_single_case(self) -> ExperimentResults:
        """Return the results of the only case, and raise `InputError` if there are several."""
        if len(self.cases) > 1:
            raise InputError(
                f"This view requires the results of one experiment, got a dict of {len(self.cases)}."
            )
        return next(iter(self.cases.values()))

    def select_conditions(self, max_per_case: int = MAX_CONDITIONS_PER_CASE) -> list[ConditionGroup]:
        """Return at most `max_per_case` evenly spaced conditions of each case."""
        selected_groups = []
        for groups in self._condition_groups_by_case.values():
            selected_groups += subsample_items(groups, max_per_case)
        return selected_groups

    def describe_omitted_conditions(self, max_per_case: int = MAX_CONDITIONS_PER_CASE) -> list[str]:
        """Return a note if `select_conditions` omits a condition, and otherwise an empty list."""
        condition_count = sum(map(len, self._condition_groups_by_case.values()))
        return make_omission_notes(condition_count, len(self.select_conditions(max_per_case)), "conditions")

    @cached_property
    def _condition_groups_by_case(self) -> dict[str, list[ConditionGroup]]:
        return {name: _group_by_condition(name, results) for name, results in self.cases.items()}


def concatenate_cases(tables_by_case: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables and add the column `case`, which is omitted for a single unnamed case."""
    is_unnamed = list(tables_by_case) == [""]
    table = pd.concat(tables_by_case, names=["case"]).reset_index("case", drop=is_unnamed)
    return table.reset_index(drop=True)


def _load_results(source: object) -> ExperimentResults:
    if isinstance(source, str | os.PathLike):
        return ExperimentResults.from_nonempty_directory(ExperimentDirectory(os.fspath(source)))
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            "results must be a table from compare, sweep or horizon, or an experiment directory, "
            f"got {type(source).__name__}."
        )
    if DIRECTORY_ATTRIBUTE not in source.attrs:
        raise InputError(
            f"The table has no attrs[{DIRECTORY_ATTRIBUTE!r}], which locates its runs. Pass a table that compare, "
            "sweep or horizon returned, or a subset of its rows. Pass several tables as a dict instead of "
            "concatenating them."
        )
    return ExperimentResults.from_table(source)


def _group_by_condition(case_name: str, results: ExperimentResults) -> list[ConditionGroup]:
    rows_by_title: dict[str, list[TableRow]] = {}
    for row in results.best_settings.to_dict("records"):
        title = join_nonempty(case_name, format_condition(results, row))
        rows_by_title.setdefault(title, []).append(row)
    return [ConditionGroup(title, case_name, results, rows) for title, rows in rows_by_title.items()]


def _load_model_runs(results: ExperimentResults, row: TableRow) -> ModelRuns:
    run_ids = row["run_ids"][:MAX_SEED_COUNT]
    final_update_counts = results.get_run_values("steps", run_ids).astype(float)
    is_diverged = results.get_run_values("status", run_ids) == RunStatus.DIVERGED
    return ModelRuns(
        row=row,
        histories=[results.read_history(run_id) for run_id in run_ids],
        best_updates=list(results.get_run_values("best_step", run_ids)),
        divergence_updates=list(final_update_counts.where(is_diverged, math.inf)),
    )
