"""`rnnlab train`."""

from rnnlab.cli.flags import OutputDirectoryFlag, RunFlags
from rnnlab.cli.startup import configure_jax


def run_command(training: RunFlags, out: OutputDirectoryFlag = None) -> None:
    """Train one model. The same command with the same output directory resumes an unfinished run."""
    configure_jax()
    from rnnlab.cli.experiment_runner import run_experiment_in_terminal
    from rnnlab.sweeps.planning import plan_single_run

    run_experiment_in_terminal(plan_single_run(training.to_settings()), out)
