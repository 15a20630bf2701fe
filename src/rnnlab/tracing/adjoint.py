"""Custom forward and backward passes for a function that must still support every JAX transformation.

`jax.custom_vjp` does not support forward mode, and it traces passes that never run. The primitive defined here traces
a pass only when the program is lowered, and takes forward-mode and higher derivatives from a reference implementation.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.core import ShapedArray
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from rnnlab.tracing.partial_derivatives import compute_partial_jvp, compute_partial_vjp, select_by_mask
from rnnlab.utils.pytrees import PyTree, is_inexact

FlatFunction = Callable[..., list[Array]]  # (*arrays) -> arrays
BackwardPass = Callable[[Sequence[Array], Sequence[Array], Sequence[Array]], list[Array]]

# The values of `platform` for which an optimized implementation can be lowered.
LOWERING_PLATFORMS = ("cpu", "cuda")


class Adjoint(NamedTuple):
    """The two passes that compute the gradients of some inputs of a function.

    Attributes:
        forward: Maps `*inputs` to `[*results, *residuals]`.
        residual_shapes: The shapes and dtypes of the residuals.
        backward: Maps `(inputs, residuals, cotangents of the inexact results)` to the required gradients.
    """

    forward: FlatFunction
    residual_shapes: Sequence[ShapeDtypeStruct]
    backward: BackwardPass


def attach_adjoint(
    reference: FlatFunction,
    optimized: FlatFunction,
    result_shapes: Sequence[ShapeDtypeStruct],
    build_adjoint: Callable[[list[bool]], Adjoint | None],
    platform: str | None = None,
) -> FlatFunction:
    """Return a function that runs `optimized`, and whose reverse-mode derivative is an `Adjoint`.

    Args:
        reference: An implementation in plain JAX.
        optimized: An equivalent implementation that needs to support only evaluation and `vmap`.
        result_shapes: The shapes and dtypes of the results.
        build_adjoint: Receives a flag for each input, true if it requires a gradient. If it returns None, JAX
            differentiates `reference`.
        platform: One of `LOWERING_PLATFORMS`, to which `optimized` and the adjoint are then restricted. Other
            platforms run `reference`.
    """
    primal_function = _Implementations(reference, optimized, result_shapes, platform)

    def compute_jvp(inputs: Sequence[Array], tangents: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        requires_grad = _mark_nonzero_tangents(inputs, tangents, SymbolicZero)
        nonzero_tangents = select_by_mask(tangents, requires_grad)
        adjoint = build_adjoint(requires_grad)
        if adjoint is None:
            return compute_partial_jvp(reference, inputs, requires_grad, nonzero_tangents)
        return _compute_adjoint_jvp(primal_function, adjoint, inputs, requires_grad, nonzero_tangents)

    function = jax.custom_jvp(lambda *inputs: primal_function(*inputs))
    function.defjvp(compute_jvp, symbolic_zeros=True)
    return function


@dataclass(frozen=True, eq=False, repr=False)
class _Implementations:
    """The reference and optimized implementations of one function. Calling the object binds the primitive.

    If `transpose` is set, the function is linear in all arguments after the first `nonlinear_count`.
    """

    reference: FlatFunction
    optimized: FlatFunction
    result_shapes: Sequence[ShapeDtypeStruct]
    platform: str | None
    transpose: "_Implementations | None" = None
    nonlinear_count: int = 0

    def __call__(self, *args: Array) -> list[Array]:
        return list(_pass_p.bind(*args, implementations=self))

    def add_batch_axis(self, in_axes: Sequence[int | None], axis_size: int) -> "_Implementations":
        """Return the function mapped over `in_axes`, with the batch axis first in every result."""
        transpose = None
        if self.transpose is not None:
            cotangent_axes = [0] * len(self.result_shapes)
            transpose = self.transpose.add_batch_axis(
                [*in_axes[: self.nonlinear_count], *cotangent_axes], axis_size
            )
        return replace(
            self,
            reference=jax.vmap(self.reference, tuple(in_axes)),
            optimized=jax.vmap(self.optimized, tuple(in_axes)),
            result_shapes=[
                ShapeDtypeStruct((axis_size, *result.shape), result.dtype) for result in self.result_shapes
            ],
            transpose=transpose,
        )


def _mark_nonzero_tangents(
    inputs: Sequence[Array], tangents: Sequence[object], zero_type: type
) -> list[bool]:
    return [
        is_inexact(value) and not isinstance(tangent, zero_type)
        for value, tangent in zip(inputs, tangents, strict=True)
    ]


def _compute_adjoint_jvp(
    primal_function: _Implementations,
    adjoint: Adjoint,
    inputs: Sequence[Array],
    requires_grad: Sequence[bool],
    tangents: Sequence[Array],
) -> tuple[list[Array], list[Array]]:
    """Run `adjoint.forward`, and compute the result tangents by a linear call that transposes to its backward pass."""

    def run_reference_forward(*args: Array) -> list[Array]:
        results = primal_function.reference(*args)
        return [
            *results,
            *(jnp.zeros(residual.shape, residual.dtype) for residual in adjoint.residual_shapes),
        ]

    forward_shapes = [*primal_function.result_shapes, *adjoint.residual_shapes]
    forward_pass = _Implementations(
        run_reference_forward, adjoint.forward, forward_shapes, primal_function.platform
    )
    outputs = forward_pass(*inputs)
    results = outputs[: len(primal_function.result_shapes)]
    residuals = outputs[len(primal_function.result_shapes) :]

    linearization = _build_linearization(primal_function, adjoint, inputs, requires_grad)
    inexact_tangents = iter(linearization(*inputs, *residuals, *tangents))
    result_tangents: list[PyTree] = [
        next(inexact_tangents) if is_inexact(result) else np.zeros(result.shape, jax.dtypes.float0)
        for result in primal_function.result_shapes
    ]
    return results, result_tangents


def _build_linearization(
    primal_function: _Implementations,
    adjoint: Adjoint,
    inputs: Sequence[Array],
    requires_grad: Sequence[bool],
) -> _Implementations:
    """Return the map from `(*inputs, *residuals, *input tangents)` to the tangents of the inexact results."""
    input_count = len(inputs)
    nonlinear_count = input_count + len(adjoint.residual_shapes)
    is_inexact_result = [is_inexact(result) for result in primal_function.result_shapes]

    def compute_inexact_results(*args: Array) -> list[Array]:
        return select_by_mask(primal_function.reference(*args), is_inexact_result)

    def push_forward_tangents(*args: Array) -> list[Array]:
        _, tangents = compute_partial_jvp(
            primal_function.reference, args[:input_count], requires_grad, args[nonlinear_count:]
        )
        return select_by_mask(tangents, is_inexact_result)

    def pull_back_reference(*args: Array) -> list[Array]:
        _, pullback = compute_partial_vjp(compute_inexact_results, args[:input_count], requires_grad)
        return list(pullback(list(args[nonlinear_count:])))

    def pull_back_optimized(*args: Array) -> list[Array]:
        return adjoint.backward(args[:input_count], args[input_count:nonlinear_count], args[nonlinear_count:])

    gradient_avals = [jax.typeof(value) for value in select_by_mask(inputs, requires_grad)]
    gradient_shapes = [ShapeDtypeStruct(aval.shape, aval.dtype) for aval in gradient_avals]
    return _Implementations(
        reference=push_forward_tangents,
        optimized=push_forward_tangents,
        result_shapes=select_by_mask(primal_function.result_shapes, is_inexact_result),
        platform=primal_function.platform,
        transpose=_Implementations(
            pull_back_reference, pull_back_optimized, gradient_shapes, primal_function.platform
        ),
        nonlinear_count=nonlinear_count,
    )


def _evaluate_pass(*args: Array, implementations: _Implementations) -> list[Array]:
    return jax.jit(implementations.optimized)(*args)


def _infer_pass_avals(*_: ShapedArray, implementations: _Implementations) -> list[ShapedArray]:
    return [ShapedArray(result.shape, result.dtype) for result in implementations.result_shapes]


def _differentiate_pass(
    args: Sequence[Array], tangents: Sequence[Array], *, implementations: _Implementations
) -> tuple[list[Array], list[Array]]:
    has_tangent = _mark_nonzero_tangents(args, tangents, ad.Zero)
    results = implementations(*args)
    nonzero_tangents = select_by_mask(tangents, has_tangent)
    _, result_tangents = compute_partial_jvp(implementations.reference, args, has_tangent, nonzero_tangents)
    return results, result_tangents


def _transpose_pass(
    cotangents: Sequence[Array], *args: Array, implementations: _Implementations
) -> list[Array | None]:
    assert implementations.transpose is not None
    nonlinear_args = args[: implementations.nonlinear_count]
    linear_cotangents = implementations.transpose(*nonlinear_args, *map(ad.instantiate_zeros, cotangents))
    arg_cotangents = [*(None for _ in nonlinear_args), *linear_cotangents]
    return [
        cotangent if ad.is_undefined_primal(arg) else None
        for arg, cotangent in zip(args, arg_cotangents, strict=True)
    ]


def _batch_pass(
    args: Sequence[Array], axes: Sequence[int | None], *, implementations: _Implementations
) -> tuple[list[Array], list[int]]:
    axis_size = next(arg.shape[axis] for arg, axis in zip(args, axes, strict=True) if axis is not None)
    batched_args = []
    in_axes: list[int | None] = []
    for index, (arg, axis) in enumerate(zip(args, axes, strict=True)):
        # The transpose returns a batch of cotangents for every linear argument, so each one needs the batch axis.
        is_linear = implementations.transpose is not None and index >= implementations.nonlinear_count
        if axis is None and not is_linear:
            batched_args.append(arg)
            in_axes.append(None)
        else:
            batched_args.append(batching.bdim_at_front(arg, axis, axis_size))
            in_axes.append(0)
    results = implementations.add_batch_axis(in_axes, axis_size)(*batched_args)
    return results, [0] * len(results)


def _lower_pass(platform: str | None, *args: Array, implementations: _Implementations) -> list[Array]:
    if implementations.platform in (None, platform):
        return implementations.optimized(*args)
    return implementations.reference(*args)


_pass_p = Primitive("rnnlab_pass")
_pass_p.multiple_results = True
_pass_p.def_impl(_evaluate_pass)
_pass_p.def_abstract_eval(_infer_pass_avals)
ad.primitive_jvps[_pass_p] = _differentiate_pass
ad.primitive_transposes[_pass_p] = _transpose_pass
batching.primitive_batchers[_pass_p] = _batch_pass
for _platform in (None, *LOWERING_PLATFORMS):
    mlir.register_lowering(_pass_p, mlir.lower_fun(functools.partial(_lower_pass, _platform)), _platform)
