"""`rnnlab sweep`."""

from pathlib import Path

from rnnlab.cli.flags import OutputDirectoryFlag, SchedulerFlag
from rnnlab.cli.startup import configure_jax


def run_command(
    file: Path, /, out: OutputDirectoryFlag = None, scheduler: SchedulerFlag = None, dry_run: bool = False
) -> None:
    """Run a grid or a search. The same command with the same output directory trains only the missing runs.

    Args:
        file: A TOML file whose keys are the flags of `rnnlab train` and `seeds`. A list is an axis of the grid.
        dry_run: Validate the file and print the run count, compilation count and memory estimate without training.
    """
    configure_jax()
    from rnnlab.cli.console import print_message
    from rnnlab.cli.experiment_runner import run_experiment_in_terminal
    from rnnlab.sweeps.planning import plan_sweep

    experiment = plan_sweep(file, {})
    if not dry_run:
        run_experiment_in_terminal(experiment, out, scheduler)
        return

    estimate = experiment.estimate_resources()
    # Optuna chooses later trials from results, so only the first trials are known in advance.
    is_lower_bound = experiment.search_space.search_method == "optuna"
    count_qualifier = "at least " if is_lower_bound else ""
    memory_qualifier = "at least" if is_lower_bound else "about"
    print_message(f"runs: {estimate.run_count}")
    print_message(f"compilations: {count_qualifier}{estimate.compilation_count}")
    print_message(f"memory: {memory_qualifier} {estimate.bytes_per_run / 1e6:,.1f} MB for the largest run")
