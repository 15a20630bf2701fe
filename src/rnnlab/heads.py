"""Output heads, which define the loss, the prediction and the sampling of a model's readout."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rnnlab.config.builtin_factory import FactoryProduct, builtin_factory, label_result
from rnnlab.config.validation import PositiveInt
from rnnlab.utils.errors import InputError

__all__ = ["Head", "bernoulli", "categorical", "mixture", "regression"]

# Values of `Head.unit`, which are stored in run.json.
NATS = "nats"
MEAN_SQUARED_ERROR = "MSE"

MIN_SCALE = 1e-4  # without it, the loss is unbounded below when a component collapses onto a repeated value


@dataclass(frozen=True, eq=False)
class Head(FactoryProduct):
    """The loss, prediction and sampling functions for the outputs of a linear readout.

    `outputs` has the shape `[..., size]`, with any leading axes.

    Attributes:
        size: The number of outputs of the readout.
        unit: The unit of the loss: "nats" or "MSE" for the built-in heads.
        loss: `(outputs, targets) -> losses`, of shape `[...]`.
        predict: `outputs -> targets`. Returns the point prediction.
        sample: `(key, outputs, temperature) -> targets`. Temperature 0 selects the most likely value.
        correct: `(outputs, targets) -> booleans`, of shape `[...]`. None if accuracy is undefined.
        bias: `prediction -> bias`. Returns the `[size]` readout bias that gives a constant prediction.
            None if that bias is the prediction itself.

    Examples:
        >>> import dataclasses
        >>> import rnnlab as rl
        >>> def compute_absolute_error(outputs, targets):
        ...     return abs(outputs - targets).mean(-1)
        >>> dataclasses.replace(rl.heads.regression(2), unit="MAE", loss=compute_absolute_error)
        Head(size=2, unit='MAE')
    """

    size: int
    unit: str
    loss: Callable[[Array, Array], Array]
    predict: Callable[[Array], Array]
    sample: Callable[[Array, Array, float], Array]
    correct: Callable[[Array, Array], Array] | None = None
    bias: Callable[[ArrayLike], Array] | None = None

    def __repr__(self) -> str:
        """Show the factory call of a built-in head, or the size and unit of a custom one."""
        if self.factory_call is not None:
            return str(self.factory_call)
        return f"Head(size={self.size}, unit={self.unit!r})"


def _sample_class(key: Array, logits: Array, temperature: float) -> Array:
    """Sample with the Gumbel-max method, which is also defined at temperature 0."""
    return (logits + temperature * jax.random.gumbel(key, logits.shape)).argmax(-1)


@label_result
def categorical(classes: int) -> Head:
    """Build a softmax head for integer targets of shape `[...]`.

    For logits o and target t, the loss is the cross-entropy -log softmax(o)[t].

    Args:
        classes: The number of classes.

    Returns:
        A head with `classes` outputs and a loss in nats.

    Examples:
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> print(f"{rl.heads.categorical(4).loss(jnp.zeros(4), jnp.array(2)):.3f}")
        1.386
    """

    def compute_loss(logits: Array, targets: Array) -> Array:
        # XLA fuses the gradient of a one-hot selection, whereas the gradient of a gather is a scatter.
        is_target = targets[..., None] == jnp.arange(classes)
        return -jnp.where(is_target, jax.nn.log_softmax(logits), 0).sum(-1)

    return Head(
        size=classes,
        unit=NATS,
        loss=compute_loss,
        predict=lambda logits: logits.argmax(-1),
        sample=_sample_class,
        correct=lambda logits, targets: logits.argmax(-1) == targets,
    )


@label_result
def bernoulli(size: int) -> Head:
    """Build a head of independent sigmoids for binary targets of shape `[..., size]`.

    For logits o and targets t, the loss is the binary cross-entropy Σ (softplus(o) - t o), summed over the
    last axis. A prediction is correct if all of its `size` elements are.

    Args:
        size: The number of binary targets.

    Returns:
        A head with `size` outputs and a loss in nats.

    Examples:
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> rl.heads.bernoulli(2).predict(jnp.array([1.5, -0.5])).tolist()
        [1.0, 0.0]
    """

    def sample_targets(key: Array, logits: Array, temperature: float) -> Array:
        noisy_logits = logits + temperature * jax.random.logistic(key, logits.shape)
        return (noisy_logits > 0).astype(logits.dtype)

    return Head(
        size=size,
        unit=NATS,
        loss=lambda logits, targets: (jax.nn.softplus(logits) - targets * logits).sum(-1),
        predict=lambda logits: (logits > 0).astype(logits.dtype),
        sample=sample_targets,
        correct=lambda logits, targets: ((logits > 0) == (targets > 0.5)).all(-1),
    )


@label_result
def regression(size: int = 1, tolerance: float | None = None) -> Head:
    """Build a mean squared error head for real targets of shape `[..., size]`.

    For outputs o and targets t, the loss is the mean of (o - t)² over the last axis. Sampling returns o.

    Args:
        size: The number of real targets.
        tolerance: A prediction is correct if every |o - t| is below it. With None, accuracy is undefined.

    Returns:
        A head with `size` outputs and the unit "MSE".

    Examples:
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> float(rl.heads.regression(2).loss(jnp.array([1.0, 3.0]), jnp.zeros(2)))
        5.0
    """

    def is_within_tolerance(outputs: Array, targets: Array) -> Array:
        assert tolerance is not None
        return (jnp.abs(outputs - targets) < tolerance).all(-1)

    return Head(
        size=size,
        unit=MEAN_SQUARED_ERROR,
        loss=lambda outputs, targets: jnp.square(outputs - targets).mean(-1),
        predict=lambda outputs: outputs,
        sample=lambda key, outputs, temperature: outputs,
        correct=None if tolerance is None else is_within_tolerance,
    )


@builtin_factory
def mixture(size: PositiveInt, components: PositiveInt, pen: bool = False) -> Head:
    """Build a Gaussian mixture head for real targets of shape `[..., size]`.

        loss = -log Σ_k π_k N(t; μ_k, diag(s_k²))       π = softmax(π̂)       s = exp(ŝ) + 1e-4

    t is the target, and the outputs hold the logit π̂, the means μ and the log scales ŝ of each component k.
    The prediction is the mean of the mixture. Sampling at temperature τ applies the bias b = 1/τ - 1: the
    weights become softmax((1 + b) π̂) and the scales s exp(-b).

    Paper: Graves 2013.

    Args:
        size: The number of real targets.
        components: The number of mixture components.
        pen: Whether targets are handwriting strokes `(dx, dy, pen up)`. Each component then has a correlation
            between dx and dy, and one more output is the logit of the probability of pen up.

    Returns:
        A head with a loss in nats and `components * (1 + 2 * size)` outputs, or `6 * components + 1` with `pen`.

    Raises:
        InputError: If `size` or `components` is below 1, or if `pen` is set and `size` is not 3.

    Examples:
        >>> import rnnlab as rl
        >>> head = rl.heads.mixture(3, 20, pen=True)
        >>> head, head.size
        (mixture(size=3, components=20, pen=True), 121)
    """
    if pen and size != 3:
        raise InputError(f"size must be 3 with pen=True, for targets (dx, dy, pen up), got {size}.")
    distribution = _GaussianMixture(size, components, pen)
    return Head(
        size=distribution.output_size,
        unit=NATS,
        loss=distribution.compute_loss,
        predict=distribution.predict_mean,
        sample=distribution.sample_targets,
        bias=distribution.compute_bias,
    )


class _MixtureParameters(NamedTuple):
    """The parameters of `K` Gaussian components in `N` dimensions."""

    logits: Array  # [..., K]
    means: Array  # [..., K, N]
    log_scales: Array  # [..., K, N]
    atanh_correlation: Array  # [..., K]; meaningful only with a pen


class _GaussianMixture:
    """The distribution of a `mixture` head. The outputs are grouped by component, with the pen-up logit last."""

    def __init__(self, target_size: int, component_count: int, has_pen: bool) -> None:
        self.target_size = target_size
        self.component_count = component_count
        self.has_pen = has_pen
        self.pen_head = bernoulli(1)
        self.dimension = 2 if has_pen else target_size
        self.mean_slice = slice(1, 1 + self.dimension)
        self.scale_slice = slice(1 + self.dimension, 1 + 2 * self.dimension)
        self.component_size = 1 + 2 * self.dimension + int(has_pen)  # logit, means, log scales, correlation
        self.output_size = component_count * self.component_size + int(has_pen)

    def unpack_outputs(self, outputs: Array) -> _MixtureParameters:
        flat_components = outputs[..., : self.component_count * self.component_size]
        components = flat_components.reshape(*outputs.shape[:-1], self.component_count, self.component_size)
        log_scales = jnp.logaddexp(components[..., self.scale_slice], math.log(MIN_SCALE))
        return _MixtureParameters(
            logits=components[..., 0],
            means=components[..., self.mean_slice],
            log_scales=log_scales,
            atanh_correlation=components[..., -1],
        )

    def compute_loss(self, outputs: Array, targets: Array) -> Array:
        logits, means, log_scales, atanh_correlation = self.unpack_outputs(outputs)
        z_scores = (targets[..., None, : self.dimension] - means) * jnp.exp(-log_scales)
        log_normalizer = self.dimension / 2 * math.log(2 * math.pi)
        log_coefficients = jax.nn.log_softmax(logits) - log_scales.sum(-1) - log_normalizer
        if not self.has_pen:
            return -jax.nn.logsumexp(log_coefficients - jnp.square(z_scores).sum(-1) / 2, axis=-1)
        # For the correlation ρ, 1 - ρ² = 1/cosh²(atanh ρ), which does not round to 0 as ρ approaches 1.
        dx_term = z_scores[..., 0] ** 2
        scaled_dy = z_scores[..., 1] * jnp.cosh(atanh_correlation)
        decorrelated_dy = scaled_dy - z_scores[..., 0] * jnp.sinh(atanh_correlation)
        squared_distances = dx_term + decorrelated_dy**2
        log_densities = log_coefficients + jnp.log(jnp.cosh(atanh_correlation)) - squared_distances / 2
        offset_loss = -jax.nn.logsumexp(log_densities, axis=-1)
        return offset_loss + self.pen_head.loss(outputs[..., -1:], targets[..., 2:])

    def predict_mean(self, outputs: Array) -> Array:
        parameters = self.unpack_outputs(outputs)
        mean = (jax.nn.softmax(parameters.logits)[..., None] * parameters.means).sum(-2)
        if not self.has_pen:
            return mean
        return jnp.concatenate([mean, self.pen_head.predict(outputs[..., -1:])], -1)

    def sample_targets(self, key: Array, outputs: Array, temperature: float) -> Array:
        component_key, noise_key, pen_key = jax.random.split(key, 3)
        logits, means, log_scales, atanh_correlation = self.unpack_outputs(outputs)
        noise = jax.random.normal(noise_key, means.shape, means.dtype)
        if self.has_pen:
            shared_noise = jnp.tanh(atanh_correlation) * noise[..., 0]
            independent_noise = noise[..., 1] / jnp.cosh(atanh_correlation)
            noise = noise.at[..., 1].set(shared_noise + independent_noise)
        component_samples = means + jnp.exp(log_scales + 1 - jnp.divide(1, temperature)) * noise
        component_index = _sample_class(component_key, logits, temperature)[..., None, None]
        sample = jnp.take_along_axis(component_samples, component_index, axis=-2)[..., 0, :]
        if not self.has_pen:
            return sample
        return jnp.concatenate([sample, self.pen_head.sample(pen_key, outputs[..., -1:], temperature)], -1)

    def compute_bias(self, prediction: ArrayLike) -> Array:
        means = jnp.broadcast_to(prediction, self.target_size)[: self.dimension]
        component_bias = jnp.zeros(self.component_size).at[self.mean_slice].set(means)
        return jnp.pad(jnp.tile(component_bias, self.component_count), (0, int(self.has_pen)))
