"""The registry of diagnostics, and their concurrent execution on several models.

To add a diagnostic, write a module with a `Result` subclass and a function that computes it from a probe at a
bounded cost, and add an entry to `DIAGNOSTICS`.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Generic

import numpy as np

from rnnlab.diagnostics.convolution_kernel import Kernel, run_bounded_kernel
from rnnlab.diagnostics.gate_statistics import Gates, run_bounded_gates
from rnnlab.diagnostics.gradient_flow import Flow, run_bounded_flow
from rnnlab.diagnostics.jacobian_spectra import Jacobians, run_bounded_jacobians
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.results import DiagnosticResult, Result, ResultT_co
from rnnlab.diagnostics.truncation_error import Truncation, run_bounded_truncation
from rnnlab.utils.errors import InputError

# By result type, and then by model label.
DiagnosticFutures = dict[type[Result], dict[str, Future[DiagnosticResult[Result]]]]

NON_FINITE_LOSS_NOTE = "The task's loss is not finite, so the sum of the last outputs is used as the loss."


@dataclass(frozen=True)
class Diagnostic(Generic[ResultT_co]):
    """A diagnostic that `rnnlab flow` runs.

    Attributes:
        name: The name of its public function in `rnnlab.diagnostics`.
        result_type: The class of its result, by which reports select their views.
        run_on_probe: Computes the result at a bounded cost. Raises `InputError` if the model is unsupported.
    """

    name: str
    result_type: type[ResultT_co]
    run_on_probe: Callable[[Probe], DiagnosticResult[ResultT_co]]


FLOW_DIAGNOSTIC = Diagnostic("flow", Flow, run_bounded_flow)

# In the order of the report.
DIAGNOSTICS: tuple[Diagnostic[Result], ...] = (
    FLOW_DIAGNOSTIC,
    Diagnostic("truncation", Truncation, run_bounded_truncation),
    Diagnostic("jacobians", Jacobians, run_bounded_jacobians),
    Diagnostic("gates", Gates, run_bounded_gates),
    Diagnostic("kernel", Kernel, run_bounded_kernel),
)


def run_diagnostics(probes_by_label: Mapping[str, Iterable[Probe]], executor: Executor) -> DiagnosticFutures:
    """Submit every diagnostic of every model to `executor`, and return the futures in order of submission.

    The flow pools all probes of a model. The other diagnostics use its first probe.

    Args:
        probes_by_label: The probes of each model, typically one for each seed. Each iterable is consumed once,
            on a worker, so it can create its probes lazily.
        executor: A thread pool.
    """
    first_probes: dict[str, Probe] = {}

    def run_pooled_flow(label: str) -> DiagnosticResult[Result]:
        flows = []
        notes: tuple[str, ...] = ()
        for probe in probes_by_label[label]:
            if not np.isfinite(probe.output_cotangents).all():
                # An output that overflows has no loss, but a linear path back from it still has an exact gain.
                probe = probe.replace(output_cotangents=probe.make_last_step_cotangents())
                notes = (NON_FINITE_LOSS_NOTE,)
            first_probes.setdefault(label, probe)
            flow = FLOW_DIAGNOSTIC.run_on_probe(probe).result
            assert flow is not None
            flows.append(flow)
        return DiagnosticResult(Flow.pooled(flows), notes=notes)

    flow_futures = {label: executor.submit(run_pooled_flow, label) for label in probes_by_label}

    def run_on_first_probe(diagnostic: Diagnostic[Result], label: str) -> DiagnosticResult[Result]:
        flow_futures[label].result()  # the flow's worker creates the probes
        try:
            return diagnostic.run_on_probe(first_probes[label])
        except InputError as error:
            return DiagnosticResult(None, skip_reason=str(error))

    futures: DiagnosticFutures = {Flow: flow_futures}
    for diagnostic in DIAGNOSTICS:
        if diagnostic is not FLOW_DIAGNOSTIC:
            futures[diagnostic.result_type] = {
                label: executor.submit(run_on_first_probe, diagnostic, label) for label in probes_by_label
            }
    return futures
