"""`Batch`: the inputs, targets and masks that a task supplies to a model."""

import dataclasses

from flax import struct
from jax import Array


class Batch(struct.PyTreeNode):
    """A time-major batch of `B` sequences of at most `T` time steps, with their targets.

    It is an immutable pytree; `batch.replace(field=value)` returns a modified copy.

    Attributes:
        inputs: Features `[T, B, D]`, or integer tokens `[T, B]` if `Task.symbols` is set.
        targets: `[B, ...]` if `Task.target_at` is `"end"`, and `[T, B, ...]` if it is `"steps"`.
        lengths: Integer sequence lengths `[B]`, or None if all are `T`. A row of length 0 is padding.
        scored: Boolean loss mask, `[B]` or `[T, B]` like `targets`. Masked targets may be NaN.
        judged: Boolean accuracy mask of the same shape, if accuracy uses only a subset of `scored`.
        fresh: Boolean `[B]`, for streams only. A row starts from the initial state where it is true, and
            continues from its final state in the previous batch where it is false.
        cues: Boolean `[T, B]`, true at the inputs on which the target depends. Figures mark them.

    Examples:
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> rl.Batch(inputs=jnp.zeros((20, 8, 3)), targets=jnp.zeros(8, jnp.int32))
        Batch(inputs=float32[20, 8, 3], targets=int32[8])
    """

    inputs: Array
    targets: Array
    lengths: Array | None = None
    scored: Array | None = None
    judged: Array | None = None
    fresh: Array | None = None
    cues: Array | None = None

    def __repr__(self) -> str:
        """Return the dtype and shape of each field that is not None."""
        descriptions = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None:
                descriptions.append(f"{field.name}={format_array_type(value)}")
        return f"Batch({', '.join(descriptions)})"


def format_array_type(value: object) -> str:
    """Format an array as `float32[20, 8]`, and any other value as the name of its type."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{value.dtype}{list(value.shape)}"
    return type(value).__name__
