"""The diagnostic views against the closed forms of a scalar linear cell."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnlab as rl
from rnnlab import diagnostics
from tests.diagnostics.oracle import LINEAR_CELL, make_linear_params

LAGS = np.arange(1, 21)


def make_probe(weight, sequence_length):
    return diagnostics.probe(LINEAR_CELL, make_linear_params(weight), np.ones((sequence_length, 1, 1)))


def get_line_coordinates(figure, line_index=0):
    return figure.axes[0].lines[line_index].get_xydata().T


def test_flow_view_draws_geometric_decay(linear_probe):
    figure = rl.plot(diagnostics.flow(linear_probe))
    assert_allclose(get_line_coordinates(figure), [LAGS, -LAGS], atol=1e-5)


def test_kernel_view_draws_geometric_decay(linear_probe):
    figure = rl.plot({"linear": diagnostics.kernel(linear_probe)})
    assert_allclose(get_line_coordinates(figure), [LAGS, 1 - LAGS], atol=1e-5)


def test_jacobian_views_draw_the_recurrent_weight(linear_probe):
    jacobians = diagnostics.jacobians(linear_probe)
    assert_allclose(get_line_coordinates(rl.plot(jacobians)), [[1], [np.log(0.1)]], atol=1e-5)
    assert_allclose(get_line_coordinates(rl.plot(jacobians, "eigenvalues"), 1), [[0.1], [0]], atol=1e-6)
    assert_allclose(get_line_coordinates(rl.plot(jacobians, "bound"), 1), [LAGS, 1 - LAGS], atol=1e-5)
    factor_counts, log10_singular = get_line_coordinates(rl.plot(jacobians, "singular_values"))
    assert_allclose(factor_counts + log10_singular, 0, atol=1e-5)


def test_truncation_view_of_one_time_step_has_no_error_curve():
    contribution_ax, error_ax = rl.plot(diagnostics.truncation(make_probe(0.1, 1))).axes
    assert_allclose(contribution_ax.lines[0].get_xydata(), [[1, 0]])
    assert len(error_ax.lines[0].get_xydata()) == 0


def test_flow_groups_have_one_panel_each_and_jacobians_add_the_bound():
    probes = {weight: make_probe(weight, 9) for weight in (0.1, 10)}
    groups = {
        "flows": {weight: diagnostics.flow(probe) for weight, probe in probes.items()},
        "bounded": {0.1: diagnostics.jacobians(probes[0.1])},
    }
    flows_ax, bounded_ax = rl.plot(groups).axes
    lags = np.arange(1, 10)
    assert_allclose([line.get_ydata() for line in flows_ax.lines], [-lags, lags], atol=1e-5)
    assert_allclose([line.get_ydata() for line in bounded_ax.lines], [-lags, -lags], atol=1e-5)


def test_layers_view_equals_binomial_sum_over_paths():
    params = dict.fromkeys(("layer1", "layer2"), make_linear_params(0.5))
    flow = rl.gradient_flow(rl.stack(LINEAR_CELL, LINEAR_CELL), params, np.ones((6, 1, 1)))
    ratios = 10 ** rl.plot(flow, "layers").data.pivot(index="layer", columns="lag", values="log10_median")
    lags = np.arange(1, 7)
    # At lag k there are k paths to the first layer, one for each time step at which the gradient changes layer.
    assert_allclose(ratios, [lags * 0.5 ** (lags - 1), 0.5 ** (lags - 1)], rtol=1e-5)


def test_layers_view_requires_several_layers():
    flow = rl.gradient_flow(LINEAR_CELL, make_linear_params(0.5), np.ones((6, 1, 1)))
    with pytest.raises(rl.InputError, match="several layers"):
        rl.plot(flow, "layers")


def test_verdict_ignores_backward_layer_under_last_step_loss():
    model = rl.bidirectional(LINEAR_CELL)
    params = dict.fromkeys(("forward", "backward"), make_linear_params(0.5))
    verdict = rl.gradient_flow(model, params, np.ones((30, 1, 1)), loss=lambda ys: ys[-1].sum()).verdict
    assert verdict.rate == pytest.approx(math.log10(0.5))
    assert verdict.change == pytest.approx(29 * math.log10(0.5))
