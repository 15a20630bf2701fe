"""The implementation of `ModelRunner`, through which a codec applies a model to encoded arrays."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.inference.batching import predict_sequences
from rnnlab.models.predictor import Predictor
from rnnlab.tasks.codec import Predictions
from rnnlab.utils.pytrees import PyTree

MAX_PROMPT_LENGTH = 10_000  # The model reads only the last steps of a longer prompt.


@dataclass(frozen=True, eq=False)
class PredictorRunner:
    """A predictor with its parameters. `temperature` and `seed` affect only `sample`."""

    predictor: Predictor
    params: PyTree
    temperature: float = 1.0
    seed: int = 0

    def predict(self, inputs: np.ndarray, lengths: np.ndarray) -> Predictions:
        """Predict the targets of sequences whose `inputs` are concatenated as `[sum(lengths), …]`."""
        return predict_sequences(self.predictor, self.params, inputs, lengths)

    def sample(self, prompt_inputs: np.ndarray, time_step_count: int) -> np.ndarray:
        """Sample the targets `[time_step_count, …]` that follow `prompt_inputs` `[T, …]`."""
        key = jax.random.key(self.seed)
        prompt_inputs = prompt_inputs[-MAX_PROMPT_LENGTH:]
        targets = _sample_targets(
            self.predictor, time_step_count, self.params, prompt_inputs, key, self.temperature
        )
        return np.asarray(targets)


@jax.jit(static_argnums=(0, 1))
def _sample_targets(
    predictor: Predictor,
    time_step_count: int,
    params: PyTree,
    prompt_inputs: Array,
    key: Array,
    temperature: float,
) -> Array:
    """Sample autoregressively with a batch size of 1: each sampled target determines the next input."""

    def sample_step(carry: tuple[PyTree, Array], time_index: Array) -> tuple[tuple[PyTree, Array], Array]:
        state, inputs = carry
        sampled_step = predictor.sample_step(
            params, state, inputs, jax.random.fold_in(key, time_index), temperature
        )
        return (sampled_step.state, sampled_step.next_inputs), sampled_step.targets[0]

    state = predictor.prefill_state(params, prompt_inputs[:, None], jax.random.fold_in(key, 0))
    _, targets = jax.lax.scan(sample_step, (state, prompt_inputs[-1:]), jnp.arange(1, time_step_count + 1))
    return targets
