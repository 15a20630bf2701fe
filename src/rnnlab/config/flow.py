"""The arguments of flow analysis that are not run settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from rnnlab.config.validation import PositiveInt

FigureFormat = Literal["pdf", "svg"]


@dataclass(frozen=True, kw_only=True)
class FlowConfig:
    """Examples, loss and imported weights."""

    seeds: Annotated[int, Meta(ge=1, le=1000)] | None = None
    """The number of initializations of each untrained model; by default 3."""
    batch: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """The number of examples for each seed; by default 16, or fewer for very long sequences."""
    loss_step: PositiveInt | None = None
    """The time step whose loss is differentiated, for a task with a loss at every step; by default the last."""
    weights: Path | None = None
    """A torch RNN, LSTM or GRU state dict, as .safetensors or .npz. Its inputs are noise unless --task is set."""
    nonlinearity: Literal["tanh", "relu"] | None = None
    """The nonlinearity of an nn.RNN in --weights, which a state dict does not record."""
    prefix: str | None = None
    """The key prefix of the recurrent module in --weights, if the file holds several."""
