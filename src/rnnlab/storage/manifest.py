"""The manifest `rnnlab.json`, which describes the last command that ran in an experiment directory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from rnnlab.storage.constants import FORMAT_KEY, FORMAT_VERSION, CommandName
from rnnlab.storage.json_documents import JsonObject, StoredObject


class GradientReach(NamedTuple):
    """The lag at which the gradient norm of an untrained model has decayed by a factor of 1,000.

    Attributes:
        lag: The lag in time steps.
        is_lower_bound: Whether the norm never decayed that far, in which case `lag` is the largest lag.
    """

    lag: int
    is_lower_bound: bool


@dataclass(frozen=True, kw_only=True)
class Manifest(StoredObject):
    """The contents of `rnnlab.json`.

    Attributes:
        command: The command that wrote the manifest.
        model_labels: The models, in the order of the `models` argument.
        model_aliases: For each model that resolved to the same runs as another, the label of that other model.
        setting_names: Every setting and option that the command was given.
        condition_names: The settings whose values are reported separately instead of being tuned.
        max_widening_count: The `widen` argument of a comparison.
        max_length: The `max_length` argument of a horizon search.
        superseded_run_ids: The runs that an earlier command derived and the last command did not.
        gradient_reach: The reach of each model, set when a horizon search finishes.
    """

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "format_version": FORMAT_KEY,
        "command": "command",
        "model_labels": "models",
        "model_aliases": "same_as",
        "setting_names": "keys",
        "condition_names": "conditions",
        "max_widening_count": "widen",
        "max_length": "max_length",
        "superseded_run_ids": "superseded",
        "gradient_reach": "reach",
    }
    OPTIONAL_KEYS: ClassVar[frozenset[str]] = frozenset({"widen", "max_length", "reach"})

    format_version: int = FORMAT_VERSION
    command: CommandName = "sweep"
    model_labels: list[str] = field(default_factory=list)
    model_aliases: dict[str, str] = field(default_factory=dict)
    setting_names: list[str] = field(default_factory=list)
    condition_names: list[str] = field(default_factory=list)
    max_widening_count: int | None = None
    max_length: int | None = None
    superseded_run_ids: list[str] = field(default_factory=list)
    gradient_reach: dict[str, GradientReach] | None = None

    @classmethod
    def _decode_fields(cls, document: JsonObject) -> dict[str, Any]:
        field_values = super()._decode_fields(document)
        stored_reach = field_values.pop("gradient_reach", None)
        if isinstance(stored_reach, dict):
            field_values["gradient_reach"] = {
                model_label: GradientReach(*pair)
                for model_label, pair in stored_reach.items()
                if isinstance(pair, list | tuple) and len(pair) == 2
            }
        return field_values
