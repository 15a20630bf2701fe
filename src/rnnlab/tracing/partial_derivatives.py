"""`jax.jvp` and `jax.vjp` with respect to the inputs that a boolean mask selects."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax

from rnnlab.utils.pytrees import PyTree

T = TypeVar("T")


def select_by_mask(items: Sequence[T], mask: Sequence[bool]) -> list[T]:
    """Return the items at which `mask` is true."""
    return [item for item, is_selected in zip(items, mask, strict=True) if is_selected]


def compute_partial_jvp(
    function: Callable[..., PyTree],
    inputs: Sequence[PyTree],
    mask: Sequence[bool],
    tangents: Sequence[PyTree],
) -> tuple[PyTree, PyTree]:
    """Return `jax.jvp` of `function(*inputs)`, given one tangent for each input that `mask` selects."""
    return jax.jvp(
        _bind_unselected_inputs(function, inputs, mask), select_by_mask(inputs, mask), list(tangents)
    )


def compute_partial_vjp(
    function: Callable[..., PyTree], inputs: Sequence[PyTree], mask: Sequence[bool], has_aux: bool = False
) -> tuple[PyTree, ...]:
    """Return `jax.vjp` of `function(*inputs)`. Its pullback gives a cotangent for each input that `mask` selects."""
    partial_function = _bind_unselected_inputs(function, inputs, mask)
    if has_aux:
        return jax.vjp(partial_function, *select_by_mask(inputs, mask), has_aux=True)
    return jax.vjp(partial_function, *select_by_mask(inputs, mask))


def _bind_unselected_inputs(
    function: Callable[..., PyTree], inputs: Sequence[PyTree], mask: Sequence[bool]
) -> Callable[..., PyTree]:
    selected_indices = select_by_mask(range(len(inputs)), mask)

    def call_with_selected_inputs(*selected_inputs: PyTree) -> PyTree:
        all_inputs = list(inputs)
        for index, value in zip(selected_indices, selected_inputs, strict=True):
            all_inputs[index] = value
        return function(*all_inputs)

    return call_with_selected_inputs
