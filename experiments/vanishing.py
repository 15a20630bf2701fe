"""Why do gradients vanish and explode?

An untrained simple RNN reads white noise. Its recurrent matrix is an orthogonal matrix times a gain. One time step
multiplies the gradient norm by at most the gain times the maximum derivative of the activation function (Pascanu,
Mikolov and Bengio 2013).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import jax
import pandas as pd

import rnnlab as rl
from experiments._cli import Report, main

Activation = Literal["linear", "tanh", "sigmoid", "relu"]

ACTIVATIONS: Sequence[Activation] = get_args(Activation)
GAINS = [0.5, 0.9, 1, 1.5, 3, 6]
HIDDEN_SIZE = 64
INPUT_SIZE = 8
BATCH_SIZE = 32
SEQUENCE_LENGTH = 40

QUICK_ACTIVATIONS: Sequence[Activation] = ["linear", "tanh"]
QUICK_GAINS = [0.5, 3]


def run_experiment(output_directory: Path, quick: bool) -> Report:
    activations = QUICK_ACTIVATIONS if quick else ACTIVATIONS
    gains = QUICK_GAINS if quick else GAINS
    xs = jax.random.normal(jax.random.key(1), (SEQUENCE_LENGTH, BATCH_SIZE, INPUT_SIZE))
    jacobians_by_activation = {}
    rows = []
    for activation in activations:
        model = rl.cells.srn(HIDDEN_SIZE, activation=activation)
        jacobians_by_gain = {}
        for gain in gains:
            params = rl.cells.srn(HIDDEN_SIZE, init="orthogonal", gain=gain).init(
                jax.random.key(0), INPUT_SIZE
            )
            probe = rl.diagnostics.probe(model, params, xs)
            jacobians = rl.diagnostics.jacobians(probe, steps=1, rows=BATCH_SIZE)
            jacobians_by_gain[f"gain {gain:g}"] = jacobians
            verdict = rl.diagnostics.flow(probe).verdict
            rows.append(
                {
                    "activation": activation,
                    "gain": gain,
                    "factor per time step": 10**verdict.rate,
                    "bound": 10 ** jacobians.layers["cell"].log10_gain,
                    "verdict": verdict.kind,
                }
            )
        jacobians_by_activation[activation] = jacobians_by_gain
    return {"Vanishing": [rl.plot(jacobians_by_activation), pd.DataFrame(rows)]}


if __name__ == "__main__":
    main(run_experiment)
