"""`unroll` and `watch`: states, padding, streams, dtypes, program size and argument validation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

import rnnlab as rl
from tests.cells.helpers import assert_close, build_model, sample_inputs, sample_like, sample_params

BIDIRECTIONAL_STACK = build_model("lstm:layers=2,bidirectional=true")
PARAMS = sample_params(BIDIRECTIONAL_STACK, dtype=np.float32)
XS = sample_inputs(5, 3, 3, dtype=np.float32)
LEAKY_CELL = rl.Cell(
    init=lambda key, input_size: {"start": jnp.ones(input_size)},
    start=lambda params, batch_size: jnp.tile(params["start"], (batch_size, 1)),
    step=lambda params, h, x: (0.5 * h + x, 0.5 * h + x),
)


def index_leaves(tree, index):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def make_length_mask(lengths, sequence_length=5):
    return np.arange(sequence_length)[:, None] < np.array(lengths)


def make_vector_state_cell(step):
    return rl.Cell(None, lambda params, batch_size: jnp.zeros(batch_size), step)


@jax.jit
def compute_unroll_results_and_gradients(xs, mask):
    """Return the state, `ys`, and the gradients of the parameters and of `xs`."""

    def compute_loss(params, xs):
        result = rl.unroll(BIDIRECTIONAL_STACK, params, xs, mask=mask)
        return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(result)), result

    (param_gradients, xs_gradient), (state, ys) = jax.grad(compute_loss, (0, 1), has_aux=True)(PARAMS, xs)
    return state, ys, param_gradients, xs_gradient


def test_padded_example_equals_unpadded_sequence():
    state, ys = jax.device_get(rl.unroll(BIDIRECTIONAL_STACK, PARAMS, XS, lengths=[5, 3, 1]))
    for row, length in enumerate([5, 3, 1]):
        expected = rl.unroll(BIDIRECTIONAL_STACK, PARAMS, XS[:length, [row]])
        assert_close((index_leaves(state, [row]), ys[:length, [row]]), expected, 1e-6)
        assert not ys[length:, row].any()


def test_non_finite_padding_changes_no_output_state_or_gradient():
    mask = make_length_mask([5, 3, 1], 105)
    padded_xs = np.where(mask[..., None], np.resize(XS, (105, 3, 3)), [np.nan, np.inf, -np.inf])
    state, ys, param_gradients, xs_gradient = jax.device_get(
        compute_unroll_results_and_gradients(padded_xs, mask)
    )
    assert_close(
        (state, ys[:5], param_gradients, xs_gradient[:5]),
        compute_unroll_results_and_gradients(XS, mask[:5]),
        1e-5,
    )
    assert not ys[5:].any()
    assert not xs_gradient[5:].any()


def test_empty_example_keeps_state_and_adds_no_gradient():
    state, ys, param_gradients, xs_gradient = jax.device_get(
        compute_unroll_results_and_gradients(XS, make_length_mask([0, 4, 0]))
    )
    assert not any(leaf[0].any() for leaf in jax.tree.leaves(state))
    assert not ys[:, 0].any()
    assert not xs_gradient[:, 0].any()
    _, _, permuted_gradients, _ = compute_unroll_results_and_gradients(
        XS[:, [1, 2, 0]], make_length_mask([4, 0, 0])
    )
    assert_close(permuted_gradients, param_gradients, 1e-6)
    empty_batch_results = compute_unroll_results_and_gradients(XS * np.nan, make_length_mask([0, 0, 0]))
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(empty_batch_results))


@pytest.mark.parametrize("engine", ["scan", "deferred", "fused", "associative"])
def test_empty_example_keeps_nonzero_initial_state(engine):
    state, _ = rl.unroll(LEAKY_CELL, {"start": np.float32([3])}, np.ones((4, 2, 1)), [0, 4], engine)
    assert state.tolist() == [[3], [2 + 0.5**4]]


@given(arrays(bool, (5, 3), fill=st.nothing()))
def test_interior_padding_equals_trailing_padding(mask):
    order = np.argsort(~mask, axis=0, kind="stable")[..., None]

    def move_padding_to_end(sequences):
        return np.take_along_axis(sequences, order, 0)

    state, ys, param_gradients, xs_gradient = jax.device_get(compute_unroll_results_and_gradients(XS, mask))
    expected = compute_unroll_results_and_gradients(move_padding_to_end(XS), make_length_mask(mask.sum(0)))
    assert_close(
        (state, move_padding_to_end(ys), param_gradients, move_padding_to_end(xs_gradient)), expected, 1e-5
    )


def test_zero_padding_does_not_reach_gradient_of_dividing_cell():
    cell = rl.Cell(None, LEAKY_CELL.start, lambda params, h, x: (h / x, h / x))

    def compute_loss(params):
        _, ys = rl.unroll(cell, params, np.float32([[[2]], [[0]]]), lengths=[1])
        return ys.sum()

    assert jax.jit(jax.grad(compute_loss))({"start": np.ones(1)})["start"] == 0.5


def test_watch_resumes_from_recorded_state():
    model = rl.stack(build_model("clockwork_lstm"), build_model("vrnn"))
    params = sample_params(model)
    xs = sample_inputs(12, 2, 3)
    key = jax.random.key(0)
    recording = jax.device_get(rl.watch(model, params, xs, key=key))
    resumed_recording = rl.watch(
        model, params, xs[7:], state=index_leaves(recording.states, 6), key=key, time=7
    )
    assert_close(resumed_recording, index_leaves(recording, slice(7, None)), 1e-6)
    assert list(recording.states) == list(recording.values) == ["layer1", "layer2"]
    for state, gates in zip(recording.states.values(), recording.values.values(), strict=True):
        expected_c = gates["forget"][1:] * state.c[:-1] + (gates["input"] * gates["candidate"])[1:]
        assert_close(state.c[1:], expected_c, 1e-6)


@given(arrays(bool, (2, 8, 3), fill=st.nothing()))
def test_chunked_stream_with_resets_and_padding_equals_python_loop(flags):
    mask, resets = flags
    xs = sample_inputs(8, 3, 2)
    params = {"start": np.array([3.0, -2.0])}
    h = np.tile(params["start"], (3, 1))
    expected_ys = []
    for x, is_valid, is_reset in zip(xs, mask[..., None], resets[..., None], strict=True):
        h = np.where(is_reset, params["start"], h)
        h = np.where(is_valid, 0.5 * h + x, h)
        expected_ys.append(np.where(is_valid, h, 0))
    state, first_ys = rl.unroll(LEAKY_CELL, params, xs[:4], mask=mask[:4], resets=resets[:4])
    state, second_ys = rl.unroll(LEAKY_CELL, params, xs[4:], mask=mask[4:], resets=resets[4:], state=state)
    assert_close((state, np.concatenate([first_ys, second_ys])), (h, np.stack(expected_ys)), 1e-6)


def test_reset_restarts_clockwork_counter():
    model = build_model("clockwork")
    params = sample_params(model)
    _, ys = jax.device_get(rl.unroll(model, params, XS, resets=np.arange(5)[:, None] == [2, 9, 9]))
    _, restarted_ys = jax.device_get(rl.unroll(model, params, XS[2:]))
    assert_close(ys[2:, 0], restarted_ys[:, 0], 1e-6)


@pytest.mark.parametrize(
    ("enable_x64", "param_dtype", "input_dtype"),
    [
        (False, np.float32, jnp.bfloat16),
        (False, jnp.bfloat16, np.float32),
        (True, np.float32, np.float64),
        (True, np.float64, np.float64),
    ],
)
def test_state_outputs_and_gradients_have_dtype_of_params(enable_x64, param_dtype, input_dtype):
    model = rl.stack(*map(build_model, ["gru", "clockwork", "exprnn", "vrnn"]))
    params = sample_params(model, dtype=param_dtype)

    def compute_loss(params):
        state, ys = rl.unroll(
            model, params, XS.astype(input_dtype), [5, 3, 1], key=jax.random.key(0), dropout=0.1
        )
        return ys.sum(), (state, ys)

    with jax.enable_x64(enable_x64):
        shapes = jax.eval_shape(jax.grad(compute_loss, has_aux=True), params)
    assert {leaf.dtype for leaf in jax.tree.leaves(shapes)} == {np.dtype(param_dtype), np.dtype(np.int32)}


def test_bfloat16_inputs_add_no_further_rounding_error():
    model = build_model("gru")
    params = sample_params(model)
    rounded_xs = XS.astype(jnp.bfloat16)
    expected = rl.unroll(model, params, rounded_xs.astype(np.float32))
    assert_close(rl.unroll(model, params, rounded_xs), expected, 1e-6)


@pytest.mark.parametrize("engine", ["scan", "deferred", "fused"])
def test_program_size_is_independent_of_sequence_length(engine):
    model = build_model("lstm")

    def count_program_lines(sequence_length):
        def compute_loss(params, xs):
            _, ys = rl.unroll(model, params, xs, [sequence_length, 7], engine, window=10)
            return ys.sum()

        xs = jax.ShapeDtypeStruct((sequence_length, 2, 3), np.float32)
        return jax.jit(jax.grad(compute_loss)).lower(sample_params(model), xs).as_text().count("\n")

    assert count_program_lines(100) == count_program_lines(10_000)


def test_unroll_accepts_cell_without_params_or_state():
    cell = rl.Cell(
        lambda key, size: None, lambda params, batch_size: (), lambda params, state, x: ((), 2 * x)
    )
    assert_close(rl.unroll(cell, None, XS, [5, 5, 5]), ((), 2 * XS))


def test_unroll_accepts_complex_state():
    cell = rl.Cell(
        None,
        lambda params, batch_size: jnp.ones((batch_size, 1), complex),
        lambda params, z, x: (1j * z, z.real),
    )
    _, ys = rl.unroll(cell, None, XS)
    assert ys[:, 0, 0].tolist() == [1, 0, -1, 0, 1]


def test_unroll_accepts_integer_inputs():
    def run_step(table, h, token):
        return h + table[token], h + table[token]

    cell = rl.Cell(None, lambda table, batch_size: jnp.zeros((batch_size, 1)), run_step)
    state, _ = rl.unroll(cell, np.float32([[1], [10]]), [[0], [1], [99]], [2])
    assert state == 11


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"xs": XS[0]}, r"xs must have shape \[time, batch, features\]"),
        ({"xs": XS[:0]}, "at least one time step"),
        ({"xs": XS[..., :2]}, r"sizes \[3, 4\], got \[2, 4\]"),
        ({"lengths": [1, 2]}, r"lengths must have shape \[batch\] = \(3,\), got \(2,\)"),
        ({"lengths": [1, 2, 6]}, "lengths must be from 0 to 5"),
        ({"lengths": [1, 0.5, 1]}, "lengths must be integers, got 0.5"),
        ({"mask": np.ones((3, 5))}, "mask must have shape"),
        ({"resets": np.ones((5, 3))}, "bidirectional network cannot run on a stream"),
        ({"engine": "defered"}, "Did you mean 'deferred'"),
        ({"dropout": 0.5}, "dropout requires a PRNG key"),
        ({"dropout": np.float32(1)}, "less than 1, got 1.0"),
        ({"window": 0}, "window must be at least 1"),
        ({"params": PARAMS["layer1/forward"]}, "dicts with the keys"),
        (
            {"state": sample_like(jax.eval_shape(lambda: BIDIRECTIONAL_STACK.start(PARAMS, 2)))},
            "^state must match",
        ),
        ({"model": rl.cells.lstm}, "model must be a Cell or a Network"),
        ({"model": make_vector_state_cell(lambda params, h, x: h)}, r"pair \(state, y\)"),
        ({"model": make_vector_state_cell(lambda params, h, x: (x, x))}, "state that Cell.step returns"),
    ],
)
def test_unroll_rejects_invalid_arguments(overrides, message):
    arguments = {"model": BIDIRECTIONAL_STACK, "params": PARAMS, "xs": XS} | overrides
    with pytest.raises(rl.InputError, match=message):
        rl.unroll(**arguments)
