"""Running an experiment: training its missing runs, then writing its results table and report."""

import contextlib
import importlib
import importlib.util
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from rnnlab.config.settings import WideningCount
from rnnlab.config.validation import SequenceLength, convert_value
from rnnlab.reporting.filenames import EXPERIMENT_REPORT_FILENAMES
from rnnlab.storage import ExperimentDirectory
from rnnlab.sweeps.comparison import Comparison
from rnnlab.sweeps.executors import Executor, LocalExecutor
from rnnlab.sweeps.experiment import Experiment
from rnnlab.sweeps.horizon import HorizonSearch
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.sweeps.scheduler import MetricsCallback, ProgressReporter, RunScheduler
from rnnlab.utils.errors import InputError
from rnnlab.utils.files import StrPath

if TYPE_CHECKING:
    import distributed

DaskScheduler: TypeAlias = "str | distributed.Client"


def plan_comparison(settings: Mapping[str, object], widen: int) -> Comparison:
    """Validate the arguments of `compare` and return its experiment."""
    return Comparison(settings, convert_value("widen", widen, WideningCount))


def plan_horizon_search(settings: Mapping[str, object], max_length: int) -> HorizonSearch:
    """Validate the arguments of `horizon` and return its experiment."""
    return HorizonSearch(settings, convert_value("max_length", max_length, SequenceLength))


def choose_directory(experiment: Experiment, output_directory: StrPath | None) -> ExperimentDirectory:
    """Return `output_directory`, or the experiment's default directory if that is None."""
    if output_directory is None:
        return ExperimentDirectory(experiment.get_default_directory())
    return ExperimentDirectory(Path(output_directory))


def run_experiment(
    experiment: Experiment,
    directory: ExperimentDirectory,
    dask_scheduler: "DaskScheduler | None" = None,
    callback: MetricsCallback | None = None,
    progress_reporter: ProgressReporter | None = None,
) -> ExperimentResults:
    """Train the runs of `experiment` that `directory` has not finished, then write its results."""
    experiment.reuse_existing_runs(directory)
    with _open_executor(dask_scheduler) as executor:
        run_scheduler = RunScheduler(directory, executor, callback, progress_reporter)
        # This rejects a run that does not fit in memory before any file is created.
        run_scheduler.choose_vmap_sizes(experiment.runs)
        manifest = experiment.build_manifest()
        with directory.lock_for_writing(manifest, experiment.get_origins(), EXPERIMENT_REPORT_FILENAMES):
            _import_reporting_in_background()
            try:
                experiment.schedule_runs(run_scheduler)
            except KeyboardInterrupt:
                directory.write_results_table(ExperimentResults.from_directory(directory).all_runs)
                raise
            results = write_results(directory)

    if (results.runs["status"] == "failed").all():
        first_run = results.runs.iloc[0]
        raise InputError(f"{first_run['model']} failed: {first_run['reason']}")
    return results


def write_results(directory: ExperimentDirectory) -> ExperimentResults:
    """Write `results.csv`, the figures and `report.html` from the finished runs in `directory`."""
    from rnnlab.reporting.experiment_report import write_experiment_report

    results = ExperimentResults.from_nonempty_directory(directory)
    directory.write_results_table(results.all_runs)
    write_experiment_report(results)
    return results


def _import_reporting_in_background() -> None:
    """Overlap the import of matplotlib (about 0.5 s) with the compilation of the runs."""
    threading.Thread(target=importlib.import_module, args=("rnnlab.reporting.experiment_report",)).start()


@contextlib.contextmanager
def _open_executor(dask_scheduler: "DaskScheduler | None") -> Iterator[Executor]:
    with contextlib.ExitStack() as exit_stack:
        executor: Executor
        if dask_scheduler is None:
            executor = LocalExecutor()
        elif importlib.util.find_spec("distributed"):
            from rnnlab.sweeps.cluster import connect_to_cluster

            executor = exit_stack.enter_context(connect_to_cluster(dask_scheduler))
        else:
            raise InputError(
                f"scheduler={dask_scheduler!r} requires Dask. Install rnnlab with the extra `cluster`."
            )
        exit_stack.callback(executor.interrupt)
        yield executor
