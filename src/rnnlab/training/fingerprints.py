"""Fingerprints of custom code: hashes of its jaxpr, which do not depend on its comments or its file path."""

import hashlib
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.config.factory_spec import FactorySpec
from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import Predictor, PredictorOutput
from rnnlab.nn.network import Model
from rnnlab.tasks import Batch, Task
from rnnlab.training.identity import DIGEST_LENGTH
from rnnlab.training.optimizers import build_optimizer
from rnnlab.utils.pytrees import PyTree, make_abstract_key

# Run ids depend on these sizes, and on every operation that the functions below trace.
TRACED_BATCH_SIZE = 2
TRACED_PARAMS_SHAPE = (2, 2)


def compute_model_fingerprint(model: Model, task: Task) -> str:
    """Hash the initialization of `model` and its forward pass on `task`."""
    predictor = Predictor.for_task(model, task)
    abstract_batch = task.infer_batch_shapes(TRACED_BATCH_SIZE)

    def init_and_apply(key: Array) -> PredictorOutput:
        batch = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), abstract_batch)
        return predictor.apply(predictor.init(key), batch, None, UnrollOptions(key=key, engine="scan"))

    return _hash_jaxpr(init_and_apply)


def compute_task_fingerprint(task: Task) -> str:
    """Hash the sampler, the output bias, the loss and the correctness criterion of `task`."""
    head = task.head

    def sample_and_score(key: Array) -> tuple[Batch, Array, Array | None]:
        batch = task.source.sample_batch(key, jnp.zeros((), jnp.int32), TRACED_BATCH_SIZE, 0)
        leading_shape = batch.inputs.shape[:2] if task.target_at == "steps" else (TRACED_BATCH_SIZE,)
        outputs = jnp.zeros((*leading_shape, head.size)) + task.output_bias
        losses = head.loss(outputs, batch.targets)
        is_correct = None if head.correct is None else head.correct(outputs, batch.targets)
        return batch, losses, is_correct

    return _hash_jaxpr(sample_and_score)


def compute_optimizer_fingerprint(spec: FactorySpec) -> str:
    """Hash the initialization of the optimizer and one update of a single matrix."""

    def init_and_update(key: Array) -> PyTree:
        optimizer = build_optimizer(spec, lambda step: 1.0)
        params = jax.random.normal(key, TRACED_PARAMS_SHAPE)
        return optimizer.update(params, optimizer.init(params), params)

    return _hash_jaxpr(init_and_update)


def _hash_jaxpr(function: Callable[[Array], PyTree]) -> str:
    """Hash the printed jaxpr of a function of one PRNG key, and the constants that it closes over."""
    closed_jaxpr = jax.make_jaxpr(function)(make_abstract_key())
    hasher = hashlib.sha256(str(closed_jaxpr.jaxpr).encode())
    for constant in closed_jaxpr.consts:
        is_key = hasattr(constant, "dtype") and jnp.issubdtype(constant.dtype, jax.dtypes.prng_key)
        hasher.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return hasher.hexdigest()[:DIGEST_LENGTH]
