"""The fused engine: the time loop and its backward pass, compiled into one kernel each."""

import math

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.pipeline import compile_adjoint, compile_forward
from rnnlab.compiler.registry import load_backend
from rnnlab.engines.protocol import LoopRunner, TimeLoop, UnsupportedHandler
from rnnlab.tracing.adjoint import Adjoint, attach_adjoint
from rnnlab.tracing.equations import get_aval
from rnnlab.utils.platform import get_platform

# These thresholds are near the measured break-even points with `lax.scan` on a CPU.
NARROW_STATE_MAX_WIDTH = 4
NARROW_STATE_BATCH_FACTOR = 16
SHORT_SEQUENCE_LENGTH = 16
SHORT_SEQUENCE_ROW_STEPS = 256  # sequence length times batch size
LARGE_WEIGHT_COUNT = 2**17


class FusedEngine:
    """The engine that runs the kernels of the current platform's compiler back end."""

    def find_rejection_reason(self, loop: TimeLoop) -> str | None:
        """Return the reason that the kernel is not expected to be faster than `lax.scan` on `loop`, or None."""
        platform = get_platform()
        if platform != "cpu":
            return f"auto uses this engine only on a CPU, and the platform is {platform!r}"

        # A kernel vectorizes along the features only, whereas XLA also vectorizes along the batch.
        state_width = sum(math.prod(get_aval(var).shape[1:]) for var in loop.program.state)
        batch_size = loop.program.batch_size
        if state_width <= NARROW_STATE_MAX_WIDTH and batch_size >= NARROW_STATE_BATCH_FACTOR * state_width**2:
            return f"a state of width {state_width} is too narrow for batch size {batch_size}"

        # A kernel packs its weights on every call.
        sequence_length = loop.sequence_length
        weight_count = loop.program.count_matmul_weights()
        is_short = (
            sequence_length < SHORT_SEQUENCE_LENGTH
            and sequence_length * batch_size < SHORT_SEQUENCE_ROW_STEPS
        )
        if is_short and weight_count > LARGE_WEIGHT_COUNT:
            return (
                f"{sequence_length} time steps at batch size {batch_size} "
                f"do not amortize packing {weight_count} weights"
            )
        return None

    def build_runner(self, loop: TimeLoop, on_unsupported_gradient: UnsupportedHandler) -> LoopRunner:
        """Compile the forward pass now, and the backward pass when the loop is differentiated."""
        program = loop.program
        sequence_length = loop.sequence_length
        backend = load_backend(get_platform())

        def build_adjoint(requires_grad: list[bool]) -> Adjoint | None:
            try:
                return compile_adjoint(program, backend, sequence_length, requires_grad)
            except UnsupportedError as error:
                on_unsupported_gradient(error)
                return None

        scan_function = attach_adjoint(
            reference=program.scan,
            optimized=compile_forward(program, backend, sequence_length),
            result_shapes=program.infer_scan_results(sequence_length),
            build_adjoint=build_adjoint,
            platform=backend.lowering_platform,
        )
        return loop.make_runner(scan_function)
