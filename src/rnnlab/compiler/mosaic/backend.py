"""The Mosaic GPU implementation of the `Backend` protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax
from jax import ShapeDtypeStruct
from jax.extend.core import JaxprEqn, jaxprs_in_params
from jax.lax import DotAlgorithmPreset, Precision

from rnnlab.compiler.backend import LoopArguments, LoopResults, LoweredStep
from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.ir import LoopIR
from rnnlab.compiler.mosaic.elementwise_ops import IMPLEMENTATIONS
from rnnlab.compiler.mosaic.sequence_ops import SequenceEvaluator
from rnnlab.compiler.mosaic.tile_ir import TileProgram
from rnnlab.compiler.mosaic.tiles import build_tile_program

HOPPER_COMPUTE_CAPABILITY = "9.0"

# The matmul precisions that TF32 satisfies. On this GPU, the first three mean TF32.
TF32_COMPATIBLE_PRECISIONS = (
    None,
    Precision.DEFAULT,
    Precision.HIGH,
    DotAlgorithmPreset.DEFAULT,
    DotAlgorithmPreset.TF32_TF32_F32,
    DotAlgorithmPreset.BF16_BF16_F32,
)


class MosaicBackend:
    """The back end for GPUs that have the `wgmma` instruction."""

    lowering_platform = "cuda"
    primitives = IMPLEMENTATIONS.keys()

    def validate_device(self) -> None:
        """Raise `UnsupportedError` if any local GPU is not a Hopper GPU."""
        for device in jax.local_devices():
            is_hopper = getattr(device, "compute_capability", None) == HOPPER_COMPUTE_CAPABILITY
            if device.platform == "gpu" and not is_hopper:
                raise UnsupportedError(
                    f"the GPU {device.device_kind} (it requires a Hopper GPU, such as the H100)"
                )

    def compile_loop(self, step: LoweredStep, loop: LoopIR, sequence_length: int) -> "MosaicLoop":
        """Tile the recurrence of `loop`. The kernel is traced only when the result is called."""
        tiles = build_tile_program(loop)
        higher_precisions = [
            precision
            for precision in _iterate_precisions(step.program.eqns)
            if precision not in TF32_COMPATIBLE_PRECISIONS
        ]
        if higher_precisions and tiles.panels:
            raise UnsupportedError(
                f"the matmul precision {higher_precisions[0]} on a GPU, where the kernel multiplies in TF32"
            )
        xla_precision = Precision.HIGHEST if higher_precisions else Precision.HIGH
        return MosaicLoop(tiles, sequence_length, step.program.batch_size, xla_precision)


@dataclass(frozen=True, eq=False)
class MosaicLoop:
    """A loop that runs as XLA operations around one kernel. `xla_precision` applies to the matmuls outside it."""

    tiles: TileProgram
    sequence_length: int
    batch_size: int
    xla_precision: Precision

    @property
    def residual_shapes(self) -> list[ShapeDtypeStruct]:
        """An array `[width, T, B]` for each residual."""
        return [
            ShapeDtypeStruct((node.width, self.sequence_length, self.batch_size), node.dtype)
            for node in self.tiles.loop.residuals
        ]

    def __call__(self, arguments: LoopArguments) -> LoopResults:
        """Run the prologue, the kernel and the epilogue."""
        evaluator = SequenceEvaluator(
            self.tiles, arguments, self.sequence_length, self.batch_size, self.xla_precision
        )
        return evaluator.run_loop()


def _iterate_precisions(eqns: Sequence[JaxprEqn]) -> Iterator[object]:
    """Yield the precisions of all equations, including nested ones. They already reflect JAX's default precision."""
    for eqn in eqns:
        precision = eqn.params.get("precision")
        if type(precision) is tuple:  # not `isinstance`, because a `DotAlgorithm` is a named tuple
            yield from precision
        else:
            yield precision
        for nested_jaxpr in jaxprs_in_params(eqn.params):
            yield from _iterate_precisions(nested_jaxpr.eqns)
