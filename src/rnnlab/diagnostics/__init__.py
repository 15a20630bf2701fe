"""Diagnostics of gradient flow. Create a `Probe` with `probe` or `probe_task`, and pass it to any of them."""

from rnnlab.diagnostics.convolution_kernel import Kernel, kernel
from rnnlab.diagnostics.curves import Verdict
from rnnlab.diagnostics.flossing import floss
from rnnlab.diagnostics.gate_statistics import Gates, gates
from rnnlab.diagnostics.gradient_flow import Flow, flow
from rnnlab.diagnostics.jacobian_spectra import Jacobians, jacobians
from rnnlab.diagnostics.model_probes import probe
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.task_probes import probe_task
from rnnlab.diagnostics.truncation_error import Truncation, truncation

__all__ = [
    "Flow",
    "Gates",
    "Jacobians",
    "Kernel",
    "Probe",
    "Truncation",
    "Verdict",
    "floss",
    "flow",
    "gates",
    "jacobians",
    "kernel",
    "probe",
    "probe_task",
    "truncation",
]
