"""The gradient flow during training, with the learning curve, the parameter gradient norms and clipping."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics.curves import VERDICT_DECADES, classify_curve, subtract_first_finite
from rnnlab.diagnostics.results import Columns
from rnnlab.inference.trained import Trained
from rnnlab.reporting.figures.annotations import draw_placeholder
from rnnlab.reporting.figures.figure import ReportFigure
from rnnlab.reporting.figures.line_styles import (
    DARK_GRAY,
    GRAY,
    UNRESERVED_COLORS,
    LineStyle,
    list_line_styles,
)
from rnnlab.reporting.figures.panels import PanelLayout, create_panels
from rnnlab.reporting.figures.ratio_heat_map import draw_ratio_heat_map
from rnnlab.reporting.figures.scales import autoscale_y_axes, set_integer_ticks
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.kinds import HistoryArrays
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.training.stored_names import HISTORY_GRADIENT_NORM_PREFIX
from rnnlab.utils.formatting import take_head_and_tail

MAX_RUN_COUNT = 8
MAX_LAYER_COUNT = 6
PANELS_PER_RUN = 3
LAYOUT = PanelLayout(max_columns=PANELS_PER_RUN, panel_height=1.75, left_margin=0.75)
CLIPPED_FRACTION_COLOR = "#D8D8D8"
TRAINING_LOSS_STYLE = LineStyle(color=GRAY, linestyle=":", linewidth=1.2)
VALIDATION_LOSS_STYLE = LineStyle(color=GRAY, marker=".", markersize=3)
CAPTION = (
    "Left: the norm of ∂loss/∂state at each lag (time steps before the loss) relative to lag 1, against the number "
    "of updates. Gray is exactly 0. The white line is the reach, the last lag before the norm has decreased "
    "1,000-fold. If the reach increases sharply while the loss decreases, the network has learned the long "
    "dependency. Center: the training and validation loss. Right: the norm of each layer's parameter gradient, "
    "with the fraction of clipped updates shaded."
)


def build_trained_model_flow_section(models: LabeledResults[Trained]) -> Section:
    """Draw the history of each trained model."""
    return build_training_flow_section(models.map_results(lambda trained: trained.history))


def build_training_flow_section(histories: LabeledResults[HistoryArrays]) -> Section:
    """Draw one row of three panels for each run."""
    run_count = len(histories.results)
    notes = []
    if run_count > MAX_RUN_COUNT:
        notes.append(f"The figure shows the first {MAX_RUN_COUNT} of {run_count} runs.")
    plotted_histories = dict(itertools.islice(histories.results.items(), MAX_RUN_COUNT))
    metric_names = ["step", "train_loss", "valid_loss", "clipped"]
    for history in histories.results.values():
        metric_names += [name for name in _list_gradient_norms(history) if name not in metric_names]
    return Section(
        heading="Gradient flow during training",
        caption=CAPTION,
        summary_lines=histories.build_summary_lines(_describe_history),
        figure=_draw_figure(plotted_histories, histories.line_styles),
        data=histories.build_data(lambda history: _build_columns(history, metric_names)),
        notes=notes,
    )


def _has_flow(history: HistoryArrays) -> bool:
    return "flow" in history and np.size(history["flow"]) > 0


def _list_gradient_norms(history: HistoryArrays) -> list[str]:
    return [name for name in history if name.startswith(HISTORY_GRADIENT_NORM_PREFIX)]


def _select_plotted_norms(history: HistoryArrays) -> list[str]:
    return take_head_and_tail(_list_gradient_norms(history), MAX_LAYER_COUNT)


def _compute_log10_ratios(history: HistoryArrays) -> np.ndarray:
    """Normalize the flow of each evaluation by its first nonzero norm. The shape is `[evaluations, lags]`.

    This removes the common factor by which the norms at all lags decrease along with the loss.
    """
    return subtract_first_finite(np.transpose(history["flow"])).T


def _compute_reach(history: HistoryArrays) -> np.ndarray:
    """Return, for each evaluation, the last lag before the norm has decreased 1,000-fold, or NaN if there is none."""
    lags = history["lags"]
    reaches = []
    for log10_ratios in _compute_log10_ratios(history):
        is_finite = np.isfinite(log10_ratios)
        # A zero that precedes a nonzero norm, as between the updates of a clocked unit, is not a decrease.
        has_later_finite = np.logical_or.accumulate(is_finite[::-1])[::-1]
        is_trailing_zero = (log10_ratios == -np.inf) & ~has_later_finite
        is_decayed = (is_finite & (log10_ratios <= -VERDICT_DECADES)) | is_trailing_zero
        reached_lags = lags[: is_decayed.argmax()] if is_decayed.any() else lags[~np.isnan(log10_ratios)]
        reaches.append(reached_lags[-1] if len(reached_lags) > 0 else np.nan)
    return np.array(reaches, float)


def _draw_figure(
    histories: Mapping[str, HistoryArrays], line_styles: Mapping[str, LineStyle]
) -> ReportFigure:
    norm_styles = _assign_norm_styles(histories.values())
    legend = {"training loss": TRAINING_LOSS_STYLE, "validation loss": VALIDATION_LOSS_STYLE}
    for name, line_style in norm_styles.items():
        legend[name.removeprefix(HISTORY_GRADIENT_NORM_PREFIX)] = line_style
    legend["fraction clipped"] = LineStyle(color=CLIPPED_FRACTION_COLOR, linewidth=7)

    with create_panels(PANELS_PER_RUN * len(histories), LAYOUT, legend) as (figure, axes):
        for index, (label, history) in enumerate(histories.items()):
            row_axes = axes[PANELS_PER_RUN * index : PANELS_PER_RUN * (index + 1)]
            flow_ax, loss_ax, norm_ax = row_axes
            flow_ax.set_title(label)
            _draw_flow(flow_ax, history)
            _draw_losses(loss_ax, history, line_styles[label]["color"])
            _draw_gradient_norms(norm_ax, history, norm_styles)
            for ax in row_axes:
                ax.set(xlabel="updates", xlim=(0, max(history["step"][-1], 1)))
                set_integer_ticks(ax.xaxis, 3)
    return figure


def _assign_norm_styles(histories: Iterable[HistoryArrays]) -> dict[str, LineStyle]:
    available_styles = itertools.cycle(list_line_styles([DARK_GRAY, *UNRESERVED_COLORS]))
    norm_styles = {}
    for history in histories:
        for name in _select_plotted_norms(history):
            if name not in norm_styles:
                norm_styles[name] = next(available_styles) | {
                    "linewidth": 1.1,
                    "marker": ".",
                    "markersize": 2,
                }
    return norm_styles


def _draw_flow(ax: Axes, history: HistoryArrays) -> None:
    if not _has_flow(history):
        draw_placeholder(ax, "flow not recorded")
        return
    draw_ratio_heat_map(
        ax, history["step"], history["lags"], _compute_log10_ratios(history).T, max_log10_ratio=1
    )
    ax.plot(history["step"], _compute_reach(history), color="white", linewidth=1.2)
    ax.set_ylabel("lag")


def _draw_losses(ax: Axes, history: HistoryArrays, color: str) -> None:
    ax.plot(history["step"], history["train_loss"], **TRAINING_LOSS_STYLE | {"color": color})
    ax.plot(history["step"], history["valid_loss"], **VALIDATION_LOSS_STYLE | {"color": color})
    autoscale_y_axes(ax, min_ratio=1)
    ax.set(ylabel="loss", title="learning curve")


def _draw_gradient_norms(ax: Axes, history: HistoryArrays, norm_styles: Mapping[str, LineStyle]) -> None:
    """Draw the norms over a shaded area whose height, relative to the panel, is the fraction of clipped updates."""
    for name in _select_plotted_norms(history):
        ax.plot(history["step"], history[name], **norm_styles[name])
    autoscale_y_axes(ax, min_ratio=1)
    ax.fill_between(
        history["step"],
        0,
        np.nan_to_num(history["clipped"]),
        step="pre",
        transform=ax.get_xaxis_transform(),
        color=CLIPPED_FRACTION_COLOR,
        linewidth=0,
        zorder=0,
    )
    for height, text in ((0.03, "0%"), (0.5, "clipped"), (0.9, "100%")):
        ax.text(1.02, height, text, transform=ax.transAxes, rotation=90, va="center", color=GRAY, size=8)
    ax.set(ylabel="gradient norm", title="parameter gradient and clipping")


def _describe_history(history: HistoryArrays) -> str:
    update_counts = history["step"]
    clauses = _describe_reach(history) if _has_flow(history) else []
    if len(update_counts) > 1 and update_counts[-1] > update_counts[0]:
        clipped_fraction = np.average(np.nan_to_num(history["clipped"][1:]), weights=np.diff(update_counts))
        clauses.append(f"{clipped_fraction:.0%} of the updates were clipped")
    return "; ".join(clauses) if clauses else "the run made no updates"


def _describe_reach(history: HistoryArrays) -> list[str]:
    update_counts = history["step"]
    reaches = _compute_reach(history)
    clauses = [
        f"the reach was {_format_reach(reaches[0])} before training and {_format_reach(reaches[-1])} after "
        f"{update_counts[-1]:,.0f} updates"
    ]
    max_lag = history["lags"][np.isfinite(history["flow"]).any(axis=0)].max(initial=1)
    is_at_max_lag = reaches >= max_lag
    if is_at_max_lag.any() and not is_at_max_lag[0]:
        clauses.append(
            f"it first equaled the maximum lag at update {update_counts[is_at_max_lag.argmax()]:,.0f}"
        )
    if classify_curve(history["lags"], history["flow"][-1]).kind == "exploding":
        clauses.append("at the last evaluation the norm increased with the lag")
    return clauses


def _format_reach(reach: float) -> str:
    return "undefined" if np.isnan(reach) else f"lag {reach:,.0f}"


def _build_columns(history: HistoryArrays, metric_names: Iterable[str]) -> Columns:
    """Build one row for each evaluation and lag, or for each evaluation if the flow was not recorded."""
    evaluation_count = len(history["step"])
    missing_values = np.full(evaluation_count, np.nan)
    if _has_flow(history):
        lags = history["lags"]
        log10_medians = np.ravel(history["flow"])
    else:
        lags = np.array([np.nan])
        log10_medians = missing_values
    columns = {name: np.repeat(history.get(name, missing_values), len(lags)) for name in metric_names}
    return {**columns, "lag": np.tile(lags, evaluation_count), "log10_median": log10_medians}
