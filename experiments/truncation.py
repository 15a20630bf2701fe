"""How long a window does truncated backpropagation need?

The state of a GRU is carried through the whole sequence, and its gradient is truncated at the window. In adding, a cue
can be at any time step. In temporal order, the last 40% of the time steps contain no cue. The results are compared with
the window that the truncation diagnostic recommends, before training and after training without truncation.
"""

from collections.abc import Iterable
from pathlib import Path

import jax
import pandas as pd
from matplotlib.figure import Figure

import rnnlab as rl
from experiments._cli import Report, main
from experiments._comparisons import load_first_seed_models, run_comparisons

TASK_NAMES = ["temporal_order", "adding"]
WINDOWS_BY_LENGTH = {40: [2, 5, 10, 20, 30, 40], 200: [2, 10, 50, 100, 150, 200]}
SETTINGS = {"hidden": 16, "steps": 1500, "lr": [0.01, 0.03], "seeds": 5, "widen": 0}
GRADIENT_TOLERANCES = (0.1, 0.01)
LINE_STYLES = {"10% window, untrained": ":", "10% window, trained": "-."}

QUICK_TASK_NAMES = ["temporal_order"]
QUICK_WINDOWS_BY_LENGTH = {10: [1, 10]}
QUICK_SETTINGS = {"hidden": 8, "steps": 100, "lr": 0.03, "seeds": 1}

RecommendedWindows = dict[str, int | None]  # by column name, such as "10% window, trained"


def find_recommended_windows(trained: rl.Trained) -> RecommendedWindows:
    """Find the shortest window that keeps the gradient on one validation batch within each tolerance."""
    batch = next(trained.task.source.split("valid"))
    params_by_stage = {"untrained": trained.predictor.init(jax.random.key(0)), "trained": trained.params}
    windows = {}
    for stage, params in params_by_stage.items():
        truncation = rl.diagnostics.truncation(rl.diagnostics.probe_task(trained.predictor, params, batch))
        for tolerance in GRADIENT_TOLERANCES:
            windows[f"{tolerance:.0%} window, {stage}"] = truncation.window_for(tolerance)
    return windows


def mark_recommended_windows(figure: Figure, windows_by_panel: Iterable[RecommendedWindows]) -> None:
    lines_by_label = {}
    for ax, windows in zip(figure.axes, windows_by_panel, strict=True):
        for label, line_style in LINE_STYLES.items():
            window = windows[label]
            if window is not None:
                lines_by_label[label] = ax.axvline(window, color="black", linewidth=1, linestyle=line_style)
    figure.axes[0].legend(
        lines_by_label.values(), lines_by_label, loc="lower left", fontsize=8, frameon=False
    )


def run_experiment(output_directory: Path, quick: bool) -> Report:
    task_names = QUICK_TASK_NAMES if quick else TASK_NAMES
    windows_by_length = QUICK_WINDOWS_BY_LENGTH if quick else WINDOWS_BY_LENGTH
    settings = QUICK_SETTINGS if quick else SETTINGS
    cases = {}
    for task_name in task_names:
        for length, windows in windows_by_length.items():
            case_name = f"{task_name.replace('_', ' ')}, length {length}"
            cases[case_name] = {"task": task_name, "length": length, "window": windows}
    results = run_comparisons(output_directory, cases, models="gru", by="window", **settings)

    recommendations = {}
    for case_name, table in results.items():
        (untruncated_model,) = load_first_seed_models(table.tail(1))  # the last window equals the length
        recommendations[case_name] = find_recommended_windows(untruncated_model)
    figure = rl.plot(results, "conditions")
    mark_recommended_windows(figure, recommendations.values())
    return {
        "Truncation": [figure, rl.summary(results).drop(columns=["model", "params", "initialisation"])],
        "What the diagnostic asks for": [
            pd.DataFrame({"case": case_name, **windows} for case_name, windows in recommendations.items()),
            "Each value is the shortest window whose gradient is within 10% or 1% of the full gradient, for one seed.",
        ],
    }


if __name__ == "__main__":
    main(run_experiment)
