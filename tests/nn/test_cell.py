"""The fields and the repr of `Cell`."""

import dataclasses
import functools

import jax
import pytest

import rnnlab as rl


def make_leaky_cell():
    def step(params, h, x):
        return h, h

    return rl.Cell(lambda key, input_size: {}, lambda params, batch: None, step)


def test_cell_fields_keep_documented_order():
    field_names = [field.name for field in dataclasses.fields(rl.Cell)]
    assert field_names == [
        "init",
        "start",
        "step",
        "prepare",
        "initialisation",
        "unused",
        "latent",
        "prior_step",
    ]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (rl.cells.lstm(), "lstm(hidden=64)"),
        (
            rl.cells.lstm(8, chrono=100, peepholes=True, gain=1),
            "lstm(hidden=8, peepholes=True, chrono=100.0)",
        ),
        (rl.cells.greff(8, variant="CIFG"), "greff(hidden=8, variant='cifg')"),
        (rl.cells.gated(8, rung=0), "gated(hidden=8, rung=0)"),
    ],
)
def test_builtin_cell_repr_shows_non_default_options(cell, expected):
    assert repr(cell) == expected


def test_builtin_cell_repr_accepts_traced_option():
    cell_reprs = []
    jax.eval_shape(lambda gain: cell_reprs.append(repr(rl.cells.srn(4, gain=gain))), 1.0)
    assert cell_reprs[0].startswith("srn(hidden=4, gain=")


def test_custom_cell_repr_names_step_function():
    cell = make_leaky_cell()
    assert repr(cell) == "Cell(step=make_leaky_cell.step)"
    assert repr(dataclasses.replace(cell, step=functools.partial(cell.step))) == repr(cell)


def test_replaced_cell_is_not_labeled_as_builtin():
    cell = rl.cells.gru(4)
    assert repr(dataclasses.replace(cell, latent=True)) == "Cell(step=gru.step)"
    assert repr(cell) == "gru(hidden=4)"
