"""Weight initialization. The recurrent matrix of each gate is sampled independently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rnnlab.utils.errors import InputError

__all__ = ["Scheme"]

InitializerName = Literal["uniform", "normal", "orthogonal", "identity"]
ChronoHorizon = Annotated[float, Meta(ge=2)]

DEFAULT_FORGET_BIAS = 1.0


def sample_uniform(key: Array, shape: Sequence[int], layer_size: int) -> Array:
    """Sample from U(-1/√n, 1/√n), where n is `layer_size`."""
    bound = layer_size**-0.5
    return jax.random.uniform(key, shape, minval=-bound, maxval=bound)


def sample_orthogonal(key: Array, hidden_size: int, gate_count: int = 1) -> Array:
    """Sample a `[hidden_size, gate_count * hidden_size]` matrix with one orthogonal block for each gate."""
    gate_keys = jax.random.split(key, gate_count)
    # Sequential QR decompositions: concurrent batched LAPACK calls can deadlock XLA's thread pool.
    blocks = jax.lax.map(lambda gate_key: jax.random.orthogonal(gate_key, hidden_size), gate_keys)
    return jnp.concatenate(list(blocks), axis=1)


class LazyLabel:
    """The name of an initialization, formatted only by `str` because its values can be JAX tracers."""

    def __init__(self, template: str, *values: object) -> None:
        """Store a `str.format` template and its positional arguments."""
        self.template = template
        self.values = values

    def __str__(self) -> str:
        """Format the template."""
        return self.template.format(*self.values)


@dataclass(frozen=True)
class Scheme:
    """The initialization of a cell's recurrent matrices and gate biases.

    The float attributes can be JAX tracers. `str(scheme)` is the label that tables and legends show.

    Attributes:
        kind: The distribution of each gate's n × n recurrent matrix: "uniform" is U(-1/√n, 1/√n), "normal"
            has mean 0 and standard deviation 1/√n, "orthogonal" is a random orthogonal matrix, and
            "identity" is the identity matrix.
        gain: The factor that multiplies the recurrent matrices.
        forget_bias: The bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency T, in time steps. Forget biases are log U(1, T - 1), and
            input biases are their negatives (Tallec and Ollivier 2018).
        gated: Whether the cell has a forget gate. Without one, `chrono` still sets the input biases.

    Raises:
        InputError: If `forget_bias` is set together with `chrono`, or with `gated=False`.

    Examples:
        >>> import rnnlab as rl
        >>> print(rl.initializers.Scheme("orthogonal", gain=1.5, chrono=100))
        chrono 100, orthogonal × 1.5
    """

    kind: InitializerName = "uniform"
    gain: float = 1.0
    forget_bias: float | None = None
    chrono: float | None = None
    gated: bool = True

    def __post_init__(self) -> None:
        """Reject a `forget_bias` that conflicts with another attribute."""
        if self.forget_bias is None:
            return
        if self.chrono is not None:
            raise InputError(
                f"forget_bias={self.forget_bias} and chrono={self.chrono} both set the bias of the "
                "forget gate. Pass only one of them."
            )
        if not self.gated:
            raise InputError(
                f"forget_bias={self.forget_bias} requires gated=True, but the cell has no forget gate."
            )

    def __str__(self) -> str:
        """Format the label, which is stored in run.json and results.csv."""
        matrix_label = self.kind if self.gain == 1 else f"{self.kind} × {self.gain:g}"
        if self.chrono is not None:
            return f"chrono {self.chrono:g}, {matrix_label}"
        if not self.gated:
            return matrix_label
        return f"forget bias {self._constant_forget_bias:g}, {matrix_label}"

    @property
    def _constant_forget_bias(self) -> float:
        return DEFAULT_FORGET_BIAS if self.forget_bias is None else self.forget_bias

    def recurrent(self, key: Array, hidden: int, gates: int = 1) -> Array:
        """Sample the concatenated recurrent matrices of `gates` gates.

        Args:
            key: A PRNG key.
            hidden: The number of hidden units `H`.
            gates: The number of gates `G`.

        Returns:
            An `[H, G * H]` matrix.

        Examples:
            >>> import jax
            >>> import rnnlab as rl
            >>> scheme = rl.initializers.Scheme("identity", gain=0.5)
            >>> scheme.recurrent(jax.random.key(0), 2).tolist()
            [[0.5, 0.0], [0.0, 0.5]]
        """
        shape = (hidden, gates * hidden)
        match self.kind:
            case "uniform":
                return self.gain * sample_uniform(key, shape, hidden)
            case "normal":
                return self.gain * jax.random.normal(key, shape) * hidden**-0.5
            case "orthogonal":
                return self.gain * sample_orthogonal(key, hidden, gates)
            case "identity":
                return self.gain * jnp.tile(jnp.eye(hidden), (1, gates))

    def biases(self, key: Array, hidden: int, gates: Sequence[str]) -> Array:
        """Sample the concatenated biases of the named gates.

        Args:
            key: A PRNG key.
            hidden: The number of hidden units `H`.
            gates: The names of the `G` gates. All biases are 0, except those of "forget" and, with
                `chrono`, those of "input".

        Returns:
            A `[G * H]` vector.

        Examples:
            >>> import jax
            >>> import rnnlab as rl
            >>> scheme = rl.initializers.Scheme(forget_bias=3.0)
            >>> scheme.biases(jax.random.key(0), 2, ["input", "forget"]).tolist()
            [0.0, 0.0, 3.0, 3.0]
        """
        zeros = jnp.zeros(hidden)
        if self.chrono is None:
            biases = {"forget": zeros + self._constant_forget_bias}
        else:
            time_scales = jax.random.uniform(key, (hidden,), minval=1.0, maxval=self.chrono - 1)
            forget_bias = jnp.log(time_scales)
            biases = {"forget": forget_bias, "input": -forget_bias}
        return jnp.concatenate([biases.get(name, zeros) for name in gates])
