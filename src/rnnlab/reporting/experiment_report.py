"""The HTML report of `train`, `compare`, `sweep` and `horizon`."""

from pathlib import Path

import pandas as pd

from rnnlab.reporting.filenames import SUMMARY_SECTION_NAME
from rnnlab.reporting.formatting import MISSING_VALUE
from rnnlab.reporting.html_report import write_html_report
from rnnlab.reporting.registry import Report, get_report_views
from rnnlab.reporting.section import NamedSection, Section
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.reporting.summary import build_summary_notes, build_summary_table
from rnnlab.sweeps.results import ExperimentResults

RUNS_SECTION_NAME = "runs"
MAX_TABLE_ROWS = 200
MAX_LISTED_VALUES = 8
RESULT_COLUMNS = ("status", "reason", "steps", "valid_loss", "test_loss", "solved", "seconds", "run")
INTRO_COLUMNS = {"Data": "data", "Length": "length", "Device": "device", "Engine": "engine_used"}

SOLVED_COLUMNS_CAPTION = (
    '"Solved" counts the seeds that meet the success threshold on test data. "Updates to solve" is the median '
    "over seeds of the first update at which validation data meets it; a run that never meets it is "
    "right-censored, that is, counted as needing more updates than it made."
)
RUNS_CAPTION = (
    "results.csv contains these runs with all of their settings. The parameters and the history of each run are "
    "in runs/, under its run id."
)


def write_experiment_report(results: ExperimentResults) -> Path:
    """Write the report and its figures to the experiment's directory, and return the report's path."""
    sections = [
        NamedSection(SUMMARY_SECTION_NAME, _build_summary_section(results)),
        *_build_view_sections(results),
        NamedSection(RUNS_SECTION_NAME, _build_runs_section(results)),
    ]
    title = f"rnnlab {results.manifest.command}: {_format_distinct_values(results.runs, 'task')}"
    return write_html_report(results.directory.path, title, sections, intro=_format_intro(results.runs))


def _build_view_sections(results: ExperimentResults) -> list[NamedSection]:
    if results.best_settings.empty:  # Every run failed.
        return []
    result_sets = ResultSets({"": results})
    sections = []
    for view in get_report_views(Report.EXPERIMENT):
        section = view.build_section(result_sets)
        if section is not None:
            sections.append(NamedSection(view.name, section))
    return sections


def _build_summary_section(results: ExperimentResults) -> Section:
    best_settings = results.best_settings
    table = build_summary_table(results)
    caption, *notes = build_summary_notes(results)
    if "updates to solve" in table:
        intervals = list(map(_format_interval, best_settings["solved_low"], best_settings["solved_high"]))
        table.insert(table.columns.get_loc("solved") + 1, "95% interval", intervals)
        caption = f"{caption} {SOLVED_COLUMNS_CAPTION}"
    return Section(
        heading="Results",
        caption=caption,
        table=table.head(MAX_TABLE_ROWS),
        data=best_settings.drop(columns="run_ids", errors="ignore"),
        notes=notes,
    )


def _build_runs_section(results: ExperimentResults) -> Section:
    columns = ["model", *results.condition_columns, *results.tuned_columns, "seed", *RESULT_COLUMNS]
    table = results.runs[list(dict.fromkeys(columns))].dropna(axis=1, how="all")
    notes = []
    if len(table) > MAX_TABLE_ROWS:
        notes.append(f"The first {MAX_TABLE_ROWS} of {len(table):,} runs are shown.")
    return Section(heading="All runs", caption=RUNS_CAPTION, table=table.head(MAX_TABLE_ROWS), notes=notes)


def _format_interval(low: float, high: float) -> str:
    return MISSING_VALUE if pd.isna(low) else f"{low:.0%} to {high:.0%}"


def _format_intro(runs: pd.DataFrame) -> str:
    sentences = [f"Runs: {len(runs):,}."]
    for label, column in INTRO_COLUMNS.items():
        values = _format_distinct_values(runs, column)
        if values:
            sentences.append(f"{label}: {values}.")
    return " ".join(sentences)


def _format_distinct_values(runs: pd.DataFrame, column: str) -> str:
    if column not in runs:
        return ""
    values = runs[column].dropna().unique()[:MAX_LISTED_VALUES]
    return ", ".join(map(str, values))
