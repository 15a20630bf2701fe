"""Evaluation of parameters: scores on the held-out splits, and the gradient-flow probe."""

import functools
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.gradient_flow import compute_task_flow
from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import LossTotals
from rnnlab.tasks import Batch, Score, Task
from rnnlab.tasks.sources import Source, Split
from rnnlab.training.batched_call import BatchedFunction
from rnnlab.training.hyperparameters import Hyperparameters
from rnnlab.training.objective import StreamCarry, compute_batch_totals, init_stream_carry
from rnnlab.training.run import KeyPurpose, Run, derive_key
from rnnlab.utils.jit import jit_fast_compile
from rnnlab.utils.pytrees import PyTree, count_tree_bytes

MAX_PENDING_BATCHES = 2  # enough that the device never waits for Python, and few enough to bound memory
MAX_CACHED_SPLIT_BYTES = 64 * 2**20
MAX_PROBED_LAGS = 128
PROBE_TIME_STEP_BUDGET = (
    2048  # time steps summed over the rows of the probe batch, which has at least one row
)
MAX_PROBE_BATCH_SIZE = 8

_cache_lock = threading.Lock()


class RunWeights(NamedTuple):
    """The hyperparameters and the model parameters of one run."""

    hyperparameters: Hyperparameters
    params: PyTree


class Evaluator:
    """The compiled evaluation functions for all runs with one compilation key.

    Attributes:
        lags: The lags at which `compute_flows` reports the gradient norm.
    """

    def __init__(self, run: Run, vmap_size: int) -> None:
        """Create the evaluation functions for `vmap_size` runs at a time. Compilation is deferred."""
        self._run = run
        self.lags = _select_probed_lags(len(run.task.infer_batch_shapes().inputs))
        self._evaluate_batch = BatchedFunction(functools.partial(_evaluate_batch, run), vmap_size)
        self._init_carry = BatchedFunction(functools.partial(_init_carry, run), vmap_size, fast_compile=True)
        self._probe_flow = BatchedFunction(functools.partial(_probe_flow, run), vmap_size, fast_compile=True)

    def compile_scoring(self, weights: RunWeights) -> None:
        """Compile `compute_scores` for the first validation batch. `weights.params` may be abstract."""
        batch = next(iter(_get_split_batches(self._run.task, "valid")))
        carry = jax.eval_shape(functools.partial(_init_carry, self._run), *weights, batch)
        self._evaluate_batch.get_executable((*weights, carry), (batch, np.int32(0)))

    def compile_probe(self, weights: RunWeights) -> None:
        """Compile `compute_flows` if the run enables probing. `weights.params` may be abstract."""
        if self._run.config.probe:
            self._probe_flow.get_executable(weights, (self._probe_batch,))

    def compute_scores(self, weights_by_run: Sequence[RunWeights], task: Task, split: Split) -> list[Score]:
        """Return the score of each run on one held-out split of `task`."""
        if len(weights_by_run) == 1:
            weights_by_run = jax.device_put(weights_by_run)
        carries: list[StreamCarry | None] = [None] * len(weights_by_run)
        totals_by_batch = []
        for index, batch in enumerate(_get_split_batches(task, split)):
            if batch.fresh is not None and (index == 0 or np.all(batch.fresh)):
                carries = self._init_carry(weights_by_run, batch)
            arguments = [(*weights, carry) for weights, carry in zip(weights_by_run, carries, strict=True)]
            results = self._evaluate_batch(arguments, batch, np.int32(index))
            totals_by_batch.append([totals for totals, _ in results])
            carries = [carry for _, carry in results]
            if index >= MAX_PENDING_BATCHES:
                jax.block_until_ready(totals_by_batch[index - MAX_PENDING_BATCHES])
        totals_by_run = np.sum(totals_by_batch, axis=0, dtype=float)
        return [_compute_score(LossTotals(*totals)) for totals in totals_by_run]

    def compute_flows(self, weights_by_run: Sequence[RunWeights]) -> list[np.ndarray]:
        """Return for each run the median log10 gradient norm over the probe batch, at each of `lags`."""
        flows = self._probe_flow(weights_by_run, self._probe_batch)
        return [compute_percentiles(flow).median.astype(np.float32) for flow in flows]

    @functools.cached_property
    def _probe_batch(self) -> Batch:
        with _cache_lock:
            return _sample_probe_batch(self._run.task)


def _compute_score(totals: LossTotals) -> Score:
    with np.errstate(invalid="ignore"):  # 0 / 0 gives NaN where the head defines no accuracy
        return Score(
            loss=float(totals.loss / totals.target_count),
            accuracy=float(totals.correct_count / totals.accuracy_target_count),
        )


def _evaluate_batch(
    run: Run,
    hyperparameters: Hyperparameters,
    params: PyTree,
    carry: StreamCarry | None,
    batch: Batch,
    batch_index: Array,
) -> tuple[Array, StreamCarry | None]:
    """Return the `LossTotals` of `batch` as one array, without dropout or weight noise, and the next carry."""
    key = jax.random.fold_in(derive_key(hyperparameters.seed, KeyPurpose.EVALUATION), batch_index)
    options = UnrollOptions(key=key, engine=run.config.engine)
    predictor = run.build_predictor(**hyperparameters.model_options)
    totals, carry = compute_batch_totals(predictor, params, batch, carry, options)
    return jnp.array(totals, float), carry


def _init_carry(
    run: Run, hyperparameters: Hyperparameters, params: PyTree, batch: Batch
) -> StreamCarry | None:
    predictor = run.build_predictor(**hyperparameters.model_options)
    return init_stream_carry(predictor, params, batch, truncation=None)


def _get_split_batches(task: Task, split: Split) -> Iterable[Batch]:
    with _cache_lock:
        cached_batches = _load_split_to_device(task, split)
        return task.source.split(split) if cached_batches is None else cached_batches


@functools.lru_cache(maxsize=8)
def _load_split_to_device(task: Task, split: Split) -> list[Batch] | None:
    """Return the batches of `split` on the device, or None if they exceed `MAX_CACHED_SPLIT_BYTES`."""
    batches = []
    total_bytes = 0
    for batch in task.source.split(split):
        batches.append(jax.device_put(batch))
        total_bytes += count_tree_bytes(batch)
        if total_bytes > MAX_CACHED_SPLIT_BYTES:
            return None
    return batches


def _probe_flow(run: Run, hyperparameters: Hyperparameters, params: PyTree, batch: Batch) -> Array:
    """Return the log10 gradient norm as `[lags, B]`."""
    flow = compute_task_flow(run.build_predictor(**hyperparameters.model_options), params, batch)
    return flow[_select_probed_lags(len(batch.inputs)) - 1]


def _select_probed_lags(sequence_length: int) -> np.ndarray:
    return np.unique(np.linspace(1, sequence_length, MAX_PROBED_LAGS).round().astype(np.int32))


@functools.lru_cache(maxsize=8)
def _sample_probe_batch(task: Task) -> Batch:
    """Sample at most `MAX_PROBE_BATCH_SIZE` sequences from the longest bucket, with a fixed key.

    Sampling is compiled separately from the probe, so that all models of a comparison share it.
    """
    sequence_length = len(task.infer_batch_shapes().inputs)
    batch_size = min(max(PROBE_TIME_STEP_BUDGET // sequence_length, 1), MAX_PROBE_BATCH_SIZE)

    def sample_longest_bucket(source: Source) -> Batch:
        key = derive_key(0, KeyPurpose.EVALUATION)
        return source.sample_batch(key, jnp.int32(0), batch_size, source.bucket_count - 1)

    return jax.device_get(jit_fast_compile(sample_longest_bucket)(task.source))
