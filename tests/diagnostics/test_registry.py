"""The registry of diagnostics, their cost limits, and `run_diagnostics`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnnlab as rl
from rnnlab import diagnostics
from rnnlab.diagnostics import convolution_kernel, registry
from rnnlab.diagnostics.cost_limits import select_stateful_layers
from rnnlab.diagnostics.registry import DIAGNOSTICS, Diagnostic, run_diagnostics
from rnnlab.diagnostics.results import DiagnosticResult
from tests.diagnostics.oracle import LINEAR_CELL, make_linear_params


def make_linear_probe(w):
    params = make_linear_params(w)
    return diagnostics.probe(LINEAR_CELL, params, np.ones((5, 3, len(params["w"]))))


def collect_diagnostic_results(probes):
    with ThreadPoolExecutor(1) as executor:
        futures = run_diagnostics({"model": iter(probes)}, executor)
    return {
        result_type: futures_by_label["model"].result() for result_type, futures_by_label in futures.items()
    }


def test_run_diagnostics_returns_registered_result_types_in_order():
    diagnostic_results = collect_diagnostic_results([make_linear_probe(0.5), make_linear_probe(0.25)])
    assert list(diagnostic_results) == [diagnostic.result_type for diagnostic in DIAGNOSTICS]
    for diagnostic in DIAGNOSTICS:
        diagnostic_result = diagnostic_results[diagnostic.result_type]
        assert diagnostic.name in diagnostics.__all__
        assert isinstance(diagnostic_result.result, diagnostic.result_type)
        assert diagnostic_result.skip_reason is None
        assert str(diagnostic_result) == str(diagnostic_result.result)
    assert diagnostic_results[diagnostics.Flow].result.log10_norm.shape == (5, 6)
    jacobians = diagnostic_results[diagnostics.Jacobians]
    assert jacobians.result.exponents == pytest.approx(np.log([0.5]))
    assert jacobians.notes == ("Jacobians are measured on the last 5 time steps of the first 2 examples.",)


def test_run_diagnostics_reports_input_error_as_skip_reason(monkeypatch):
    def reject_probe(probe):
        raise rl.InputError("The diagnostic does not apply.")

    new_diagnostic = Diagnostic("kernel", diagnostics.Kernel, reject_probe)
    monkeypatch.setattr(registry, "DIAGNOSTICS", (registry.FLOW_DIAGNOSTIC, new_diagnostic))
    diagnostic_result = collect_diagnostic_results([make_linear_probe(0.5)])[diagnostics.Kernel]
    assert diagnostic_result == DiagnosticResult(None, skip_reason="The diagnostic does not apply.")
    assert str(diagnostic_result) == "The diagnostic does not apply."


def test_run_diagnostics_replaces_non_finite_loss(monkeypatch):
    monkeypatch.setattr(registry, "DIAGNOSTICS", (registry.FLOW_DIAGNOSTIC,))
    probe = make_linear_probe(0.5)
    non_finite_probe = probe.replace(output_cotangents=np.nan * probe.output_cotangents)
    diagnostic_result = collect_diagnostic_results([non_finite_probe])[diagnostics.Flow]
    assert diagnostic_result.notes == (registry.NON_FINITE_LOSS_NOTE,)
    np.testing.assert_array_equal(diagnostic_result.result.log10_norm, diagnostics.flow(probe).log10_norm)


def test_bounded_kernel_notes_omitted_outputs():
    diagnostic_result = convolution_kernel.run_bounded_kernel(make_linear_probe(np.eye(6)))
    assert diagnostic_result.result.values.shape == (5, 3, 4, 6)
    assert diagnostic_result.notes == ("The kernel covers the first 4 of 6 outputs.",)


def test_layer_selection_keeps_first_and_last_layers():
    model = rl.stack(*[LINEAR_CELL] * 5)
    params = {layer.name: make_linear_params(0.5) for layer in model.layers}
    selection = select_stateful_layers(diagnostics.probe(model, params, np.ones((2, 1, 1))))
    assert selection.names == ["layer1", "layer2", "layer4", "layer5"]
    assert selection.notes == ("Of 5 layers, the first two and the last two are shown.",)
