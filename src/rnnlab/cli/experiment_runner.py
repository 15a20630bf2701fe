"""Running an experiment in a terminal: a progress bar, then the summary table and the report's path."""

from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from rnnlab.api.experiments import choose_directory, run_experiment
from rnnlab.cli.console import print_message, print_table
from rnnlab.reporting.summary import build_summary_notes, build_summary_table
from rnnlab.storage.constants import REPORT_FILENAME
from rnnlab.sweeps.experiment import Experiment
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.sweeps.scheduler import ProgressReporter
from rnnlab.utils.formatting import format_count
from rnnlab.utils.platform import describe_devices

MAX_PRINTED_ROWS = 40


class _ProgressBar(ProgressReporter):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task_id = progress.add_task("starting", total=None)
        self._expected_run_count = 0

    def add_expected_runs(self, run_count: int) -> None:
        self._expected_run_count += run_count
        description = f"training {format_count(self._expected_run_count, 'run')}"
        self._progress.update(self._task_id, total=self._expected_run_count, description=description)

    def add_completed_runs(self, run_count: float) -> None:
        self._progress.advance(self._task_id, run_count)


def run_experiment_in_terminal(
    experiment: Experiment, output_directory: Path | None, dask_scheduler: str | None = None
) -> None:
    """Run `experiment` with a progress bar if standard error is a terminal, and print its results."""
    directory = choose_directory(experiment, output_directory)
    run_count = format_count(experiment.planned_run_count, "run")
    location = dask_scheduler or describe_devices()
    suffix = " (the search may add more)" if experiment.command in ("compare", "horizon") else ""
    print_message(f"Starting {run_count} on {location}{suffix}. Output directory: {directory.path}")
    for task_description in dict.fromkeys(run.task.about for run in experiment.runs):
        if task_description:
            print_message(task_description)

    error_console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=error_console, transient=True, disable=not error_console.is_terminal
    ) as progress:
        results = run_experiment(
            experiment, directory, dask_scheduler, progress_reporter=_ProgressBar(progress)
        )
    print_results(results)


def print_results(results: ExperimentResults) -> None:
    """Print the summary table of `results`, its notes and the path of the report."""
    table = build_summary_table(results)
    print_table(table.head(MAX_PRINTED_ROWS))
    if len(table) > MAX_PRINTED_ROWS:
        print_message(f"The report has {len(table) - MAX_PRINTED_ROWS} more rows.")
    for note in build_summary_notes(results):
        print_message(note)
    print_message(f"Report: {results.directory.path / REPORT_FILENAME}")
