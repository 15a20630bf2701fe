"""The variational recurrent neural network."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import relu, softplus
from jax.typing import DTypeLike

from rnnlab.cells.common import init_dense
from rnnlab.cells.lstm_core import LSTMCore, LSTMState
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import ChronoHorizon, InitializerName, Scheme
from rnnlab.nn.cell import Cell, record
from rnnlab.nn.linear import Linear
from rnnlab.utils.pytrees import PyTree, get_compute_dtype

GAUSSIAN_OUTPUTS = ("mean", "scale")
MIN_SCALE = 1e-4
LATENT_WEIGHT_SCALE = 0.2  # z is initially noise, which at full scale would dominate a sparse input


@builtin_factory
def vrnn(
    hidden: HiddenSize = 64,
    *,
    latent: HiddenSize | None = None,
    init: InitializerName = "uniform",
    gain: float = 1.0,
    forget_bias: float | None = None,
    chrono: ChronoHorizon | None = None,
) -> Cell:
    """Build a variational RNN, which samples a latent variable at every time step.

        μ_p, s_p = MLP(h)                           prior
        μ_q, s_q = MLP(φx(x), h)                    posterior
        z = μ_q + s_q ⊙ ε                           latent variable
        y = ReLU(A(φz(z), h))                       output
        h', c' = LSTM([φx(x), φz(z)]; h, c)
        KL = log(s_p / s_q) + (s_q² + (μ_q - μ_p)²) / (2 s_p²) - 1/2

    x is the input, h and c are the state of an `lstm`, and φx and φz are feature extractors. μ and s are the mean
    and the scale of a diagonal Gaussian, with s = softplus(·) + 1e-4. ε is standard normal noise, or 0 if `unroll`
    has no key. A is an affine map and ⊙ the elementwise product. A prime marks the next time step.

    y depends on x only through z, and the task's readout maps y to p(x | z, h). Training adds KL to the loss.
    Generation samples z from the prior.

    Paper: Chung et al. 2015.

    Departures from the paper: φx, φz and each MLP have one ReLU layer of `hidden` units, and the initial
    weights of φz are scaled by 0.2.

    Args:
        hidden: The number of hidden units.
        latent: The size of z. The default is `hidden // 4`, and at least 1.
        init: The initializer of the recurrent matrices: "uniform", "normal", "orthogonal" or "identity".
        gain: The factor that multiplies the initial recurrent matrices.
        forget_bias: The initial bias of the forget gate. It is 1 if neither this nor `chrono` is set.
        chrono: The longest expected dependency in time steps, for chrono initialization of the gate biases.

    Returns:
        A latent cell with the state `(h, c)` and the output y, all `[batch, hidden]`. It records `kl` and `z`,
        both `[batch, latent]`, and the values that `lstm` records.

    Raises:
        InputError: If an argument has an invalid type or value, or if both `forget_bias` and `chrono` are set.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> rl.cells.vrnn(4, latent=2).init(jax.random.key(0), 3)["prior"]
        Linear(w=(float32[4,4],), b=float32[4], gates=('mean', 'scale'))
    """
    latent_size = max(hidden // 4, 1) if latent is None else latent
    core = LSTMCore(hidden, Scheme(init, gain, forget_bias, chrono))

    def init_params(key: Array, input_size: int) -> PyTree:
        keys = iter(jax.random.split(key, 8))
        x_features = init_dense(next(keys), [input_size], hidden)
        z_features = init_dense(next(keys), [latent_size], hidden)
        return {
            "x_features": x_features,
            "z_features": jax.tree.map(lambda weight: LATENT_WEIGHT_SCALE * weight, z_features),
            "prior_hidden": init_dense(next(keys), [hidden], hidden),
            "prior": init_dense(next(keys), [hidden], latent_size, GAUSSIAN_OUTPUTS),
            "posterior_hidden": init_dense(next(keys), [hidden, hidden], hidden),
            "posterior": init_dense(next(keys), [hidden], latent_size, GAUSSIAN_OUTPUTS),
            "decoder": init_dense(next(keys), [hidden, hidden], hidden),
            "lstm": core.init_params(next(keys), 2 * hidden),
        }

    def prepare_inputs(params: PyTree, xs: Array, ts: Array, key: Array | None) -> tuple[PyTree, PyTree]:
        return params, (xs, _sample_noise(key, ts, latent_size, get_compute_dtype(params)))

    def step(
        params: PyTree, state: LSTMState, step_input: tuple[Array, Array], use_prior: bool = False
    ) -> tuple[LSTMState, Array]:
        x, epsilon = step_input
        phi_x = relu(params["x_features"](x))
        mu_p, s_p = _compute_gaussian(params["prior_hidden"], params["prior"], state.h)
        if use_prior:
            mu_q = mu_p
            s_q = s_p
        else:
            mu_q, s_q = _compute_gaussian(params["posterior_hidden"], params["posterior"], phi_x, state.h)
        z = mu_q + s_q * epsilon
        phi_z = relu(params["z_features"](z))
        y = relu(params["decoder"](phi_z, state.h))
        state, gate_values = core.update_state(
            params["lstm"], state, jnp.concatenate([phi_x, phi_z], axis=-1)
        )
        scale_ratio = s_q / s_p
        mean_shift = (mu_q - mu_p) / s_p
        kl = (scale_ratio * scale_ratio + mean_shift * mean_shift - 1) / 2 - jnp.log(scale_ratio)
        record(kl=kl, z=z, **gate_values)
        return state, y

    return Cell(
        init_params,
        core.init_state,
        step,
        prepare=prepare_inputs,
        initialisation=core.scheme,
        latent=True,
        prior_step=functools.partial(step, use_prior=True),
    )


def _compute_gaussian(hidden_layer: Linear, output_layer: Linear, *operands: Array) -> tuple[Array, Array]:
    """Return the mean and the scale that an MLP with one hidden layer computes from `operands`."""
    preactivation = hidden_layer(*operands)
    assert isinstance(preactivation, Array)  # `hidden_layer` has no gates
    mean, raw_scale = output_layer(relu(preactivation))
    return mean, softplus(raw_scale) + MIN_SCALE


def _sample_noise(key: Array | None, ts: Array, latent_size: int, dtype: DTypeLike) -> Array:
    """Sample `[T, B, latent_size]` standard normal noise, or return zeros if `key` is None.

    The noise depends on the row index and the absolute time `ts`, so it does not change with chunking.
    """
    if key is None:
        return jnp.zeros((*ts.shape, latent_size), dtype)

    def sample_vector(row_key: Array, t: Array) -> Array:
        return jax.random.normal(jax.random.fold_in(row_key, t), (latent_size,), jnp.float32).astype(dtype)

    row_keys = jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, jnp.arange(ts.shape[1]))
    return jax.vmap(jax.vmap(sample_vector), in_axes=(None, 0))(row_keys, ts)
