"""Tests of the Mosaic back end that need no GPU: the values that it computes, and its lowering for CUDA."""

import functools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnlab as rl
from rnnlab import engines
from rnnlab.compiler.mosaic import kernel, sequence_ops
from rnnlab.compiler.mosaic.backend import MosaicBackend
from rnnlab.compiler.mosaic.tile_ir import TILE_WIDTH, LoadTile
from rnnlab.compiler.signature import BufferKind
from tests.cells.helpers import build_model, make_rbg_key, sample_inputs, sample_params
from tests.engines.helpers import (
    assert_close_to_scale,
    assert_matches_scan,
    compute_weighted_sum,
    lower_for_cuda,
)


@pytest.fixture(autouse=True)
def gpu_platform(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def concatenate_tiles(groups, values):
    return [jnp.concatenate([values[tile] for tile in group.values()]) for group in groups.values()]


def emulate_kernel(tiles, sequence_length, arguments):
    """Replace `launch_kernel`: run the kernel's time step on plain arrays, with `@` for the tensor cores."""
    sources = dict(zip(tiles.loads, arguments[BufferKind.INPUT], strict=True))

    def run_time_step(carried_values, time):
        inputs = dict(zip(tiles.carry_updates, carried_values, strict=True))
        for tile in tiles.nodes:
            if isinstance(tile, LoadTile):
                start = TILE_WIDTH * tile.tile_index
                array = sources[tile.source][start : start + TILE_WIDTH]
                inputs[tile] = array[:, time if array.shape[1] > 1 else 0]
        panel_indices = iter(range(len(tiles.panels)))

        def multiply_panels(operands, matmul_count):
            (panels,) = arguments[BufferKind.WEIGHTS]
            return [
                sum(panels[next(panel_indices)] @ operand for operand in operands)
                for _ in range(matmul_count)
            ]

        values = kernel.evaluate_tiles(tiles, inputs, multiply_panels, set_layout=lambda tile: tile)
        next_values = [
            values[tile].astype(kernel.get_storage_dtype(tile)) for tile in tiles.carry_updates.values()
        ]
        return next_values, concatenate_tiles(tiles.stored_tiles, values)

    initial_values = [array[:, 0] for array in arguments[BufferKind.INITIAL_CARRY]]
    final_values, stored_arrays = jax.lax.scan(
        run_time_step, initial_values, jnp.arange(sequence_length), reverse=tiles.loop.is_backward
    )
    final_arrays = concatenate_tiles(
        tiles.final_tiles, dict(zip(tiles.carry_updates, final_values, strict=True))
    )
    return {
        BufferKind.OUTPUT: [array.swapaxes(0, 1) for array in stored_arrays],
        BufferKind.FINAL_CARRY: [array[:, None] for array in final_arrays],
    }


@pytest.fixture
def emulated_kernel(monkeypatch):
    """Run kernels on the CPU, without the rounding to TF32, so that results meet the tolerance for float32."""
    monkeypatch.setattr(MosaicBackend, "lowering_platform", "cpu")
    monkeypatch.setattr(kernel, "BLOCK_ROWS", 16)  # one block for the whole batch
    monkeypatch.setattr(kernel, "launch_kernel", emulate_kernel)
    for module in (kernel, sequence_ops):
        monkeypatch.setattr(module, "round_to_tf32", lambda x: x)


def make_gradient_case(model_spec, hidden_size, batch_size=3):
    """Return a jitted function of `(params, xs, engine)`, and values for `params` and `xs`."""
    model = build_model(model_spec, hidden_size)
    params = sample_params(model, 5, dtype="f", scale=hidden_size**-0.5)

    def compute_loss(params, xs, engine):
        results = rl.unroll(model, params, xs, np.arange(batch_size) % 4 + 1, engine, key=make_rbg_key())
        return compute_weighted_sum(results), results

    compute_gradient = jax.jit(jax.grad(compute_loss, (0, 1), has_aux=True), static_argnums=2)
    return compute_gradient, params, sample_inputs(4, batch_size, 5, dtype="f")


@pytest.mark.parametrize("name", rl.cells.MODELS)
def test_builtin_model_lowers_for_cuda(name):
    single_layer_specs = {"graves": "graves:layers=1", "grid": "grid:layers=1"}
    compute_gradient, params, xs = make_gradient_case(single_layer_specs.get(name, name), 20)
    expected_kernel_count = 4 if name == "depth_gated" else 2
    assert lower_for_cuda(compute_gradient, params, xs, "fused").count("@mosaic_gpu") == expected_kernel_count


@pytest.mark.parametrize(
    ("model_spec", "hidden_size"),
    [
        ("lstm:peepholes=true", 70),
        ("gru", 64),
        ("lstm1997:block=2", 6),
        ("clockwork", 20),
        ("lru", 9),
        ("vrnn", 8),
    ],
)
def test_emulated_kernel_matches_scan_for_model(model_spec, hidden_size, emulated_kernel):
    compute_gradient, params, xs = make_gradient_case(model_spec, hidden_size, batch_size=11)
    assert_close_to_scale(compute_gradient(params, xs, "fused"), compute_gradient(params, xs, "scan"))


def run_unaligned_step(weight, state, x):
    """Use tiles that span segments, a carry read at an offset, reductions, and integer and boolean state."""
    h, count, flag = state
    mixed_features = jnp.concatenate([jnp.roll(h, 35, -1)[:, :50], x[:, :20] * weight[0, :20]], -1)
    centered_features = (
        mixed_features - mixed_features.mean(-1, keepdims=True) + mixed_features.max(-1, keepdims=True) / 4
    )
    candidate = rl.activations.tanh(centered_features @ weight + x) * jax.nn.sigmoid(h @ weight[:, :1])
    h = jnp.where((count % 2 == 0) ^ flag, candidate, h / 2)
    return (h, count + 1, flag | (h[:, :1] > 0.2)), (h @ weight[:, :3], flag)


def sample_unaligned_arguments(sample_normal):
    state = (sample_normal(3, 70), np.int32([[0], [1], [4]]), np.zeros((3, 1), bool))
    return sample_normal(70, 70) / 8, state, sample_normal(4, 3, 70)


def test_emulated_kernel_matches_scan_for_unaligned_step(sample_normal, emulated_kernel):
    assert_matches_scan("fused", run_unaligned_step, *sample_unaligned_arguments(sample_normal))


@pytest.mark.parametrize("enable_x64", [False, True])
def test_unaligned_step_lowers_for_cuda(enable_x64, sample_normal):
    weight, state, xs = sample_unaligned_arguments(sample_normal)

    def compute_loss(weight):
        _, (ys, _) = engines.run_loop("fused", functools.partial(run_unaligned_step, weight), state, xs)
        return ys.sum()

    with jax.enable_x64(enable_x64):
        assert lower_for_cuda(jax.jit(jax.grad(compute_loss)), weight).count("@mosaic_gpu") == 2


def test_all_elementwise_primitives_lower_for_cuda(sample_normal):
    def run_step(h, x):
        unary_primitives = "neg abs sign floor ceil sqrt rsqrt exp expm1 log log1p logistic tanh"
        flags = [getattr(jax.lax, name)(h, x) for name in ("eq", "ne", "lt", "gt", "le", "ge")]
        integers = h.astype(jnp.int32)
        terms = [getattr(jax.lax, name)(h) for name in unary_primitives.split()]
        terms += [jax.lax.clamp(-x, h, x) / jnp.minimum(h, x), integers // 3 + integers % 3, h.astype(bool)]
        terms += [*flags, ~flags[0] & flags[1] | flags[2] ^ jnp.isfinite(h)]
        return sum(term.astype(h.dtype) for term in terms), h

    run_loop = jax.jit(functools.partial(engines.run_loop, "fused", run_step))
    assert "@mosaic_gpu" in lower_for_cuda(run_loop, sample_normal(2, 3), sample_normal(4, 2, 3))


def test_vmap_over_runs_uses_one_kernel_per_pass():
    compute_gradient, params, xs = make_gradient_case("lstm", 128)
    stacked_params = jax.tree.map(lambda leaf: np.stack([leaf] * 5), params)
    text = lower_for_cuda(
        jax.jit(jax.vmap(lambda params: compute_gradient(params, xs, "fused"))), stacked_params
    )
    assert text.count("@mosaic_gpu") == 2
    assert "stablehlo.while" not in text


def test_auto_does_not_select_mosaic_kernel():
    compute_gradient, params, xs = make_gradient_case("srn", 4)
    with engines.noting_choices() as engine_names:
        assert "mosaic" not in lower_for_cuda(compute_gradient, params, xs, "auto")
    assert engine_names == {"deferred"}


def test_precision_above_tf32_is_rejected_for_recurrent_matmul():
    compute_gradient, params, xs = make_gradient_case("srn", 4)
    with (
        jax.default_matmul_precision("highest"),
        pytest.raises(rl.InputError, match="matmul precision HIGHEST"),
    ):
        compute_gradient.trace(params, xs, "fused")


def test_precision_above_tf32_is_preserved_outside_kernel():
    compute_gradient, params, xs = make_gradient_case("mingru", 4)  # has no recurrent matmul
    with jax.default_matmul_precision("highest"):
        text = lower_for_cuda(compute_gradient, params, xs, "fused")
    matmul_lines = [line for line in text.splitlines() if "dot_general" in line]
    assert matmul_lines
    assert all("HIGHEST, HIGHEST" in line for line in matmul_lines)


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [(rl.cells.lstm(512), "more than 96 panels"), (rl.cells.mingru(4096), "more than 32 tiles")],
)
def test_oversized_model_is_rejected(model, expected_message):
    def run_model(key):
        return rl.unroll(model, model.init(key, 2), jnp.ones((3, 2, 2)), None, "fused")

    with pytest.raises(rl.InputError, match=expected_message):
        jax.eval_shape(run_model, make_rbg_key())


def test_non_hopper_gpu_is_rejected(monkeypatch, sample_normal):
    ampere_gpu = SimpleNamespace(platform="gpu", compute_capability="8.0", device_kind="NVIDIA A100")
    monkeypatch.setattr(jax, "local_devices", lambda: [ampere_gpu])
    with pytest.raises(rl.InputError, match="A100.*Hopper"):
        engines.run_loop("fused", lambda h, x: (h + x, h), sample_normal(2, 3), sample_normal(4, 2, 3))
