"""The built-in models. `help()` on a factory gives its equations, its paper and its options.

Each module has its model's full name, so that no factory shadows a submodule of this package.
"""

from collections.abc import Callable

from rnnlab.cells.clockwork_rnn import clockwork, clockwork_lstm
from rnnlab.cells.deep_transition import dots, dt, dts
from rnnlab.cells.depth_gated_lstm import depth_gated
from rnnlab.cells.gate_ladder import gated
from rnnlab.cells.gated_recurrent_unit import gru
from rnnlab.cells.grid_lstm import grid
from rnnlab.cells.linear_recurrent_unit import lru
from rnnlab.cells.long_expressive_memory import lem
from rnnlab.cells.long_short_term_memory import lstm
from rnnlab.cells.lstm_variants import graves, greff, lstm1997
from rnnlab.cells.minimal_gru import mingru
from rnnlab.cells.orthogonal_rnn import exprnn
from rnnlab.cells.scalar_lstm import slstm
from rnnlab.cells.simple_rnn import irnn, jordan, srn
from rnnlab.cells.variational_rnn import vrnn
from rnnlab.nn.network import Model

__all__ = [
    "MODELS",
    "srn", "jordan", "irnn",
    "gated", "lstm", "lstm1997", "greff", "gru",
    "dt", "dts", "dots", "graves", "depth_gated", "grid", "vrnn",
    "clockwork", "clockwork_lstm", "exprnn", "lru", "mingru", "lem", "slstm",
]  # fmt: skip

# The keys are the model names on the command line, in run ids and in run.json. `rnnlab list` keeps this order.
MODELS: dict[str, Callable[..., Model]] = {
    "srn": srn,
    "jordan": jordan,
    "irnn": irnn,
    "gated": gated,
    "lstm": lstm,
    "lstm1997": lstm1997,
    "greff": greff,
    "gru": gru,
    "dt": dt,
    "dts": dts,
    "dots": dots,
    "graves": graves,
    "depth_gated": depth_gated,
    "grid": grid,
    "vrnn": vrnn,
    "clockwork": clockwork,
    "clockwork_lstm": clockwork_lstm,
    "exprnn": exprnn,
    "lru": lru,
    "mingru": mingru,
    "lem": lem,
    "slstm": slstm,
}
