"""The output of trained models against the data: a generated waveform, or one-step predictions of a series."""

from functools import partial

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from rnnlab.diagnostics.results import Columns, concatenate_columns
from rnnlab.inference.prediction_trace import compute_prediction_trace
from rnnlab.inference.trained import Trained
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE, LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, create_panels
from rnnlab.reporting.figures.scales import set_integer_ticks
from rnnlab.reporting.formatting import truncate_middle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.subsampling import subsample_indices
from rnnlab.tasks.codec import PredictionTrace

MAX_SERIES_TIME_STEPS = 200  # With more, an error of one time step would not be visible.
TIME_TICK_COUNT = 5
CAPTION = (
    "A waveform is generated without input. A series is predicted one step ahead from its observed past, on the "
    f"test split (the last 10% of the file), for at most {MAX_SERIES_TIME_STEPS} time steps."
)


def build_predictions_section(models: LabeledResults[Trained]) -> Section:
    """Draw one panel for each model, in the units of its data."""
    traces = models.map_results(
        partial(compute_prediction_trace, max_series_length=MAX_SERIES_TIME_STEPS)
    ).results
    legend = {}
    if "" in traces:  # Labeled models are identified by the titles of their panels.
        legend["predicted"] = models.line_styles[""]
    legend["actual"] = REFERENCE_STYLE
    layout = PanelLayout(max_columns=1, panel_height=2.4 if len(traces) == 1 else 1.0)
    max_label_length = int(12 * layout.panel_height) + 4
    with create_panels(len(traces), layout, legend) as (figure, axes):
        for ax, (label, trace) in zip(axes, traces.items(), strict=True):
            _draw_trace(ax, trace, models.line_styles[label])
            ax.set(title=label, ylabel=truncate_middle(trace.value_name, max_label_length))
    data = concatenate_columns([_build_columns(label, trace) for label, trace in traces.items()])
    return Section(heading="Predictions", caption=CAPTION, figure=figure, data=data)


def _draw_trace(ax: Axes, trace: PredictionTrace, line_style: LineStyle) -> None:
    ax.plot(trace.step, trace.predicted, **line_style)
    ax.plot(trace.step, trace.actual, **REFERENCE_STYLE)
    if trace.time is None:
        ax.set_xlabel("time step")
        set_integer_ticks(ax.xaxis, 8)
    else:
        tick_indices = subsample_indices(len(trace.step), TIME_TICK_COUNT)
        tick_labels = [truncate_middle(time, 20) for time in trace.time[tick_indices]]
        ax.set_xticks(trace.step[tick_indices], tick_labels)
        ax.set(xlabel="time", xmargin=0.05)


def _build_columns(label: str, trace: PredictionTrace) -> Columns:
    columns: dict[str, ArrayLike] = {
        "model": label,
        "step": trace.step,
        "actual": trace.actual,
        "predicted": trace.predicted,
    }
    if trace.time is not None:
        columns["time"] = trace.time
    return columns
