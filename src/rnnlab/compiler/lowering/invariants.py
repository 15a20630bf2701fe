"""Lowering of equations that stay outside the kernel, because none of their operands varies between time steps."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.lowering.layout_ops import LAYOUT_PRIMITIVES
from rnnlab.compiler.lowering.values import InvariantValue
from rnnlab.tracing.equations import evaluate_equation, get_aval

LINEAR_PRIMITIVES = (*LAYOUT_PRIMITIVES, "add_any", "neg", "reduce_sum", "convert_element_type")
CONSTANT_FOLDED_PRIMITIVES = ("broadcast_in_dim", "reshape", "convert_element_type")


def make_program_invariant(index: int, aval: ShapedArray) -> InvariantValue:
    """Return the value of the program's loop invariant at `index`."""
    return InvariantValue(lambda invariants, _: invariants[index], aval.shape, aval.dtype)


def make_literal(value: Array, aval: ShapedArray) -> InvariantValue:
    """Return the value of a literal or a constant of a jaxpr."""
    is_number = not aval.shape and not jnp.issubdtype(aval.dtype, jax.dtypes.extended)
    constant = np.asarray(value).item() if is_number else None
    return InvariantValue(lambda *_: value, aval.shape, aval.dtype, constant)


def lower_invariant_equation(eqn: JaxprEqn, operands: Sequence[InvariantValue]) -> list[InvariantValue]:
    """Return values that evaluate `eqn` outside the loop."""
    name = eqn.primitive.name
    depends_on_sums = any(operand.depends_on_sums for operand in operands)
    # The kernel sums over time before `eqn` is applied, which is correct only if `eqn` is linear in the sums.
    if depends_on_sums and not _is_linear_in_sums(name, operands):
        raise UnsupportedError(f"the operation {name!r} on a sum over the batch axis")

    constant = None
    if name in CONSTANT_FOLDED_PRIMITIVES and operands[0].constant is not None:
        constant = np.asarray(operands[0].constant).astype(get_aval(eqn.outvars[0]).dtype).item()

    def compute_equation_output(index: int, invariants: Sequence[Array], sums: Sequence[Array]) -> Array:
        return evaluate_equation(eqn, [operand.compute_array(invariants, sums) for operand in operands])[
            index
        ]

    return [
        InvariantValue(
            functools.partial(compute_equation_output, index),
            aval.shape,
            aval.dtype,
            constant,
            depends_on_sums,
        )
        for index, aval in enumerate(map(get_aval, eqn.outvars))
    ]


def _is_linear_in_sums(primitive: str, operands: Sequence[InvariantValue]) -> bool:
    if primitive == "mul":
        return sum(operand.depends_on_sums for operand in operands) == 1
    if primitive not in LINEAR_PRIMITIVES:
        return False
    return all(operand.depends_on_sums or operand.constant == 0 for operand in operands)
