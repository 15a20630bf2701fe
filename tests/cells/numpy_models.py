"""The published equations of each model as a NumPy loop: `run_MODEL(params, xs, **options)` yields outputs."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import expit as sigmoid

HIDDEN_SIZE = 4


def apply_affine(linear, *operands):
    matrices = linear.w if isinstance(linear.w, tuple) else [linear.w]
    bias = 0 if linear.b is None else linear.b
    total = np.hstack(operands) @ np.vstack(matrices) + bias
    return np.hsplit(total, len(linear.gates)) if linear.gates else total


def relu(a):
    return np.maximum(a, 0)


def gelu(a):
    return a / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (a + 0.044715 * a**3)))


def make_zero_state(xs, size=HIDDEN_SIZE):
    return np.zeros((xs.shape[1], size))


def run_srn(params, xs, activation=np.tanh):
    h = make_zero_state(xs)
    for x in xs:
        h = activation(apply_affine(params["affine"], x, h))
        yield h


def run_jordan(params, xs, outputs, decay):
    """Yield the outputs of `jordan` with a linear output activation."""
    s = y = make_zero_state(xs, outputs)
    for x in xs:
        s = decay * s + y
        y = apply_affine(params["output"], np.tanh(apply_affine(params["hidden"], x, s)))
        yield y


def run_gate_ladder(params, xs, rung, drivers="xyh"):
    h = y = make_zero_state(xs)
    for x in xs:
        driver_values = {"x": x, "y": y, "h": h}
        operands = [driver_values[name] for name in drivers]
        gates = sigmoid(apply_affine(params["gates"], *operands))
        f = gates[0]
        if rung == "edge":
            y = h = np.tanh(apply_affine(params["candidate"], x, f * h))
        else:
            i = gates[1] if rung >= 2 else 1
            o = sigmoid(apply_affine(params["output"], *operands)[0]) if rung == 3 else 1
            h = f * h + i * np.tanh(apply_affine(params["candidate"], x, y))
            y = o * np.tanh(h)
        yield y


def update_lstm(params, inputs, h, c, extra_cell_input=0):
    i, f, g, o = apply_affine(params["gates"], *inputs, h)
    peepholes = params.get("peepholes", {"input": 0, "forget": 0, "output": 0})
    i = sigmoid(i + peepholes["input"] * c)
    f = sigmoid(f + peepholes["forget"] * c)
    c = f * c + i * np.tanh(g) + extra_cell_input
    o = sigmoid(o + peepholes["output"] * c)
    return o * np.tanh(c), c


def run_greff(params, xs, variant):
    h = c = make_zero_state(xs)
    previous_gates = make_zero_state(xs, 3 * HIDDEN_SIZE)
    peepholes = params.get("peepholes", {})

    def compute_gate(name, preactivations, c):
        return sigmoid(preactivations[name] + peepholes.get(name, 0) * c)

    for x in xs:
        operands = (x, previous_gates, h) if variant == "fgr" else (x, h)
        preactivations = dict(
            zip(params["gates"].gates, apply_affine(params["gates"], *operands), strict=True)
        )
        if variant == "fgr":
            (preactivations["candidate"],) = apply_affine(params["candidate"], x, h)
        f = 1 if variant == "nfg" else compute_gate("forget", preactivations, c)
        if variant == "nig":
            i = 1
        elif variant == "cifg":
            i = 1 - f
        else:
            i = compute_gate("input", preactivations, c)
        g = preactivations["candidate"] if variant == "niaf" else np.tanh(preactivations["candidate"])
        c = f * c + i * g
        o = 1 if variant == "nog" else compute_gate("output", preactivations, c)
        h = o * (c if variant == "noaf" else np.tanh(c))
        if variant == "fgr":
            previous_gates = np.hstack([i, f, o])
        yield h


def run_lstm1997(params, xs, fixed_recurrent_inputs=None, recurrent_input_log=None):
    """Yield the outputs of `lstm1997` with two blocks of two units.

    The recurrent input of a step is the previous `(gates, h)`. `fixed_recurrent_inputs` overrides it at every
    step, and it is appended to the list `recurrent_input_log`.
    """
    block_indices = [0, 1, 0, 1]
    h = c = gates = make_zero_state(xs)
    for t, x in enumerate(xs):
        recurrent_input = (gates, h) if fixed_recurrent_inputs is None else fixed_recurrent_inputs[t]
        if recurrent_input_log is not None:
            recurrent_input_log.append(recurrent_input)
        i, o = sigmoid(apply_affine(params["gates"], x, *recurrent_input))
        g = 4 * sigmoid(apply_affine(params["candidate"], x, *recurrent_input)[0]) - 2
        c = c + i[:, block_indices] * g
        h = o[:, block_indices] * (2 * sigmoid(c) - 1)
        gates = np.hstack([i, o])
        yield h


def run_deep_transition(params, xs, name):
    """Yield the outputs of a deep transition RNN with the sigmoid activation."""
    h = make_zero_state(xs)
    for x in xs:
        a = sigmoid(apply_affine(params["inner"], x, h))
        operands = (a,) if name == "dt" else (x, a, h)
        h = sigmoid(apply_affine(params["outer"], *operands))
        yield sigmoid(apply_affine(params["output"], h)) if name == "dots" else h


def run_graves(params, xs, layers):
    hs = [make_zero_state(xs)] * layers
    cs = [make_zero_state(xs)] * layers
    for x in xs:
        for k in range(layers):
            inputs = [x] if k == 0 else [x, hs[k - 1]]
            hs[k], cs[k] = update_lstm(params[f"layer{k + 1}"], inputs, hs[k], cs[k])
        yield np.hstack(hs)


def run_depth_gated(params, xs, layers):
    hs = [make_zero_state(xs)] * layers
    cs = [make_zero_state(xs)] * layers
    for x in xs:
        for k in range(layers):
            layer_params = params[f"layer{k + 1}"]
            if k == 0:
                layer_input = x
                c_below = apply_affine(layer_params["below"], x)
                below_term = 0
            else:
                layer_input = hs[k - 1]
                c_below = cs[k - 1]
                below_term = layer_params["below"] * c_below
            peephole_term = layer_params["depth_peephole"] * cs[k]
            d = sigmoid(apply_affine(layer_params["depth"], layer_input) + peephole_term + below_term)
            hs[k], cs[k] = update_lstm(layer_params, [layer_input], hs[k], cs[k], d * c_below)
        yield hs[-1]


def update_grid_block(params, axis_states, priority):
    def update_axis(axis, source_states):
        other_hs = [h for name, (h, _) in source_states.items() if name != axis]
        return update_lstm(params[axis], other_hs, *axis_states[axis])

    new_states = {axis: update_axis(axis, axis_states) for axis in axis_states}
    if priority in axis_states:
        new_states[priority] = update_axis(priority, new_states)
    return new_states


def run_grid(params, xs, dimensions=2, tied=True, priority="depth", width=None, alternate=False):
    """Yield the outputs of a two-layer `grid`, at coordinates `(row, column)` in an image and `(0, t)` otherwise."""
    coordinates = [divmod(t, width) if width else (0, t) for t in range(len(xs))]
    depth_states = {}
    for coordinate, x in zip(coordinates, xs, strict=True):
        depth_states[coordinate] = apply_affine(params["layer1"]["input"], x)
    zero_state = (make_zero_state(xs), make_zero_state(xs))
    border_states = {"time": zero_state, "column": zero_state}
    layer_names = ["layer1", "layer1" if tied else "layer2"]
    directions = [1, -1 if alternate else 1]
    for layer_name, direction in zip(layer_names, directions, strict=True):
        block_outputs = {}
        for row, column in coordinates[::direction]:
            axis_states = {"depth": depth_states[row, column]}
            if dimensions >= 2:
                axis_states["time"] = block_outputs.get((row, column - direction), border_states)["time"]
            if dimensions == 3:
                axis_states["column"] = block_outputs.get((row - direction, column), border_states)["column"]
            block_outputs[row, column] = update_grid_block(params[layer_name], axis_states, priority)
            depth_states[row, column] = block_outputs[row, column]["depth"]
    for coordinate in coordinates:
        yield np.hstack(depth_states[coordinate])


def run_clockwork(params, xs, periods, is_lstm=False):
    periods = np.array(periods)
    affine_name = "gates" if is_lstm else "affine"
    w_x, w_h = params[affine_name].w
    mask = np.tile(np.greater_equal.outer(periods, periods), 4 if is_lstm else 1)
    affine = params[affine_name].replace(w=(w_x, w_h * mask))
    h = make_zero_state(xs)
    c = make_zero_state(xs)
    for t, x in enumerate(xs):
        is_active = t % periods == 0
        if is_lstm:
            new_h, new_c = update_lstm(params | {"gates": affine}, [x], h, c)
            c = np.where(is_active, new_c, c)
        else:
            new_h = np.tanh(apply_affine(affine, x, h))
        h = np.where(is_active, new_h, h)
        yield h


class VRNNStep(NamedTuple):
    y: np.ndarray
    z: np.ndarray
    posterior: tuple  # (mean, scale)
    prior: tuple


def compute_gaussian(hidden_layer, output_layer, *operands):
    mean, raw_scale = apply_affine(output_layer, relu(apply_affine(hidden_layer, *operands)))
    return mean, np.log1p(np.exp(raw_scale)) + 1e-4


def iterate_vrnn_steps(params, xs, noise):
    h = c = make_zero_state(xs)
    for x, epsilon in zip(xs, noise, strict=True):
        phi_x = relu(apply_affine(params["x_features"], x))
        prior = compute_gaussian(params["prior_hidden"], params["prior"], h)
        mu_q, s_q = compute_gaussian(params["posterior_hidden"], params["posterior"], phi_x, h)
        z = mu_q + s_q * epsilon
        phi_z = relu(apply_affine(params["z_features"], z))
        y = relu(apply_affine(params["decoder"], phi_z, h))
        yield VRNNStep(y, z, (mu_q, s_q), prior)
        h, c = update_lstm(params["lstm"], [phi_x, phi_z], h, c)


def run_vrnn(params, xs):
    for step in iterate_vrnn_steps(params, xs, noise=np.zeros(len(xs))):
        yield step.y


def run_exprnn(params, xs):
    s = np.triu(params["skew"], 1) / 10
    h = make_zero_state(xs)
    for x in xs:
        a = x @ params["input"] + h @ scipy.linalg.expm(s - s.T)
        h = np.sign(a) * relu(np.abs(a) + params["threshold"])
        yield h


def run_lru(params, xs):
    eigenvalues = np.exp(-np.exp(params["nu"]) + 1j * np.exp(params["theta"]))
    b = params["b"].w[:, :HIDDEN_SIZE] + 1j * params["b"].w[:, HIDDEN_SIZE:]
    c = params["c"].w[0] - 1j * params["c"].w[1]
    h = make_zero_state(xs)
    for x in xs:
        u = apply_affine(params["encoder"], x)
        h = eigenvalues * h + np.exp(params["log_gamma"]) * (u @ b)
        v = (h @ c).real + params["d"] * u
        if "glu" in params:
            value, gate = apply_affine(params["glu"], gelu(v))
            yield u + value * sigmoid(gate)
        else:
            yield v


def run_mingru(params, xs):
    h = make_zero_state(xs)
    for x in xs:
        forget_preactivation, candidate = apply_affine(params["gates"], x)
        z = sigmoid(-forget_preactivation)
        h = (1 - z) * h + z * candidate
        yield h


def run_lem(params, xs, dt):
    y = z = make_zero_state(xs)
    for x in xs:
        a, b, g = apply_affine(params["from_y"], x, y)
        z = z + dt * sigmoid(a) * (np.tanh(g) - z)
        y = y + dt * sigmoid(b) * (np.tanh(apply_affine(params["from_z"], x, z)) - y)
        yield y


def run_slstm(params, xs):
    """Yield the outputs of `slstm` with two heads, computed without the stabilizer."""
    w_x, w_h = params["gates"].w
    mask = np.tile(np.kron(np.eye(2), np.ones((2, 2))), 4)
    affine = params["gates"].replace(w=(w_x, w_h * mask))
    h = c = n = make_zero_state(xs)
    for x in xs:
        i, f, g, o = apply_affine(affine, x, h)
        c = sigmoid(f) * c + np.exp(i) * np.tanh(g)
        n = sigmoid(f) * n + np.exp(i)
        h = sigmoid(o) * c / n
        yield h
