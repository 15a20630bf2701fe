"""Model specifications, such as `lstm:hidden=64,layers=2` or `path/to/file.py:function`."""

from typing import Any, Self

from jax.typing import ArrayLike

from rnnlab.cells import MODELS
from rnnlab.config.factory_spec import FactorySpec
from rnnlab.config.validation import LayerCount, get_keyword_parameters
from rnnlab.nn.cell import Cell
from rnnlab.nn.network import Model, Network, bidirectional, stack
from rnnlab.utils.errors import InputError

# Options that build a network from any factory's model, unless the factory has a parameter of the same name.
NETWORK_OPTIONS = {"layers": LayerCount, "bidirectional": bool, "skip": bool}


class ModelSpec(FactorySpec):
    """A model's factory and options, including the `NETWORK_OPTIONS`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a specification string that names a built-in or a custom model."""
        return cls.from_string(text, MODELS, "model")

    @property
    def annotations(self) -> dict[str, Any]:
        """The type annotation of every option, by name: the factory's, then the network options."""
        annotations = super().annotations
        for name, annotation in NETWORK_OPTIONS.items():
            annotations.setdefault(name, annotation)
        return annotations

    @property
    def traced_options(self) -> dict[str, float]:
        """The float options of a built-in model. A custom factory has none, because it may branch on them."""
        if not self.is_builtin:
            return {}
        return {name: value for name, value in self.option_items if isinstance(value, float)}

    def build_model(self, **traced_options: ArrayLike) -> Model:
        """Build the model, with `traced_options` in place of the options of the same names."""
        factory_options = self.options | traced_options
        factory_parameters = get_keyword_parameters(self.factory)
        network_options: dict[str, Any] = {}
        for name in NETWORK_OPTIONS:
            if name in factory_options and name not in factory_parameters:
                network_options[name] = factory_options.pop(name)
        model = self.call_factory(factory_options)
        if not isinstance(model, Cell | Network):
            raise InputError(f"{self.name} must return a Cell or a Network, got {type(model).__name__}.")
        if network_options.get("bidirectional"):
            model = bidirectional(model)
        layer_count = network_options.get("layers", 1)
        if layer_count > 1:
            model = stack(*[model] * layer_count, skip=network_options.get("skip", False))
        return model
