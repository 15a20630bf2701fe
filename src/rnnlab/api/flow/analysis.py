"""`analyze_flow`, which runs every diagnostic on the requested models and writes the report."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Never, Unpack

from rnnlab.api.flow.imported_weights import prepare_imported_weights
from rnnlab.api.flow.inputs import AnalysisInputs, FlowRequest
from rnnlab.api.flow.trained_models import prepare_trained_models
from rnnlab.api.flow.untrained_models import prepare_untrained_models
from rnnlab.api.keywords import FlowKeywords, ModelLike, Models, document_settings
from rnnlab.config.flow import FigureFormat, FlowConfig
from rnnlab.config.settings import FLOW_SETTINGS
from rnnlab.config.validation import convert_arguments, convert_value
from rnnlab.diagnostics import Flow, Truncation
from rnnlab.diagnostics.registry import DIAGNOSTICS, DiagnosticFutures, run_diagnostics
from rnnlab.diagnostics.results import Result
from rnnlab.storage.generated_files import validate_report_directory
from rnnlab.utils.errors import InputError, make_unknown_name_error
from rnnlab.utils.files import StrPath
from rnnlab.utils.jit import disable_cpu_optimizations
from rnnlab.utils.system import count_available_cores

MAX_WORKER_COUNT = 8
# Below this number of stored elements, XLA's optimizations take more time than they save.
MIN_ELEMENTS_TO_OPTIMIZE = 3e6


@dataclass(frozen=True)
class FlowAnalysis:
    """The results of `analyze_flow`.

    Attributes:
        results: For each of "flow", "truncation", "jacobians", "gates" and "kernel", that diagnostic's results by
            model label. `rnnlab.plot` accepts each of these inner dicts. A model to which a diagnostic does not
            apply is omitted from it, and the report gives the reason.
        report_path: The path of `report.html`.

    Examples:
        >>> import rnnlab as rl
        >>> analysis = rl.analyze_flow(models="srn", task="adding", length=6, hidden=4, seeds=1)
        >>> analysis.report_path.as_posix()
        'runs/flow/report.html'
    """

    results: Mapping[str, Mapping[str, Result]] = field(repr=False)
    report_path: Path


@document_settings(FLOW_SETTINGS)
def analyze_flow(
    directory: StrPath | None = None,
    *,
    models: Models | None = None,
    seeds: int | None = None,
    batch: int | None = None,
    loss_step: int | None = None,
    model: ModelLike | None = None,
    weights: StrPath | None = None,
    nonlinearity: Literal["tanh", "relu"] | None = None,
    prefix: str | None = None,
    out: StrPath | None = None,
    formats: Sequence[FigureFormat] = (),
    log: Callable[[str], None] | None = None,
    **settings: Unpack[FlowKeywords[Never]],
) -> FlowAnalysis:
    """Run every diagnostic on untrained, trained or imported models and write a report, as `rnnlab flow` does.

    The models are the trained ones in `directory` if that is given, else the one in `weights` if that is given, and
    else the untrained `models`.

    Args:
        directory: A run directory, or the output directory of an experiment, which selects each model's best run.
        models: Untrained models, as in `compare`, with options as in `lstm:forget_bias=3`. Default: srn, lstm and gru.
        seeds: The number of initializations of each untrained model. Default: 3.
        batch: The number of examples for each seed. Default: 16, or fewer for very long sequences.
        loss_step: The time step whose loss is differentiated, for a task with a loss at every step. Default: the last.
        model: The custom model of a trained run, if it was a Python object or its file has moved.
        weights: A torch RNN, LSTM or GRU state dict, as .safetensors or .npz. Without `task`, it reads noise.
        nonlinearity: The nonlinearity of an `nn.RNN` in `weights`.
        prefix: The key prefix of the recurrent module in `weights`, if the file holds several.
        out: The output directory. Default: `flow` in `directory`, or else `runs/flow`.
        formats: Figure formats to write in addition to PNG: "pdf" or "svg".
        log: A function, such as `print`, that receives each model's verdict and truncation window as they are computed.
        **settings: The settings above. A trained run accepts only `length` and `data`.

    Returns:
        The result of each diagnostic for each model, and the path of the report.

    Raises:
        InputError: If an argument is invalid or does not apply to the selected models, the states do not fit in
            memory, or the report would overwrite a file that rnnlab did not write.

    Examples:
        >>> import rnnlab as rl
        >>> analysis = rl.analyze_flow(models="srn", task="adding", length=6, hidden=4, seeds=1)
        >>> analysis.results["flow"]["srn"].log10_norm.shape
        (6, 16)
    """
    config_arguments = {
        "seeds": seeds,
        "batch": batch,
        "loss_step": loss_step,
        "weights": weights,
        "nonlinearity": nonlinearity,
        "prefix": prefix,
    }
    config = FlowConfig(**convert_arguments(FlowConfig, config_arguments, "argument"))
    request = FlowRequest(config, _select_non_null_settings(settings), models, model)
    figure_formats = convert_value("formats", formats, tuple[FigureFormat, ...])
    if log is not None and not callable(log):
        raise InputError(f"log must be a function such as print, got {log!r}.")
    trained_directory = _convert_directory(directory)
    default_output_directory = (trained_directory or Path("runs")) / "flow"
    output_directory = convert_value("out", out or default_output_directory, Path)
    validate_report_directory(output_directory)

    inputs = _prepare_inputs(trained_directory, request)
    with contextlib.ExitStack() as exit_stack:
        if inputs.max_element_count < MIN_ELEMENTS_TO_OPTIMIZE:
            exit_stack.enter_context(disable_cpu_optimizations())
        executor = ThreadPoolExecutor(min(count_available_cores(), MAX_WORKER_COUNT))
        exit_stack.callback(executor.shutdown, wait=False, cancel_futures=True)
        futures = run_diagnostics({target.label: target.probes for target in inputs.targets}, executor)
        report_path = _write_report(inputs, futures, output_directory, figure_formats, log)
    return FlowAnalysis(_collect_results(futures), report_path)


def _convert_directory(directory: object) -> Path | None:
    if directory is None:
        return None
    if not isinstance(directory, str | os.PathLike):
        raise InputError(
            f"directory must be a path, got {type(directory).__name__}. Pass untrained models as models=, "
            "and a trained model as its folder attribute."
        )
    return Path(directory).expanduser()


def _select_non_null_settings(settings: Mapping[str, object]) -> dict[str, object]:
    """Reject unknown names in `settings`, and drop the values that are None."""
    for name in settings:
        if name not in FLOW_SETTINGS:
            raise make_unknown_name_error("setting", name, FLOW_SETTINGS)
    return {name: value for name, value in settings.items() if value is not None}


def _prepare_inputs(trained_directory: Path | None, request: FlowRequest) -> AnalysisInputs:
    if trained_directory is not None:
        return prepare_trained_models(trained_directory, request)
    if request.config.weights is not None:
        return prepare_imported_weights(request.config.weights, request)
    return prepare_untrained_models(request)


def _write_report(
    inputs: AnalysisInputs,
    futures: DiagnosticFutures,
    output_directory: Path,
    formats: Sequence[FigureFormat],
    log: Callable[[str], None] | None,
) -> Path:
    # Imported here so that loading matplotlib overlaps with the workers' compilation.
    from rnnlab.reporting.flow_report import build_diagnostic_sections
    from rnnlab.reporting.html_report import write_html_report

    legend_labels = {target.label: f"{target.label} ({target.description})" for target in inputs.targets}
    if log is not None:
        for label, future in futures[Flow].items():
            log(f"{legend_labels[label]}: {future.result()}")
        for label, future in futures[Truncation].items():
            log(f"{label}, truncation: {future.result()}")

    histories = {target.label: target.history for target in inputs.targets if target.history}
    sections = build_diagnostic_sections(futures, legend_labels, histories)
    return write_html_report(
        output_directory, "Gradient flow", sections, intro=inputs.introduction, formats=formats
    )


def _collect_results(futures: DiagnosticFutures) -> dict[str, dict[str, Result]]:
    results: dict[str, dict[str, Result]] = {}
    for diagnostic in DIAGNOSTICS:
        results[diagnostic.name] = {}
        for label, future in futures[diagnostic.result_type].items():
            result = future.result().result
            if result is not None:
                results[diagnostic.name][label] = result
    return results
