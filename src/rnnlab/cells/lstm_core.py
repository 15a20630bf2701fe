"""The LSTM step that all LSTM-based models share. The docstring of `lstm` has its equations."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rnnlab.activations import Activation, identity, sigmoid, tanh
from rnnlab.cells.common import init_affine, make_zeros
from rnnlab.initializers import Scheme, sample_uniform
from rnnlab.nn.cell import record
from rnnlab.nn.linear import Linear
from rnnlab.utils.pytrees import PyTree

LSTMActivationName = Literal["tanh", "linear", "1997"]
GateRecurrence = Literal["none", "gates", "all"]
BlockSize = Annotated[int, Meta(ge=1, le=1024)]

LSTM_GATES = ("input", "forget", "candidate", "output")  # the column order of the weights
INPUT_ACTIVATIONS: dict[LSTMActivationName, Activation] = {
    "tanh": tanh,
    "linear": identity,
    "1997": lambda a: 2 * tanh(a / 2),  # equals 4σ(a) - 2
}
OUTPUT_ACTIVATIONS: dict[LSTMActivationName, Activation] = {
    "tanh": tanh,
    "linear": identity,
    "1997": lambda a: tanh(a / 2),  # equals 2σ(a) - 1
}


class LSTMState(NamedTuple):
    """The hidden state h and the cell state c, both `[B, H]`."""

    h: Array
    c: Array


class GateRecurrentState(NamedTuple):
    """The state of an LSTM with gate recurrence: h, c and the concatenated gates of the previous step."""

    h: Array
    c: Array
    gates: Array


@dataclass(frozen=True, eq=False)
class LSTMCore:
    """The options of one LSTM variant, and its `Cell` functions `init_params`, `init_state` and `step`.

    `gates` names the sigmoid gates that have weights, and `block_size` is the `block` argument of `lstm`. The
    other options are the arguments of `lstm` with the same names.
    """

    hidden_size: int
    scheme: Scheme
    peepholes: bool = False
    gates: tuple[str, ...] = ("input", "forget", "output")
    coupled: bool = False
    input_activation: LSTMActivationName = "tanh"
    output_activation: LSTMActivationName = "tanh"
    gate_recurrence: GateRecurrence = "none"
    truncated: bool = False
    block_size: int = 1

    @property
    def block_count(self) -> int:
        """The size of a gate. Unit j belongs to block j mod `block_count`."""
        return math.ceil(self.hidden_size / self.block_size)

    @property
    def affine_outputs(self) -> dict[str, tuple[str, ...]]:
        """The output names of each affine map, by its key in `params`.

        The candidate has a separate map if its size or its operands differ from those of the gates.
        """
        if self.block_size > 1 or self.gate_recurrence == "gates":
            return {"gates": self.gates, "candidate": ("candidate",)}
        return {"gates": tuple(name for name in LSTM_GATES if name == "candidate" or name in self.gates)}

    def init_params(self, key: Array, input_size: int | None) -> PyTree:
        """Sample the parameters. With `input_size=None`, the cell has no input."""
        peephole_key, gates_key, candidate_key = jax.random.split(key, 3)
        affine_keys = {"gates": gates_key, "candidate": candidate_key}
        params: PyTree = {}
        for affine_name, output_names in self.affine_outputs.items():
            input_sizes = [] if input_size is None else [input_size]
            if self._reads_previous_gates(affine_name):
                input_sizes.append(len(self.gates) * self.block_count)
            params[affine_name] = init_affine(
                affine_keys[affine_name], self.scheme, self.hidden_size, input_sizes, gates=output_names
            )
        if self.block_size > 1:
            params["gates"] = _truncate_gates(params["gates"], len(self.gates), self.block_count)
        if self.peepholes:
            peepholes = sample_uniform(peephole_key, (len(self.gates), self.hidden_size), self.hidden_size)
            params["peepholes"] = dict(zip(self.gates, peepholes, strict=True))
        return params

    def init_state(self, params: PyTree, batch: int) -> LSTMState | GateRecurrentState:
        """Return the zero state for a batch size of `batch`."""
        h = make_zeros(params, batch, self.hidden_size)
        c = make_zeros(params, batch, self.hidden_size)
        if self.gate_recurrence == "none":
            return LSTMState(h, c)
        return GateRecurrentState(h, c, make_zeros(params, batch, len(self.gates) * self.block_count))

    def step(self, params: PyTree, state: PyTree, x: Array) -> tuple[PyTree, Array]:
        """Run one time step and record the gates."""
        state, gate_values = self.update_state(params, state, x)
        record(**gate_values)
        return state, state.h

    def update_state(
        self, params: PyTree, state: PyTree, x: Array | None, extra_cell_input: Array | None = None
    ) -> tuple[PyTree, dict[str, Array]]:
        """Compute the next state without recording.

        Args:
            params: The result of `init_params`.
            state: Any tuple with the fields of the result of `init_state`.
            x: The `[B, D]` input, or None for a cell without input.
            extra_cell_input: A `[B, H]` term to add to the new cell state.

        Returns:
            The new state, and the `[B, H]` values of the candidate and the gates by name.
        """
        preactivations = self._compute_preactivations(params, state, x)
        block_gates: dict[str, Array] = {}

        def apply_gate(name: str, value: Array, peephole_input: Array) -> Array:
            if name not in self.gates:
                return value
            preactivation = preactivations[name]
            if self.peepholes:
                preactivation = preactivation + params["peepholes"][name] * peephole_input
            block_gates[name] = sigmoid(preactivation)
            return self._expand_blocks(block_gates[name]) * value

        g = INPUT_ACTIVATIONS[self.input_activation](preactivations["candidate"])
        previous_c = self._stop_gradient_if_truncated(state.c)
        forget_term = apply_gate("forget", state.c, previous_c)
        if self.coupled:
            input_term = (1 - self._expand_blocks(block_gates["forget"])) * g
        else:
            input_term = apply_gate("input", g, previous_c)
        c = forget_term + input_term
        if extra_cell_input is not None:
            c = c + extra_cell_input
        h = apply_gate("output", OUTPUT_ACTIVATIONS[self.output_activation](c), c)

        gate_values = {"candidate": g}
        for name, gate in block_gates.items():
            gate_values[name] = self._expand_blocks(gate)
        if self.gate_recurrence == "none":
            return LSTMState(h, c), gate_values
        concatenated_gates = jnp.concatenate([block_gates[name] for name in self.gates], axis=-1)
        return GateRecurrentState(h, c, concatenated_gates), gate_values

    def _compute_preactivations(self, params: PyTree, state: PyTree, x: Array | None) -> dict[str, Array]:
        preactivations: dict[str, Array] = {}
        for affine_name, output_names in self.affine_outputs.items():
            operands = [] if x is None else [x]
            if self._reads_previous_gates(affine_name):
                operands.append(self._stop_gradient_if_truncated(state.gates))
            operands.append(self._stop_gradient_if_truncated(state.h))
            preactivations.update(zip(output_names, params[affine_name](*operands), strict=True))
        return preactivations

    def _reads_previous_gates(self, affine_name: str) -> bool:
        return self.gate_recurrence in ("all", affine_name)

    def _stop_gradient_if_truncated(self, state_leaf: Array) -> Array:
        """Apply the 1997 truncation, under which only the path from c to c' carries gradient through time."""
        return jax.lax.stop_gradient(state_leaf) if self.truncated else state_leaf

    def _expand_blocks(self, gate: Array) -> Array:
        """Expand a gate from `[B, block_count]` to `[B, hidden_size]`."""
        if self.block_size == 1:
            return gate
        return jnp.concatenate([gate] * self.block_size, axis=-1)[..., : self.hidden_size]


def _truncate_gates(linear: Linear, gate_count: int, gate_size: int) -> Linear:
    """Keep the first `gate_size` columns of each gate in `linear`."""

    def truncate_columns(array: Array) -> Array:
        gate_arrays = jnp.split(array, gate_count, axis=-1)
        return jnp.concatenate([gate_array[..., :gate_size] for gate_array in gate_arrays], axis=-1)

    return jax.tree.map(truncate_columns, linear)
