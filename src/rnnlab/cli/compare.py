"""`rnnlab compare`."""

from rnnlab.cli.flags import ComparisonConfig, OutputDirectoryFlag, SchedulerFlag, SharedRunFlags
from rnnlab.cli.startup import configure_jax
from rnnlab.config.settings import DEFAULT_WIDENING_COUNT


def run_command(
    comparison: ComparisonConfig,
    training: SharedRunFlags,
    widen: int = DEFAULT_WIDENING_COUNT,
    out: OutputDirectoryFlag = None,
    scheduler: SchedulerFlag = None,
) -> None:
    """Train several models on one task over seeds and learning rates, and compare their losses and gradients.

    Args:
        widen: The maximum number of learning rates to add for a model whose best rate is the lowest or highest tried.
    """
    configure_jax()
    from rnnlab.api.experiments import plan_comparison
    from rnnlab.cli.experiment_runner import run_experiment_in_terminal

    settings = comparison.to_settings() | training.to_settings()
    run_experiment_in_terminal(plan_comparison(settings, widen), out, scheduler)
