"""The compiled update: its arithmetic, its noise, its size, and the options that act on the gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import rnnlab as rl
from rnnlab.training import resolve_run
from rnnlab.training.checkpoint import flatten_named_arrays
from rnnlab.training.run import KeyPurpose, derive_key
from rnnlab.training.train_step import init_train_state, run_updates
from tests.small_configs import SMALL_RUN
from tests.training.helpers import get_valid_losses, train_small_run


def test_updates_match_a_reference_optax_loop():
    run, checkpoint = train_small_run(steps=7, lr=0.02, clip=0.3, seed=5)
    cell = run.model_spec.build_model()
    optimizer = optax.chain(optax.clip_by_global_norm(0.3), optax.adam(0.02))

    @jax.jit
    def apply_reference_update(params, optimizer_state, step):
        batch = run.task.sample(jax.random.fold_in(derive_key(5, KeyPurpose.DATA), step), 8)

        def compute_loss(params):
            _, ys = rl.unroll(cell, params["model"], batch.inputs, engine="scan")
            return ((params["readout"](ys[-1]) - batch.targets) ** 2).mean()

        loss, gradients = jax.value_and_grad(compute_loss)(params)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        was_clipped = optax.tree.norm(gradients) > 0.3
        return optax.apply_updates(params, updates), optimizer_state, (loss, was_clipped)

    params = jax.jit(run.init_params)(5)
    optimizer_state = optimizer.init(params)
    metrics_by_step = []
    for step in range(7):
        params, optimizer_state, metrics = apply_reference_update(params, optimizer_state, step)
        metrics_by_step.append(metrics)
    for name, expected in flatten_named_arrays(params).items():
        np.testing.assert_allclose(checkpoint.state[f"params/{name}"], expected, atol=1e-5)
    records = checkpoint.history.records
    assert [record.step for record in records] == [0, 7]
    expected_means = np.array(metrics_by_step, float).mean(0)
    np.testing.assert_allclose(
        [records[1].train_loss, records[1].clipped_fraction], expected_means, rtol=1e-5
    )


def test_dropout_is_resampled_at_each_update_and_disabled_in_evaluation():
    """The parameters and the batch are constant, so only the dropout mask can change a loss."""

    def sample_constant_batch(key, batch_size):
        return rl.Batch(jnp.ones((4, batch_size, 1)), jnp.ones((batch_size, 1)))

    task = rl.Task(sample_constant_batch, rl.heads.regression(), 1.0)
    run, checkpoint = train_small_run(
        model="srn", task=task, length=None, lr=0, dropout=0.5, steps=5, eval_every=1
    )
    assert len({record.train_loss for record in checkpoint.history.records[1:]}) == 5
    params = jax.jit(run.init_params)(0)
    _, ys = rl.unroll(run.model_spec.build_model(), params["model"], np.ones((4, 1, 1)), engine="scan")
    loss_without_dropout = (params["readout"](ys[-1]).item() - 1) ** 2
    np.testing.assert_allclose(get_valid_losses(checkpoint), [loss_without_dropout] * 6, rtol=1e-5)


def test_program_size_is_independent_of_sequence_length():
    def count_program_lines(length):
        run = resolve_run(**SMALL_RUN | {"length": length})
        state = jax.eval_shape(lambda: init_train_state(run, run.hyperparameters, run.task.source))
        jitted_updates = jax.jit(
            lambda state: run_updates(run, run.hyperparameters, state, 5, run.task.source)
        )
        return jitted_updates.lower(state).as_text().count("\n")

    assert count_program_lines(100) == count_program_lines(10_000)


def test_flossing_and_the_regularizer_each_reduce_gradient_decay():
    def measure_log10_decay(evaluation_index, **overrides):
        _, checkpoint = train_small_run(model="srn", length=20, probe=True, gain=0.5, **overrides)
        flow = checkpoint.history.records[evaluation_index].flow
        return flow[0] - flow[-1]

    assert measure_log10_decay(0, steps=1, floss=200) < measure_log10_decay(0, steps=1) / 2
    assert measure_log10_decay(-1, steps=100, regulariser=4.0) < measure_log10_decay(-1, steps=100) / 2
