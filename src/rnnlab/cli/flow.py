"""`rnnlab flow`."""

from pathlib import Path

import tyro

from rnnlab.cli.flags import FlowFlags
from rnnlab.cli.startup import configure_jax
from rnnlab.config.flow import FigureFormat, FlowConfig


def run_command(
    directory: tyro.conf.Positional[Path | None] = None,
    *,
    task: FlowFlags,
    analysis: FlowConfig,
    models: tuple[str, ...] = (),
    model: str | None = None,
    out: Path | None = None,
    formats: tuple[FigureFormat, ...] = (),
) -> None:
    """Analyze gradient flow: norm by lag, truncation error, Jacobians, gates and the convolution kernel.

    Args:
        directory: A trained run, or the output directory of an experiment, which selects each model's best run.
        models: Untrained models: names from `rnnlab list`, `name:option=value,…` or `file.py:function`. By default
            srn lstm gru.
        model: The `file.py:function` of a trained run's custom cell, if the file has moved.
        out: The output directory; by default flow/ in the trained run's directory, or else runs/flow.
        formats: Figure formats to write in addition to PNG.
    """
    configure_jax()
    from rnnlab.api.flow.analysis import analyze_flow
    from rnnlab.cli.console import print_message
    from rnnlab.utils.platform import describe_devices

    flow_analysis = analyze_flow(
        directory,
        models=models or None,
        model=model,
        out=out,
        formats=formats,
        log=print_message,
        **vars(analysis),
        **task.to_settings(),
    )
    print_message(f"Computed on {describe_devices()}. Report: {flow_analysis.report_path}")
