"""`rnnlab horizon`."""

from rnnlab.cli.flags import ComparisonConfig, OutputDirectoryFlag, SchedulerFlag, SharedRunFlags
from rnnlab.cli.startup import configure_jax
from rnnlab.config.settings import DEFAULT_INITIAL_LENGTH, DEFAULT_MAX_LENGTH


def run_command(
    comparison: ComparisonConfig,
    training: SharedRunFlags,
    max_length: int = DEFAULT_MAX_LENGTH,
    out: OutputDirectoryFlag = None,
    scheduler: SchedulerFlag = None,
) -> None:
    """Find the longest sequence length that each model learns within --steps updates.

    The length doubles from --length, by default 16, until at most half of the seeds solve the task at the best
    learning rate. The boundary is then bisected.

    Args:
        max_length: The longest sequence length to try.
    """
    configure_jax()
    from rnnlab.api.experiments import plan_horizon_search
    from rnnlab.cli.experiment_runner import run_experiment_in_terminal

    settings = comparison.to_settings() | training.to_settings()
    if settings["length"] is None:
        settings["length"] = DEFAULT_INITIAL_LENGTH
    run_experiment_in_terminal(plan_horizon_search(settings, max_length), out, scheduler)
