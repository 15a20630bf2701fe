"""Networks of layers. The connections are plain data, so that execution and diagnostics can traverse them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
from jax import Array

from rnnlab.nn.cell import Cell
from rnnlab.nn.graph import validate_graph
from rnnlab.nn.layer import IDENTITY, INPUT_NAME, Layer
from rnnlab.nn.size_inference import infer_feature_sizes
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

# Layer names are public, and are persisted in checkpoint keys and result columns.
SINGLE_LAYER_NAME = "cell"
STACK_LAYER_PREFIX = "layer"  # followed by the depth, counted from 1
FORWARD_LAYER_NAME = "forward"
BACKWARD_LAYER_NAME = "backward"
NAME_SEPARATOR = "/"

MAX_REPR_LAYERS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A directed acyclic graph of layers. Its parameters and its state are dicts keyed by layer name.

    Attributes:
        layers: The layers in execution order.
        outputs: The names of the layers whose outputs are concatenated to form `ys`.

    Raises:
        InputError: If two layers have the same name, or a name does not refer to an earlier layer.

    Examples:
        >>> import rnnlab as rl
        >>> cell = rl.cells.gru(4)
        >>> layers = (rl.Layer("bottom", cell), rl.Layer("top", cell, sources=("x", "bottom")))
        >>> rl.Network(layers, outputs=("top",)).causal
        True
    """

    layers: tuple[Layer, ...]
    outputs: tuple[str, ...]

    def __post_init__(self) -> None:
        validate_graph(self.layers, self.outputs)

    def init(self, key: Array, input_size: int) -> dict[str, PyTree]:
        """Initialize the parameters.

        Args:
            key: A PRNG key.
            input_size: The number of input features, D.

        Returns:
            The parameters of each untied layer, by layer name.

        Raises:
            InputError: If a layer adds sources of different sizes.

        Examples:
            >>> import jax, rnnlab as rl
            >>> list(rl.bidirectional(rl.cells.srn(4)).init(jax.random.key(0), 3))
            ['forward', 'backward']
        """
        params = {}

        def init_layer(layer: Layer, layer_input_size: int) -> PyTree:
            if layer.tied_to is None:
                layer_key = jax.random.fold_in(key, self.get_layer_index(layer.name))
                params[layer.name] = layer.cell.init(layer_key, layer_input_size)
            return params[layer.params_name]

        infer_feature_sizes(self.layers, input_size, init_layer)
        return params

    def start(self, params: Mapping[str, PyTree], batch: int) -> dict[str, PyTree]:
        """Create the initial state.

        Args:
            params: The network's parameters.
            batch: The batch size, B.

        Returns:
            The initial state of each layer, by layer name. Each array has shape `[B, ...]`.

        Examples:
            >>> import jax, rnnlab as rl
            >>> network = rl.bidirectional(rl.cells.srn(4))
            >>> network.start(network.init(jax.random.key(0), 3), 2)["forward"].h.shape
            (2, 4)
        """
        return {layer.name: layer.cell.start(params[layer.params_name], batch) for layer in self.layers}

    @property
    def initialisation(self) -> str:
        """The distinct initialization labels of the recurrent layers, for tables and legends."""
        labels = [str(layer.cell.initialisation) for layer in self.layers if not layer.is_pointwise]
        return "; ".join(dict.fromkeys(labels))

    @property
    def causal(self) -> bool:
        """Whether each output is independent of later inputs."""
        return not any(layer.reverse for layer in self.layers)

    @property
    def latent(self) -> bool:
        """Whether any cell samples a latent variable."""
        return any(layer.cell.latent for layer in self.layers)

    @property
    def output_layers(self) -> list[Layer]:
        """The layers that `outputs` names, in that order."""
        return [self.get_layer(name) for name in self.outputs]

    def get_layer_index(self, name: str) -> int:
        """Return the index in `layers` of the layer called `name`."""
        return [layer.name for layer in self.layers].index(name)

    def get_layer(self, name: str) -> Layer:
        """Return the layer called `name`."""
        return self.layers[self.get_layer_index(name)]

    def map_cells(self, transform_cell: Callable[[Cell], Cell]) -> "Network":
        """Return a network with the same connections and `transform_cell` applied to every cell."""
        layers = tuple(replace(layer, cell=transform_cell(layer.cell)) for layer in self.layers)
        return replace(self, layers=layers)

    def __repr__(self) -> str:
        entries = [f"{layer.name}={layer.cell!r}" for layer in self.layers]
        if len(entries) > MAX_REPR_LAYERS:
            entries = [entries[0], f"... {len(entries) - 2} more layers ...", entries[-1]]
        return f"Network({', '.join(entries)}, outputs={self.outputs!r})"


Model = Cell | Network


def as_network(model: Model) -> Network:
    """Return `model` as a network, wrapping a cell in one layer named `SINGLE_LAYER_NAME`."""
    if isinstance(model, Network):
        return model
    if not isinstance(model, Cell):
        raise InputError(f"model must be a Cell or a Network, got {type(model).__name__}.")
    return Network((Layer(SINGLE_LAYER_NAME, model),), (SINGLE_LAYER_NAME,))


def key_by_layer(model: Model, tree: PyTree) -> dict[str, PyTree]:
    """Convert the parameters or the state of `model` to those of `as_network(model)`."""
    if not isinstance(model, Network):
        return {SINGLE_LAYER_NAME: tree}
    required_keys = {layer.params_name for layer in model.layers}
    if isinstance(tree, Mapping) and required_keys <= tree.keys():
        return dict(tree)
    actual_description = f"the keys {list(tree)}" if isinstance(tree, Mapping) else type(tree).__name__
    raise InputError(
        f"params and state of this network must be dicts with the keys {sorted(required_keys)}, "
        f"got {actual_description}."
    )


def unkey_by_layer(model: Model, trees: Mapping[str, PyTree]) -> PyTree:
    """Invert `key_by_layer`."""
    return dict(trees) if isinstance(model, Network) else trees[SINGLE_LAYER_NAME]


class _Subgraph(NamedTuple):
    """Layers whose sources may lie outside of them, and the names of their outputs."""

    layers: tuple[Layer, ...]
    outputs: tuple[str, ...]


def _embed_model(model: Model, prefix: str, input_sources: tuple[str, ...]) -> _Subgraph:
    """Rename the layers of `model` under `prefix`, and connect its input to `input_sources`."""
    network = as_network(model)

    def add_prefix(name: str) -> str:
        return f"{prefix}{NAME_SEPARATOR}{name}" if isinstance(model, Network) else prefix

    layers = []
    adds_input = any(layer.merge == "add" and INPUT_NAME in layer.sources for layer in network.layers)
    if adds_input and len(input_sources) > 1:
        # The input is the concatenation of `input_sources`; listing them as addends would sum them.
        layers.append(Layer(add_prefix(INPUT_NAME), IDENTITY, input_sources))
        input_sources = (add_prefix(INPUT_NAME),)
    for layer in network.layers:
        sources: list[str] = []
        for source in layer.sources:
            sources.extend(input_sources if source == INPUT_NAME else [add_prefix(source)])
        tied_to = None if layer.tied_to is None else add_prefix(layer.tied_to)
        layers.append(replace(layer, name=add_prefix(layer.name), sources=tuple(sources), tied_to=tied_to))
    return _Subgraph(tuple(layers), tuple(map(add_prefix, network.outputs)))


def stack(*models: Model, skip: bool = False) -> Network:
    """Connect models in sequence, as the layers `layer1`, `layer2` and so on.

    Args:
        *models: Cells or networks. Each receives the output of the previous one.
        skip: Whether each model also receives the network's input and contributes to its output.

    Returns:
        The stacked network. The layers of a nested network are named like `layer1/forward`.

    Raises:
        InputError: If `models` is empty or contains anything but cells and networks.

    Examples:
        >>> import rnnlab as rl
        >>> rl.stack(rl.cells.gru(4), rl.cells.srn(5), skip=True).outputs
        ('layer1', 'layer2')
    """
    if not models:
        raise InputError("stack requires at least one model, got none.")
    layers: list[Layer] = []
    outputs: tuple[str, ...] = ()
    sources: tuple[str, ...] = (INPUT_NAME,)
    for depth, model in enumerate(models, start=1):
        subgraph = _embed_model(model, f"{STACK_LAYER_PREFIX}{depth}", sources)
        layers.extend(subgraph.layers)
        sources = (INPUT_NAME, *subgraph.outputs) if skip else subgraph.outputs
        outputs = outputs + subgraph.outputs if skip else subgraph.outputs
    return Network(tuple(layers), outputs)


def bidirectional(forward: Model, backward: Model | None = None) -> Network:
    """Run one model forward and one backward in time, and concatenate their outputs in time order.

    Args:
        forward: The model that starts at the first time step.
        backward: The model that starts at the last time step. By default it is `forward`, with separate
            parameters.

    Returns:
        A network with the layers `forward` and `backward`.

    Raises:
        InputError: If an argument is neither a cell nor a network.

    Examples:
        >>> import rnnlab as rl
        >>> rl.bidirectional(rl.cells.gru(4)).outputs
        ('forward', 'backward')
    """
    forward_graph = _embed_model(forward, FORWARD_LAYER_NAME, (INPUT_NAME,))
    backward_model = forward if backward is None else backward
    backward_graph = _embed_model(backward_model, BACKWARD_LAYER_NAME, (INPUT_NAME,))
    reversed_layers = tuple(replace(layer, reverse=not layer.reverse) for layer in backward_graph.layers)
    return Network(forward_graph.layers + reversed_layers, forward_graph.outputs + backward_graph.outputs)
