"""Groups of command-line flags that several commands share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from rnnlab.config.settings import DEFAULT_MODELS, FLOW_SETTINGS, SETTINGS, Setting


class SettingFlags:
    """The base class of a group of flags that is generated from setting declarations."""

    def to_settings(self) -> dict[str, Any]:
        """Return the value of each setting by name. None means that the setting is unset."""
        return dict(vars(self))


def _make_flag_class(settings: Mapping[str, Setting], exclude: Collection[str] = ()) -> type:
    flag_fields = [_make_flag_field(setting) for name, setting in settings.items() if name not in exclude]
    namespace = {"__doc__": "See docs/training.md for details."}
    return make_dataclass("Flags", flag_fields, bases=(SettingFlags,), namespace=namespace, frozen=True)


def _make_flag_field(setting: Setting) -> tuple[str, object, object]:
    # Flags are unset by default, so that a task's defaults apply. Switches and lists have no unset form.
    if isinstance(setting.default, bool | tuple):
        flag_type = setting.annotation
        default = setting.default
    else:
        flag_type = setting.annotation | None
        default = None
    help_text = f"{setting.description} {setting.format_default()}".rstrip()
    annotation = Annotated[flag_type, tyro.conf.arg(help=help_text, help_behavior_hint="")]  # type: ignore[valid-type]
    return setting.name, annotation, field(default=default)


RunFlags = Annotated[SettingFlags, tyro.conf.arg(constructor=_make_flag_class(SETTINGS))]
SharedRunFlags = Annotated[
    SettingFlags, tyro.conf.arg(constructor=_make_flag_class(SETTINGS, exclude=("model", "lr", "seed")))
]
FlowFlags = Annotated[SettingFlags, tyro.conf.arg(constructor=_make_flag_class(FLOW_SETTINGS))]


@dataclass(frozen=True, kw_only=True)
class ComparisonConfig:
    """The models, and the learning rates and seeds to train each with."""

    models: tuple[str, ...] = DEFAULT_MODELS
    """The models: names from `rnnlab list`, `name:option=value,…` or `file.py:function`."""
    lr: tuple[float, ...] = ()
    """The learning rates to try; by default three that the task sets."""
    seeds: int | None = None
    """The number of seeds for each model and learning rate; by default 3, and 2 for text."""

    def to_settings(self) -> dict[str, object]:
        """Return these flags as the settings of a sweep."""
        return {"model": list(self.models), "lr": list(self.lr) or None, "seeds": self.seeds}


OutputDirectoryFlag = Annotated[
    Path | None,
    tyro.conf.arg(
        help="The output directory; by default a directory under runs/ named by a hash of the settings."
    ),
]
SchedulerFlag = Annotated[
    str | None, tyro.conf.arg(help="The address of a Dask scheduler whose workers train the runs.")
]
