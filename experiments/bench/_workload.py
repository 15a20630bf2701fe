"""The training update that is timed in every framework: sampling, forward and backward pass, clipping, and Adam."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

LEARNING_RATE = 1e-3
MAX_GRADIENT_NORM = 1.0
GATE_COUNTS = {"lstm": 4, "gru": 3}  # including the candidate


class Workload(NamedTuple):
    """A model and the sizes of a token classification problem with one-hot inputs.

    With `has_time_step_targets`, the target of each time step is the previous token. Otherwise the only target is the
    first token, at the end of the sequence.
    """

    model: str
    hidden_size: int
    sequence_length: int = 100
    batch_size: int = 32
    vocabulary_size: int = 6
    has_time_step_targets: bool = False

    def __str__(self) -> str:
        description = (
            f"{self.model} {self.hidden_size}, T {self.sequence_length:,}, batch {self.batch_size}, "
            f"{self.vocabulary_size} inputs"
        )
        if self.has_time_step_targets:
            description += ", loss at every step"
        return description

    def sample_batch(self, key: Array, batch_size: int) -> tuple[Array, Array]:
        """Return tokens `[T, B]` and their targets."""
        random_bits = jax.random.bits(key, (self.sequence_length, batch_size))
        tokens = (random_bits % self.vocabulary_size).astype(jnp.int32)
        targets = jnp.roll(tokens, 1, axis=0) if self.has_time_step_targets else tokens[0]
        return tokens, targets

    @property
    def matmul_flops(self) -> int:
        """The FLOPs of one update: three matmuls per weight matrix, or two if its operand needs no gradient."""
        macs_per_gate = self.hidden_size * (3 * self.hidden_size + 2 * self.vocabulary_size)
        cell_macs = GATE_COUNTS[self.model] * macs_per_gate * self.sequence_length
        target_count = self.sequence_length if self.has_time_step_targets else 1
        readout_macs = 3 * self.hidden_size * self.vocabulary_size * target_count
        return 2 * self.batch_size * (cell_macs + readout_macs)
