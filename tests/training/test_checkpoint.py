"""Conversion between pytrees and named arrays."""

import re
from dataclasses import dataclass

import jax
import numpy as np
import pytest

from rnnlab.training.checkpoint import flatten_named_arrays, unflatten_named_arrays
from rnnlab.training.stored_names import register_stored_pytree
from rnnlab.utils.errors import InputError


def test_registered_dataclass_is_flattened_by_its_stored_names_in_field_order():
    @register_stored_pytree({"first": "z", "second": "a"})
    @dataclass
    class Pair:
        first: object
        second: object

    arrays = flatten_named_arrays(Pair(np.ones(2), {"w": np.zeros(3)}))
    assert list(arrays) == ["z", "a/w"]
    template = Pair(jax.ShapeDtypeStruct((2,), np.float32), {"w": np.ones(3)})
    restored_pair = unflatten_named_arrays(arrays, template)
    assert restored_pair.first.dtype == np.float32
    assert not restored_pair.second["w"].any()


def test_registration_rejects_a_field_without_a_stored_name():
    with pytest.raises(TypeError, match=re.escape("Pair must have the fields ['first']")):

        @register_stored_pytree({"first": "z"})
        @dataclass
        class Pair:
            first: object
            second: object


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "the array w of shape (2,) is missing"),
        ({"w": np.ones(2), "b": np.ones(1)}, "the model has no array b"),
        ({"w": np.ones(3)}, "w has shape (3,), expected (2,)"),
    ],
)
def test_unflatten_rejects_arrays_that_do_not_match_the_template(arrays, message):
    with pytest.raises(InputError, match=re.escape(message)):
        unflatten_named_arrays(arrays, {"w": np.ones(2)})
