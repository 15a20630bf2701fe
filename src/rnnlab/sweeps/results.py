"""The results of an experiment: its finished runs, and their summaries over seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from rnnlab.config.settings import SETTINGS
from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.checkpoint_file import read_history
from rnnlab.storage.manifest import Manifest
from rnnlab.storage.results_table import build_results_table
from rnnlab.sweeps.statistics import select_best_settings, summarize_runs
from rnnlab.training.checkpoint import NamedArrays
from rnnlab.training.identity import compute_digest
from rnnlab.training.result import RunStatus
from rnnlab.utils.errors import InputError

# The keys of `DataFrame.attrs` that link a returned table to its runs. They hold strings, not the results, because
# pandas copies `attrs` in every operation and serializes it to Parquet.
DIRECTORY_ATTRIBUTE = "folder"
DIGEST_ATTRIBUTE = "runs"
# The columns of the settings whose names already denote measurements in the results table.
RENAMED_SETTING_COLUMNS = {"steps": "max_steps", "params": "param_budget"}


@dataclass(frozen=True)
class ExperimentResults:
    """The finished runs of an experiment directory.

    Attributes:
        runs: One row for each run that is not superseded.
        all_runs: One row for each run, as in `results.csv`.
    """

    directory: ExperimentDirectory
    manifest: Manifest
    runs: pd.DataFrame
    all_runs: pd.DataFrame

    @classmethod
    def from_directory(cls, directory: ExperimentDirectory) -> Self:
        """Collect the finished runs of `directory`. This reads no file if the caller holds its lock."""
        manifest = directory.read_manifest()
        all_runs = build_results_table(directory.list_records(), manifest.model_labels)
        all_runs["superseded"] = all_runs["run"].isin(manifest.superseded_run_ids)
        runs = all_runs[~all_runs["superseded"]].reset_index(drop=True)
        return cls(directory, manifest, runs, all_runs)

    @classmethod
    def from_nonempty_directory(cls, directory: ExperimentDirectory) -> Self:
        """Collect the finished runs of `directory`, and raise `InputError` if there are none."""
        results = cls.from_directory(directory)
        if results.runs.empty:
            raise InputError(f"No run in {directory.path} has finished yet.")
        return results

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Load the runs of a table that `attach_provenance` marked, from which rows may have been removed."""
        results = cls.from_directory(ExperimentDirectory(table.attrs[DIRECTORY_ATTRIBUTE]))
        if table.attrs.get(DIGEST_ATTRIBUTE) != results._compute_digest():
            raise InputError(
                f"The runs in {results.directory.path} have been resumed or extended since this table was returned. "
                "Give each call its own out=, or pass the directory to use its current runs."
            )
        runs = results.runs
        is_selected = results._match_rows(table)
        if "run" not in table:
            # A model whose runs all failed has no summary row, but the summary's notes must still name it.
            is_failed = runs["status"] == RunStatus.FAILED
            is_selected = is_selected | is_failed.groupby(runs["model"]).transform("all")
        return replace(results, runs=runs[is_selected].reset_index(drop=True))

    @property
    def is_horizon(self) -> bool:
        """Whether the experiment is a horizon search."""
        return self.manifest.command == "horizon"

    @cached_property
    def condition_columns(self) -> list[str]:
        """The varying columns that define the learning problem. Losses are comparable only within a condition."""
        columns = [self._get_setting_column(name) for name in self.manifest.condition_names]
        return [column for column in self._varying_columns if column in columns]

    @cached_property
    def tuned_columns(self) -> list[str]:
        """The columns of the settings that vary among the runs of one model and condition."""
        groups = self.runs.groupby([*self.condition_columns, "model"], dropna=False)
        columns = [column for column in self._varying_columns if column not in self.condition_columns]
        return [column for column in columns if groups[column].nunique(dropna=False).max() > 1]

    @cached_property
    def settings_summary(self) -> pd.DataFrame:
        """One row for each combination of settings, summarized over its seeds."""
        return summarize_runs(self.runs, [*self.condition_columns, "model", *self.tuned_columns])

    @cached_property
    def best_settings(self) -> pd.DataFrame:
        """The best row of `settings_summary` for each condition and model."""
        best_rows = select_best_settings(self.settings_summary, [*self.condition_columns, "model"])
        if best_rows.empty:
            return best_rows
        model_indices = {label: index for index, label in enumerate(self.manifest.model_labels)}
        best_rows = best_rows.assign(order=best_rows["model"].map(model_indices))
        return best_rows.sort_values([*self.condition_columns, "order"], ignore_index=True).drop(
            columns="order"
        )

    def attach_provenance(self, table: pd.DataFrame) -> pd.DataFrame:
        """Set the `attrs` by which `from_table` finds these results, and return the same table."""
        table.attrs[DIRECTORY_ATTRIBUTE] = str(self.directory.path.absolute())
        table.attrs[DIGEST_ATTRIBUTE] = self._compute_digest()
        return table

    def get_run_values(self, column: str, run_ids: Sequence[str]) -> pd.Series:
        """Return one column, indexed by run id.

        The loss of a diverged run is infinite. The loss at a length that a run was not tested at is NaN.
        """
        runs = self._runs_by_id.loc[list(run_ids)]
        if "loss" not in column:
            return runs[column]
        is_infinite = runs["status"] == RunStatus.DIVERGED if "@" in column else runs[column].isna()
        return runs[column].astype(float).mask(is_infinite, math.inf)

    def read_history(self, run_id: str) -> NamedArrays:
        """Read the evaluation history of one run."""
        return read_history(self.directory.get_run_directory(run_id))

    @cached_property
    def _runs_by_id(self) -> pd.DataFrame:
        return self.runs.set_index("run")

    @cached_property
    def _varying_columns(self) -> list[str]:
        """The columns, other than `model`, of the swept settings that have more than one value."""
        varying_columns = []
        # Widening adds learning rates and a horizon search adds lengths, whether or not the user swept them.
        for name in dict.fromkeys([*self.manifest.setting_names, "lr", "length"]):
            column = self._get_setting_column(name)
            if column != "model" and column in self.runs and self.runs[column].nunique(dropna=False) > 1:
                varying_columns.append(column)
        return varying_columns

    def _get_setting_column(self, name: str) -> str:
        """Return the column that holds the values of a setting or option."""
        if name in SETTINGS:
            return RENAMED_SETTING_COLUMNS.get(name, name)
        for prefixed_name in (f"task_{name}", f"model_{name}"):
            if prefixed_name in self.runs:
                return prefixed_name
        return name

    def _compute_digest(self) -> str:
        columns = [self.runs[name] for name in ("run", "model", "steps", "status")]
        return compute_digest(sorted(zip(*columns, strict=True)))

    def _match_rows(self, table: pd.DataFrame) -> pd.Series:
        """Return a mask of the runs that the rows of `table` refer to."""
        if "run" in table:
            key_columns = ["run"]
        elif self.is_horizon:
            key_columns = ["model"]
        else:
            key_columns = ["model", *self.condition_columns]
        if table.empty or not set(key_columns) <= set(table):
            raise InputError(
                f"The table must have at least one row and the columns {', '.join(key_columns)} to identify its "
                f"runs, got {len(table)} rows with the columns {', '.join(map(str, table.columns))}."
            )
        requested_keys = table[key_columns].drop_duplicates().astype(object)
        merged_keys = self.runs[key_columns].astype(object).merge(requested_keys, how="left", indicator=True)
        is_matched = merged_keys["_merge"] == "both"
        unmatched_count = len(requested_keys) - len(merged_keys[is_matched].drop_duplicates())
        if unmatched_count > 0:
            raise InputError(
                f"The table's {' or '.join(key_columns)} column has been modified: {unmatched_count} of its "
                f"{len(requested_keys)} keys match no run in {self.directory.path}."
            )
        return is_matched
