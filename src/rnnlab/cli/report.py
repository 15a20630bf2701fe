"""`rnnlab report`."""

from pathlib import Path


def run_command(directory: Path, /) -> None:
    """Regenerate results.csv, the figures and report.html from the finished runs, even while others are training.

    Args:
        directory: The output directory of train, compare, sweep or horizon.
    """
    from rnnlab.api.experiments import write_results
    from rnnlab.cli.experiment_runner import print_results
    from rnnlab.storage import ExperimentDirectory

    print_results(write_results(ExperimentDirectory(directory)))
