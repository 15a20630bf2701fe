"""The workload in flax's `nn.RNN`, with on-device sampling and all updates in one compiled loop."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from experiments.bench._timing import Benchmark
from experiments.bench._workload import LEARNING_RATE, MAX_GRADIENT_NORM, Workload
from rnnlab.utils.pytrees import PyTree
from rnnlab.utils.system import count_available_cores

FLAX_CELLS = {"lstm": nn.OptimizedLSTMCell, "gru": nn.GRUCell}
THREADED_BENCHMARK_NAME = "flax threads"
UNROLL_FACTOR = 4
MAX_UNROLLED_BATCH_SIZE = 15  # unrolling makes larger batches slower


class TokenClassifier(nn.Module):
    workload: Workload
    unroll: int = 1

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        workload = self.workload
        # The default orthogonal initializer is avoided because its batched QR can deadlock under vmap.
        cell_class = FLAX_CELLS[workload.model]
        cell = cell_class(workload.hidden_size, recurrent_kernel_init=nn.initializers.lecun_uniform())
        xs = jax.nn.one_hot(tokens, workload.vocabulary_size)
        ys = nn.RNN(cell, time_major=True, unroll=self.unroll)(xs)
        return nn.Dense(workload.vocabulary_size)(ys if workload.has_time_step_targets else ys[-1])


class TrainState(NamedTuple):
    params: PyTree
    optimizer_state: optax.OptState
    key: Array


class FlaxTrainer:
    """The compiled functions `init_state(key)` and `run_updates(state, update_count)` of a workload."""

    def __init__(self, workload: Workload, unroll: int) -> None:
        self.workload = workload
        self.network = TokenClassifier(workload, unroll)
        self.optimizer = optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), optax.adam(LEARNING_RATE))
        self.init_state = jax.jit(self._init_state)
        self.run_updates = jax.jit(self._run_updates)

    def _init_state(self, key: Array) -> TrainState:
        tokens, _ = self.workload.sample_batch(key, 1)
        params = self.network.init(key, tokens[:1])
        return TrainState(params, self.optimizer.init(params), key)

    def _run_updates(self, state: TrainState, update_count: Array) -> TrainState:
        return jax.lax.fori_loop(0, update_count, self._apply_update, state)

    def _apply_update(self, step: Array, state: TrainState) -> TrainState:
        tokens, targets = self.workload.sample_batch(
            jax.random.fold_in(state.key, step), self.workload.batch_size
        )
        gradients = jax.grad(self._compute_loss)(state.params, tokens, targets)
        updates, optimizer_state = self.optimizer.update(gradients, state.optimizer_state)
        return TrainState(optax.apply_updates(state.params, updates), optimizer_state, state.key)

    def _compute_loss(self, params: PyTree, tokens: Array, targets: Array) -> Array:
        logits = self.network.apply(params, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()


def build_flax_benchmarks(workload: Workload, run_count: int = 1) -> dict[str, Benchmark]:
    """Build a benchmark for each applicable strategy. One iteration is one update of all `run_count` runs."""
    trainer = FlaxTrainer(workload, unroll=1)
    states = [trainer.init_state(jax.random.key(seed)) for seed in range(run_count)]
    benchmarks = {"flax": _build_sequential_benchmark(trainer, states)}
    if run_count > 1:
        benchmarks["flax vmap"] = _build_vmap_benchmark(trainer, states)
        benchmarks[THREADED_BENCHMARK_NAME] = _build_threaded_benchmark(trainer, states)
    if workload.batch_size <= MAX_UNROLLED_BATCH_SIZE:
        benchmarks["flax unrolled"] = _build_sequential_benchmark(
            FlaxTrainer(workload, UNROLL_FACTOR), states
        )
    return benchmarks


def _build_sequential_benchmark(trainer: FlaxTrainer, states: list[TrainState]) -> Benchmark:
    def train_sequentially(update_count: int) -> None:
        for state in states:
            jax.block_until_ready(trainer.run_updates(state, update_count))

    return train_sequentially


def _build_vmap_benchmark(trainer: FlaxTrainer, states: list[TrainState]) -> Benchmark:
    run_batched_updates = jax.jit(jax.vmap(trainer.run_updates, (0, None)))
    stacked_states = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
    return lambda update_count: jax.block_until_ready(run_batched_updates(stacked_states, update_count))


def _build_threaded_benchmark(trainer: FlaxTrainer, states: list[TrainState]) -> Benchmark:
    thread_pool = ThreadPoolExecutor(count_available_cores())

    def train_run(state: TrainState, update_count: int) -> None:
        jax.block_until_ready(trainer.run_updates(state, update_count))

    return lambda update_count: list(thread_pool.map(train_run, states, [update_count] * len(states)))
