"""The predictor: a recurrent model between a task's input embedding and a linear readout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rnnlab.execution.options import UnrollOptions, make_valid_mask
from rnnlab.execution.traversal import concatenate_outputs, merge_network_outputs, run_layers
from rnnlab.heads import Head
from rnnlab.initializers import sample_uniform
from rnnlab.models.latent import (
    enable_kl_recording,
    has_path_without_latent_cell,
    make_prior_network,
    sum_kl_terms,
)
from rnnlab.nn.linear import Linear
from rnnlab.nn.model_size import count_params, infer_output_size
from rnnlab.nn.network import Model, Network, as_network, key_by_layer
from rnnlab.tasks import Batch, Task
from rnnlab.tasks.task import TargetAt
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree, expand_trailing_axes, get_compute_dtype, make_abstract_key

# The keys of a predictor's parameters. They are public, and are stored in checkpoint.npz.
MODEL_KEY = "model"
READOUT_KEY = "readout"
EMBEDDING_KEY = "embedding"

MAX_ONE_HOT_SIZE = 128  # a larger vocabulary gets a learned embedding
EMBEDDING_SIZE = 64


class LossTotals(NamedTuple):
    """Sums over the targets of a batch, which can be added across batches of any size.

    Attributes:
        loss: The summed loss.
        target_count: The number of targets in the loss.
        correct_count: The number of correct predictions.
        accuracy_target_count: The number of targets in the accuracy.
    """

    loss: Array
    target_count: Array
    correct_count: Array
    accuracy_target_count: Array


class PredictorOutput(NamedTuple):
    """The result of `Predictor.apply`. The time axis of the arrays is absent if `target_at` is "end".

    Attributes:
        state: The final state.
        outputs: `[T, B, head.size]`, the readout's outputs.
        kl: `[T, B]`, the KL term of each target. None unless the model is latent.
    """

    state: PyTree
    outputs: Array
    kl: Array | None


class SampledStep(NamedTuple):
    """The result of `Predictor.sample_step`: the new state, the next inputs, and the sampled targets."""

    state: PyTree
    next_inputs: Array
    targets: Array


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A model with the input encoding and the readout that a task requires.

    Its parameters are `{"model": ..., "readout": Linear}`, plus an `"embedding"` for a large vocabulary. Its
    states are keyed by layer name, even for a single cell.

    Attributes:
        model: The cell or network.
        head: The loss, and the interpretation of the readout's outputs.
        input_size: The number of features that the model reads.
        vocabulary_size: The number of distinct tokens if the inputs are integers, else None.
        target_at: "end" for one target per sequence, or "steps" for one per time step.
        feedback: For next-step prediction, maps `(targets, inputs)` to the inputs of the next time steps.
    """

    model: Model
    head: Head
    input_size: int
    vocabulary_size: int | None = None
    target_at: TargetAt = "end"
    feedback: Callable[[Array, Array], Array] | None = None

    @classmethod
    def for_task(cls, model: Model, task: Task) -> Self:
        """Connect `model` to `task`. Raises `InputError` if the model's outputs would depend on its targets."""
        batch = task.infer_batch_shapes()
        if not as_network(model).causal and (task.feedback or batch.fresh is not None):
            raise InputError(
                "model must be causal for next-step prediction or a stream, got the bidirectional network "
                f"{model!r}, whose inputs would include its targets."
            )
        if task.symbols is None:
            input_size = batch.inputs.shape[-1]
        else:
            input_size = task.symbols if task.symbols <= MAX_ONE_HOT_SIZE else EMBEDDING_SIZE
        predictor = cls(model, task.head, input_size, task.symbols, task.target_at, task.feedback)
        if predictor.reads_targets and has_path_without_latent_cell(predictor.network):
            raise InputError(
                "Every path from the input to the output of a latent network must pass through a latent cell, "
                f"because its inputs include its targets. Remove the connections of {model!r} that bypass the "
                "latent cells."
            )
        return predictor

    def __repr__(self) -> str:
        """Show the model and its input and output sizes."""
        return (
            f"Predictor({self.model!r}, input_size={self.input_size}, output_size={self.head.size}, "
            f"target_at={self.target_at!r})"
        )

    @property
    def network(self) -> Network:
        """The model as a network."""
        return as_network(self.model)

    @property
    def reads_targets(self) -> bool:
        """Whether the model infers a latent variable from the target, so that its loss is a variational bound.

        Only a likelihood has such a bound. Squared error plus KL could be lower than for any true prediction.
        """
        return self.network.latent and self.feedback is not None and self.head.unit == "nats"

    def init(self, key: Array, output_bias: ArrayLike = 0.0) -> PyTree:
        """Initialize the parameters, with the readout's bias at `output_bias`."""
        model_key, readout_key, embedding_key = jax.random.split(key, 3)
        params = {MODEL_KEY: self.model.init(model_key, self.input_size)}
        feature_size = infer_output_size(self.model, params[MODEL_KEY], self.input_size)
        bias = self.head.bias(output_bias) if self.head.bias else jnp.zeros(self.head.size) + output_bias
        matrix = sample_uniform(readout_key, (feature_size, self.head.size), feature_size)
        params[READOUT_KEY] = Linear(matrix, bias)
        if self.vocabulary_size is not None and self.vocabulary_size > MAX_ONE_HOT_SIZE:
            params[EMBEDDING_KEY] = jax.random.normal(embedding_key, (self.vocabulary_size, EMBEDDING_SIZE))
        return params

    def infer_param_shapes(self) -> PyTree:
        """Return the shapes and dtypes of the parameters without allocating them."""
        return jax.eval_shape(self.init, make_abstract_key())

    def count_params(self, params: PyTree) -> int:
        """Count the trainable scalars of the model, the readout and the embedding."""
        other_leaves = jax.tree.leaves({**params, MODEL_KEY: None})
        return count_params(self.model, params[MODEL_KEY]) + sum(leaf.size for leaf in other_leaves)

    def start(self, params: PyTree, batch_size: int) -> PyTree:
        """Return the initial state."""
        return self.network.start(self._get_layer_params(params), batch_size)

    def embed_inputs(self, params: PyTree, inputs: Array) -> Array:
        """Convert features `[..., D]` or tokens `[...]` to `[..., input_size]` in the parameters' dtype."""
        if self.vocabulary_size is None:
            return inputs.astype(get_compute_dtype(params))
        if EMBEDDING_KEY in params:
            return params[EMBEDDING_KEY][inputs]
        return jax.nn.one_hot(inputs, self.vocabulary_size, dtype=get_compute_dtype(params))

    def build_model_inputs(self, params: PyTree, batch: Batch, mask: Array | None = None) -> Array:
        """Embed `batch.inputs`, or `batch.targets` if `reads_targets`, as an array `[T, B, input_size]`."""
        if not self.reads_targets:
            return self.embed_inputs(params, batch.inputs)
        assert self.feedback is not None
        next_inputs = self.feedback(batch.targets, batch.inputs)
        if batch.scored is not None:
            # An unscored target may be NaN, but the next valid input holds the same value.
            valid_mask = make_valid_mask(batch.inputs, batch.lengths, mask)
            if valid_mask is None:
                valid_mask = jnp.ones_like(batch.scored)
            has_next_input = jnp.roll(valid_mask, -1, axis=0).at[-1].set(False)
            fallback_inputs = _select_masked(
                has_next_input, jnp.roll(batch.inputs, -1, axis=0), jnp.nan_to_num(next_inputs)
            )
            next_inputs = _select_masked(batch.scored, next_inputs, fallback_inputs)
        return self.embed_inputs(params, next_inputs)

    def apply(self, params: PyTree, batch: Batch, state: PyTree, options: UnrollOptions) -> PredictorOutput:
        """Run the model and the readout over `batch`, from `state` or, if that is None, the initial state."""
        network = self.network
        if network.latent:
            options = enable_kl_recording(options)
        xs = self.build_model_inputs(params, batch, options.mask)
        state, layer_outputs = run_layers(network, self._get_layer_params(params), xs, state, options)
        kl = sum_kl_terms(network, layer_outputs)
        readout = params[READOUT_KEY]
        if self.target_at == "steps":
            return PredictorOutput(state, readout(merge_network_outputs(network, layer_outputs)), kl)
        last_ys = {}
        for name, layer_output in layer_outputs.items():
            if name in network.outputs:
                last_ys[name] = gather_last_valid(
                    layer_output.y, options.mask, network.get_layer(name).reverse
                )
        outputs = readout(concatenate_outputs(last_ys, network.outputs))
        return PredictorOutput(state, outputs, None if kl is None else kl.sum(0))

    def prefill_state(self, params: PyTree, prompt: Array, key: Array) -> PyTree:
        """Return the state to pass to `sample_step` together with the last step of `prompt` `[T, B, ...]`."""
        state = self.start(params, prompt.shape[1])
        inputs = prompt if self.reads_targets else prompt[:-1]
        if len(inputs) > 0:
            state, _ = self._run_causal_network(self.network, params, state, inputs, key)
        return state

    def sample_step(
        self, params: PyTree, state: PyTree, inputs: Array, key: Array, temperature: float = 1.0
    ) -> SampledStep:
        """Sample the time step that follows `inputs` `[B, ...]`."""
        if self.feedback is None:
            raise InputError("Generation requires a next-step prediction task, but Task.feedback is None.")
        network = make_prior_network(self.network) if self.reads_targets else self.network
        latent_key, head_key = jax.random.split(key)
        new_state, ys = self._run_causal_network(network, params, state, inputs[None], latent_key)
        targets = self.head.sample(head_key, params[READOUT_KEY](ys), temperature)
        next_inputs = self.feedback(targets, inputs[None]).astype(inputs.dtype)
        if self.reads_targets:
            # The output did not depend on `inputs`, but the state must read the sample. Reusing the key
            # reproduces the latent variable that the sample was drawn from.
            new_state, _ = self._run_causal_network(network, params, state, next_inputs, latent_key)
        return SampledStep(new_state, next_inputs[0], targets[0])

    def make_loss_mask(self, batch: Batch, valid_mask: Array | None) -> Array:
        """Return a mask over the leading axes of the targets, true at those that enter the loss."""
        loss_mask = jnp.ones(batch.inputs.shape[:2], bool) if valid_mask is None else valid_mask
        if self.target_at == "end":
            loss_mask = loss_mask.any(0)
        return loss_mask if batch.scored is None else loss_mask & batch.scored

    def compute_loss_totals(
        self, outputs: Array, kl: Array | None, batch: Batch, loss_mask: Array
    ) -> LossTotals:
        """Sum the loss and count the correct predictions over the targets in `loss_mask`."""
        # Masking only the loss would still let a NaN target reach the gradient.
        targets = _select_masked(loss_mask, batch.targets, 0)
        losses = self.head.loss(outputs, targets)
        if kl is not None:
            losses = losses + kl
        loss = jnp.where(loss_mask, losses, 0).sum()
        if self.head.correct is None or self.reads_targets:
            return LossTotals(loss, loss_mask.sum(), jnp.zeros((), int), jnp.zeros((), int))
        accuracy_mask = loss_mask if batch.judged is None else loss_mask & batch.judged
        target_count = loss_mask.sum()
        correct_count = (self.head.correct(outputs, targets) & accuracy_mask).sum()
        return LossTotals(loss, target_count, correct_count, accuracy_mask.sum())

    def _get_layer_params(self, params: PyTree) -> dict[str, PyTree]:
        return key_by_layer(self.model, params[MODEL_KEY])

    def _run_causal_network(
        self, network: Network, params: PyTree, state: PyTree, inputs: Array, key: Array
    ) -> tuple[PyTree, Array]:
        if not network.causal:
            raise InputError(
                f"Generation requires a causal model, got the bidirectional network {network!r}."
            )
        options = UnrollOptions(key=key, engine="scan")
        xs = self.embed_inputs(params, inputs)
        state, layer_outputs = run_layers(network, self._get_layer_params(params), xs, state, options)
        return state, merge_network_outputs(network, layer_outputs)


def gather_last_valid(ys: Array, mask: Array | None, reverse: bool = False) -> Array:
    """Return each row of `ys` `[T, B, H]` at the last valid time step in the layer's direction, as `[B, H]`."""
    if mask is None:
        return ys[0] if reverse else ys[-1]
    time_indices = mask.argmax(0) if reverse else len(ys) - 1 - mask[::-1].argmax(0)
    return ys[time_indices, jnp.arange(ys.shape[1])]


def _select_masked(mask: Array, true_values: Array, false_values: ArrayLike) -> Array:
    """Apply `jnp.where` with a mask that spans only the leading axes."""
    return jnp.where(expand_trailing_axes(mask, true_values), true_values, false_values)
