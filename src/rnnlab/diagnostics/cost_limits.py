"""Layer selection and state size estimates, which bound the cost of a diagnostic."""

from typing import NamedTuple

from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.tangents import count_state_elements
from rnnlab.utils.formatting import take_head_and_tail
from rnnlab.utils.pytrees import get_inexact_leaves

MAX_LAYER_COUNT = 4


class LayerSelection(NamedTuple):
    """The names of the layers to analyze, and a note if any layer was omitted."""

    names: list[str]
    notes: tuple[str, ...]


def select_stateful_layers(probe: Probe) -> LayerSelection:
    """Select at most `MAX_LAYER_COUNT` of the layers that have a state: the first and the last ones."""
    names = [
        layer.name for layer in probe.network.layers if get_inexact_leaves(probe.input_states[layer.name])
    ]
    if len(names) <= MAX_LAYER_COUNT:
        return LayerSelection(names, ())
    note = f"Of {len(names)} layers, the first two and the last two are shown."
    return LayerSelection(take_head_and_tail(names, MAX_LAYER_COUNT), (note,))


def compute_max_state_size(probe: Probe) -> int:
    """Return the largest number of state elements that a layer has for one example, and at least 1."""
    sizes = [count_state_elements(states, leading_axis_count=2) for states in probe.input_states.values()]
    return max(1, *sizes)


def describe_examples(count: int) -> str:
    """Return the phrase for the first `count` examples of a batch."""
    return "the first example" if count == 1 else f"the first {count} examples"
