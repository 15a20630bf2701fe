import math

import rnnlab as rl


def test_learning_curves_of_cases_share_a_scale(comparison_table):
    cases = {
        "short": comparison_table.query("window == 2"),
        "full": comparison_table.query("window == 20 and model == 'gru'"),
    }
    short_ax, full_ax = rl.plot(cases).axes
    assert short_ax.get_title() == "short"
    assert full_ax.get_title() == "full"
    assert short_ax.get_ylim() == full_ax.get_ylim()
    assert short_ax.get_ylim()[0] < 0.001


def test_learning_curves_caption_counts_omitted_conditions(forget_bias_results):
    assert "6 of 9 conditions are shown" in rl.plot(forget_bias_results.directory.path).caption


def test_learning_curves_mark_the_divergence_step(diverged_cases):
    figure = rl.plot(diverged_cases)
    assert list(figure.data["median"]) == [0.2, math.inf] * 2
    divergence_markers = figure.axes[0].collections[-1]
    assert divergence_markers.get_offsets()[:, 0].tolist() == [50]
